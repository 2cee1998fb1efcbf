//! Users' rules in the optimizer.

use std::collections::BTreeMap;

use proptest::prelude::*;
use sparsegg::explore::audit;
use sparsegg::{Budget, DType, Options, Plan, Program, Scalar, Tensor};

use super::{checked, choose, explore};
use crate::random;

const LOG_EXP: &str = "(rule log-exp (log (exp ?x)) ?x)";
const EXP_SUM: &str = "(rule exp-sum (* (exp ?a) (exp ?b)) (exp (+ ?a ?b)))";

fn applications(program: &str, options: &Options) -> usize {
    let mut exploration = explore(program, options);
    exploration.finish();
    exploration.saturation().rules[0].applications
}

fn run(program: &str, inputs: &[(&str, &Tensor)], options: &Options) -> BTreeMap<String, Vec<f64>> {
    let program = Program::parse(program).unwrap();
    let outputs = Plan::new(&program, inputs, options).unwrap().run(inputs).unwrap();
    program.outputs().map(|name| (name.to_string(), outputs[name].to_vec().unwrap())).collect()
}

#[test]
fn a_rule_improves_a_plan_and_appears_in_its_derivation() {
    let (program, options) =
        ("y[i] = sum[j](log(exp(A[i,j])) * x[j])", Options::new().rules(&checked(LOG_EXP)));
    let (plain, better) = (choose(program, &Options::new()), choose(program, &options));
    assert!(better.blueprint.seconds() < plain.blueprint.seconds());
    assert_eq!(better.terms[0].to_string(), "(define y[i] (spmv (j) A[i,j] x[j]))");
    assert!(better.derivation.to_string().contains("log-exp\n    (log (exp A[i,j]))\n  = A[i,j]\n"));
    assert!(better.blueprint.as_written().unwrap().to_string().contains("log"));
    for name in ["log-exp", "user"] {
        assert_eq!(
            choose(program, &options.clone().disable(name)).blueprint.to_string(),
            plain.blueprint.to_string()
        );
    }
}

#[test]
fn sums_and_products_match_in_any_order_and_carry_the_rest() {
    let cases = [
        (EXP_SUM, "y[i] = exp(u[i]) * x[i] * exp(v[i]) / w[i]", "(exp (+ u[i] v[i]))"),
        (EXP_SUM, "s = exp(u[i]) * x[i] * exp(v[i])", "(exp (+ u[i] v[i]))"),
        ("(rule r (log (+ 1 ?x)) (log1p ?x))", "y[i] = log(u[i] + 1 - v[i])", "(log1p (- u[i] v[i]))"),
        ("(rule r (- (exp ?x) 1) (expm1 ?x))", "y[i] = u[i] - 1 + exp(x[i])", "(expm1 x[i])"),
        (
            "(rule r (max (j) (exp ?x)) (exp (max (j) ?x)))",
            "y[i] = max[j](exp(U[i,j]))",
            "(exp (max (j) U[i,j]))",
        ),
        ("(rule r (max (j) (exp ?x)) (exp (max (j) ?x)))", "s = max[i,j](exp(U[i,j]))", "(exp (max ("),
    ];
    for (rule, program, expected) in cases {
        let choice = choose(program, &Options::new().rules(&checked(rule)));
        let seen =
            choice.derivation.to_string() + &choice.terms.iter().map(ToString::to_string).collect::<String>();
        let has_term =
            choice.snapshot.classes.iter().flat_map(|class| &class.terms).any(|term| term.op == "view");
        assert!(has_term && seen.contains(expected), "{program}\n{seen}");
    }
}

#[test]
fn conditions_decide_where_a_rule_fires() {
    for (condition, fires_on, spares) in [
        ("(nonnegative ?x)", "y[i] = -(-exp(x[i]))", "y[i] = -(-x[i])"),
        ("(sparse ?x)", "Y[i,j] = -(-A[i,j])", "Y[i,j] = -(-U[i,j])"),
        ("(dense ?x)", "Y[i,j] = -(-U[i,j])", "Y[i,j] = -(-A[i,j])"),
        ("(constant ?x)", "y[i] = -(-c[i])", "y[i] = -(-x[i])"),
        ("(scalar ?x)", "y = -(-a)", "y[i] = -(-x[i])"),
        ("(type ?x f32)", "y[i] = -(-f32(x[i]))", "y[i] = -(-x[i])"),
        ("", "y[i] = -(-i32(x[i]))", "y[i] = -(-c128(x[i]))"),
    ] {
        let options = Options::new().rules(&checked(&format!("(rule r (- (- ?x)) ?x (if {condition}))")));
        let count =
            |program: &str| applications(&format!("{program}; z[i] = c[i]"), &options.clone().constant("c"));
        assert_eq!((count(fires_on), count(spares)), (1, 0), "{condition}");
    }
}

