//! The check that users' rules must pass.

use sparsegg::explore::{RuleFile, RuleReport};

fn report(sides: &str) -> RuleReport {
    RuleFile::parse("test.rules", &format!("(rule r {sides})")).unwrap().reports().next().unwrap()
}

#[test]
fn sound_rules_pass() {
    for sides in [
        "(log (exp ?x)) ?x",
        "(exp (log ?x)) ?x (if (nonnegative ?x))",
        "(sqrt (* ?x ?x)) ?x (if (nonnegative ?x))",
        "(sqrt (* ?x ?x)) (abs ?x)",
        "(* (exp ?a) (exp ?b)) (exp (+ ?a ?b))",
        "(/ (exp ?a) (exp ?b)) (exp (- ?a ?b))",
        "(log (+ 1 ?x)) (log1p ?x)",
        "(/ 1 (+ 1 (exp (- ?x)))) (sigmoid ?x)",
        "(+ ?x ?x) (* 2 ?x)",
        "(- ?x ?x) 0 (if (type ?x integer))",
        "(conj (conj ?x)) ?x (if (type ?x complex))",
        "(not (not ?c)) ?c",
        "(abs (* ?a ?b ?c)) (* (abs ?c) (abs ?b) (abs ?a)) (if (type ?a float))",
        "(max (j) (exp ?x)) (exp (max (j) ?x))",
        "(sum (i j) (* ?A[i,j] ?B[j,i])) (sum (i j) (* ?A[j,i] ?B[i,j]))",
    ] {
        let found = report(sides).counterexample;
        assert!(found.is_none(), "{sides}: {}", found.unwrap());
    }
}

#[test]
fn unsound_rules_fail_for_their_own_reasons() {
    for (sides, evidence) in [
        ("(sqrt (* ?x ?x)) ?x", "?x: f64 = -1\n  left: f64 = 1\n  right: f64 = -1"),
        ("(exp (log ?x)) ?x", "?x: f64 = -1\n  left: f64 = nan"),
        ("(exp (- ?a ?b)) (/ (exp ?a) (exp ?b))", "overflows"),
        ("(exp (+ ?a ?b)) (* (exp ?a) (exp ?b))", ""),
        ("(abs ?x) (sqrt (* ?x ?x))", "the right side"),
        ("(/ ?a ?b ?c) (/ ?a (* ?b ?c))", ""),
        ("(log1p ?x) (log (+ 1 ?x))", ""),
        ("(sin ?x) (f64 (sin (f32 ?x))) (if (type ?x f64))", ""),
        ("(/ ?x ?x) 1", ""),
        ("(- ?x ?x) 0", "left: f64 = nan"),
        ("(log (exp ?x)) ?x (if (type ?x complex))", "?x: c128"),
        ("(abs (* ?x ?x)) (* ?x ?x)", "?x: i64"),
        ("(min ?x 1e9) ?x", "left: f64 = 1000000000"),
        ("(where (== ?x 37) 0 ?x) ?x", "?x: f64 = 37"),
        ("(where (== ?a 0) 0 (* ?a ?b)) (* ?a ?b)", ""),
        ("(sin ?x) (+ (sin ?x) (- (cos 0) 1))", "absent zero"),
        ("(sum (j) (* ?a ?b)) (* (sum (j) ?a) (sum (j) ?b))", "?a[j]: f64 = ["),
        ("(abs ?A[i,j]) (abs ?A[j,i])", "?A[i,j]: f64 = [["),
        ("(max (j) (* ?c ?x)) (* ?c (max (j) ?x)) (if (scalar ?c))", "?c: f64 = -1"),
    ] {
        let found = report(sides).counterexample.unwrap_or_else(|| panic!("{sides} passed"));
        assert!(found.to_string().contains(evidence), "{sides}: {found}");
        assert!(found.inputs.iter().all(|input| input.values.len() <= 4), "{sides}: {found}");
    }
}

#[test]
fn a_rule_is_checked_with_every_type_that_it_can_have() {
    assert_eq!(report("(log (exp ?x)) ?x").types, ["f64", "f32"]);
    assert_eq!(report("(- (- ?x)) ?x").types, ["f64", "f32", "i64", "i32", "i16", "i8"]);
    assert_eq!(report("(- (- ?x)) ?x (if (type ?x complex i8))").types, ["i8", "c128", "c64"]);
}

#[test]
fn an_unsound_rule_makes_no_rule_set() {
    let file =
        RuleFile::parse("mine.rules", "(rule fine (log (exp ?x)) ?x)\n(rule wrong (abs ?x) ?x)").unwrap();
    let expected = "mine.rules:2: the rule `wrong` is unsound; the sides differ. Counterexample:\n  \
                    ?x: f64 = -1\n  left: f64 = 1\n  right: f64 = -1";
    assert_eq!(file.check().unwrap_err().to_string(), expected);
}
