//! Whether two programs are equal.

use itertools::Itertools;
use sparsegg::explore::{Verdict, compare};
use sparsegg::{Options, Program};

use super::{checked, described};

fn verdict(first: &str, second: &str, length: usize, options: &Options) -> sparsegg::Result<Verdict> {
    let programs = [first, second].map(|text| Program::parse(text).unwrap());
    let inputs = programs.iter().flat_map(|program| described(program, length)).unique_by(|(name, _)| *name);
    compare(&programs[0], &programs[1], &inputs.collect_vec(), options)
}

#[test]
fn equal_programs_get_a_proof() {
    for (first, second, rules) in [
        ("y[i] = A[i,j] * x[j]", "z[k] = x[l] * A[k,l]", &[][..]),
        ("p = sum[i](x[i]); q = max[i](x[i])", "q = max[i](x[i]); p = sum[i](x[i])", &[]),
        (
            "P[i,k] = A[i,j] * B[j,k]; y[i] = P[i,k] * x[k]",
            "t[j] = B[j,k] * x[k]; y[i] = A[i,j] * t[j]",
            &["flatten"],
        ),
        ("y[i] = A[i,j] * u[j] + A[i,j] * v[j]", "y[i] = A[i,j] * (u[j] + v[j])", &["factor-out-of-sum"]),
        (
            "Y[i,j] = U[j,i]^2 + V[i,j]",
            "T[j,i] = U[j,i] * U[j,i]; Y[i,j] = V[i,j] + T[j,i]",
            &["square-to-product"],
        ),
        ("Y[i,j] = 1 * U[j,i]", "Y[i,j] = U[j,i] + 0", &["drop-units"]),
    ] {
        match verdict(first, second, 5000, &Options::new()).unwrap() {
            Verdict::Equal(proof) => assert_eq!(proof.rules(), rules, "{proof}"),
            other => panic!("{first} and {second}: {other}"),
        }
    }
}

#[test]
fn different_programs_get_a_small_counterexample() {
    for (first, second) in [
        ("y[i] = A[i,j] * x[j]", "y[i] = A[j,i] * x[j]"),
        ("Y[i,j] = U[i,j]", "Y[i,j] = U[j,i]"),
        ("s = abs(sum[i](x[i]))", "s = sum[i](abs(x[i]))"),
        ("y[i] = x[i]", "y[i] = u[i]"),
        ("y[i] = x[i]", "y[i] = f32(x[i])"),
        ("y[i] = 0 * x[i]", "y = 0 * x[i]"),
    ] {
        for length in [6, 100_000] {
            let Verdict::Different(found) = verdict(first, second, length, &Options::new()).unwrap() else {
                panic!("{first} and {second} were not told apart");
            };
            assert!(found.inputs.iter().all(|input| input.values.len() <= 4), "{found}");
            assert_ne!((found.left.dtype, &found.left.values), (found.right.dtype, &found.right.values));
        }
    }
}

#[test]
fn a_users_rule_decides_what_was_undecided() {
    let (first, second) = ("y[i] = sin(log(exp(x[i])))", "y[i] = sin(x[i])");
    std::assert_matches!(
        verdict(first, second, 5000, &Options::new()),
        Ok(Verdict::Undecided { trials: 1.. })
    );
    let options = Options::new().rules(&checked("(rule log-exp (log (exp ?x)) ?x)"));
    let proof = "equal, by these rules:\nlog-exp, reversed\n    x[i]\n  = (log (exp x[i]))\n";
    assert_eq!(verdict(second, first, 5000, &options).unwrap().to_string(), proof);
}

#[test]
fn programs_that_agree_at_the_given_size_are_not_told_apart_at_another() {
    let verdict =
        verdict("s = sin(log(exp(x[i])))*u[i] / 6", "s = sin(x[i])*u[i] / size(i)", 6, &Options::new());
    std::assert_matches!(verdict, Ok(Verdict::Undecided { .. }));
}

#[test]
fn a_long_proof_over_deep_shared_terms_is_cut_short() {
    let chain = |square: &str| {
        let statement =
            |n: usize| format!("t{n}[i] = sin({square}) + t[i]").replace("t[", &format!("t{}[", n - 1));
        (1..=1500).map(statement).join("\n")
    };
    let Verdict::Equal(proof) =
        verdict(&chain("t[i]^2"), &chain("t[i] * t[i]"), 10, &Options::new()).unwrap()
    else {
        panic!("no proof was found");
    };
    assert_eq!(proof.steps.len(), 500);
    assert!(proof.omitted >= 1000 && proof.to_string().len() < 200_000);
}

#[test]
fn outputs_must_pair_up() {
    let error = verdict("p = a; q = b", "p = a", 3, &Options::new()).unwrap_err();
    assert_eq!(error.to_string(), "the programs cannot be compared, since one has 2 outputs and the other 1");
}