#[test]
fn indices_decide_where_a_rule_fires() {
    let hoist = "(max (j) (min ?c ?x)) (min ?c (max (j) ?x)) (if (independent ?c j))";
    let merge = "(max (max (j) ?a) (max (j) ?b)) (max (j) (max ?a ?b))";
    let trace = "(sum (i j) (* ?A[i,j] ?A[j,i])) (sum (i j) (* ?A[j,i] ?A[i,j] 1))";
    for (sides, fires_on, spares) in [
        (hoist, "y[i] = max[j](min(U[i,j], x[i]))", "y[i] = max[j](min(U[i,j], x[j]))"),
        (merge, "s = max(max[j](u[j]), max[k](v[k]))", "s = max(max[j](u[j]), max[k](v[k+1]))"),
        (trace, "s = U[i,j] * U[j,i]", "s = U[i,j] * U[i,j]"),
    ] {
        let options = Options::new().rules(&checked(&format!("(rule r {sides})")));
        assert!(applications(fires_on, &options) > 0, "{sides}");
        assert_eq!(applications(spares, &options), 0, "{sides}");
    }
}

#[test]
fn a_left_side_that_overflows_never_stands_for_the_right() {
    let options = Options::new().rules(&checked(EXP_SUM)).rules(&checked(LOG_EXP));
    let (u, v) =
        (Tensor::dense(&[300], vec![800.0; 300]).unwrap(), Tensor::dense(&[300], vec![-800.0; 300]).unwrap());
    let both = "P[i,j] = exp(u[i]) * exp(v[j]); S[i,j] = exp(u[i] + v[j])";
    assert!(run(both, &[("u", &u), ("v", &v)], &options)["S"].iter().all(|&value| value == 1.0));

    let a = Tensor::csr([1, 2], &[0, 1], &[0], &[1.0])
        .unwrap()
        .with_fill(Scalar::float(DType::F64, 1000.0))
        .unwrap();
    let fills = "p[i] = max[j](log(exp(A[i,j] + 1))); s[i] = sum[j](A[i,j] + 1)";
    assert_eq!(run(fills, &[("A", &a)], &options)["s"], [1003.0]);
}

#[test]
fn an_absent_zero_still_hides_nan() {
    let options = Options::new().rules(&checked("(rule r (sqrt (* ?x ?x)) (abs ?x))"));
    let a = Tensor::csr([2, 2], &[0, 1, 2], &[0, 0], &[-2.0, 3.0]).unwrap();
    let x = Tensor::dense(&[2], &[10.0, f64::NAN]).unwrap();
    let program = "y[i] = sum[j](sqrt(A[i,j] * A[i,j]) * x[j])";
    assert_eq!(applications(program, &options), 1);
    assert_eq!(run(program, &[("A", &a), ("x", &x)], &options)["y"], [20.0, 30.0]);
}

#[test]
fn a_rule_that_never_ends_is_stopped_by_the_budget() {
    let options = Options::new().rules(&checked("(rule grow (max ?a ?b) (max (max ?b ?a) (min ?a ?b)))"));
    let program = "y[i] = max(max(max(a[i], b[i]), max(c[i], d[i])), max(e[i], f[i]))";
    for (budget, cause) in
        [(Budget { terms: 200, rounds: 50 }, "terms"), (Budget { terms: 100_000, rounds: 1 }, "rounds")]
    {
        let choice = choose(program, &options.clone().budget(budget));
        assert_eq!(choice.blueprint.saturation().stopped_by, Some(cause));
        assert!(choice.blueprint.saturation().rules[0].terms < 500);
    }
}

#[test]
fn strict_mode_leaves_out_a_rule_that_regroups() {
    let rules = checked(&format!("{EXP_SUM} {LOG_EXP}"));
    let exploration = explore("y[i] = x[i]", &Options::new().rules(&rules).strict(true));
    assert_eq!(exploration.saturation().rules[0].name, "log-exp");
}

#[test]
fn matches_in_random_programs_keep_their_meaning() {
    let options = Options::new().budget(Budget { terms: 60, rounds: 2 }).rules(&checked(
        "(rule pull (sum (j) (* ?c ?x)) (* ?c (sum (j) ?x)) (if (independent ?c j)))
         (rule split (sum (j) (+ ?a ?b)) (+ (sum (j) ?a) (sum (j) ?b)))
         (rule subtract (- ?a ?b) (+ ?a (- ?b)))
         (rule rename (sum (j) (* ?A[i,j] ?x[j])) (sum (k) (* ?x[k] ?A[i,k] 1)))
         (rule negate (max (j) ?x) (- (min (j) (- ?x))) (if (type ?x float)))
         (rule signs (* ?a ?b) (* (- ?a) (- ?b)))",
    ));
    let fired = std::cell::RefCell::new([0; 6]);
    random::check(random::Options { points: 100, ..random::Options::default() }, 100, |case| {
        let audit = audit(&case.program(), &case.inputs, &options).unwrap();
        prop_assert!(audit.disagreement.is_none(), "{}", audit.disagreement.unwrap());
        fired
            .borrow_mut()
            .iter_mut()
            .zip(&audit.saturation.rules)
            .for_each(|(sum, counts)| *sum += counts.applications);
        Ok(())
    });
    assert!(fired.borrow().iter().all(|&count| count > 0), "{fired:?}");
}
