//! Stepping saturation, and what it shows of a plan.

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::Value;
use sparsegg::explore::{Definition, Exploration, Snapshot};
use sparsegg::{Blueprint, Description, Format, Options, TensorType};

use super::{choose, explore};
use crate::random;

const CHAIN: &str = "P[i,k] = A[i,j] * B[j,k]; y[i] = P[i,k] * x[k]";
const ATTENTION: &str = "
    S[i,j] = Q[i,d] * K[j,d]
    m[i]   = max[j](where(A[i,j] != 0, S[i,j], -inf))
    E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
    z[i]   = E[i,j]
    H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]";

fn lines(definitions: &[Definition]) -> Vec<String> {
    definitions.iter().map(ToString::to_string).collect()
}

#[test]
fn statements_print_as_written() {
    let program =
        "T[j,i] = A[i,j] - 2 * B[j,i]; R[i,j] = T[j,i]; y[p] = where(p > 3, R[p+1,0], k) / max[j](x[j])";
    let expected = [
        "(define T[j,i] (- A[i,j] (* B[j,i] 2)))",
        "(define R[i,j] T[j,i])",
        "(define y[p] (/ (where (>= p-4 0) T[0,p+1] k) (max (i) x[i])))",
    ];
    assert_eq!(lines(&explore(program, &Options::new()).written()), expected);
}

#[test]
fn a_plan_has_terms_and_a_derivation() {
    let choice = choose(CHAIN, &Options::new().constant("x"));
    let expected = ["(define %1[i] (spmv (j) B[i,j] x[j]))", "(define y[i] (spmv (j) A[i,j] %1[j]))"];
    assert_eq!(lines(&choice.terms), expected);
    assert_eq!(choice.derivation.rules(), ["flatten", "split-product", "recognize-spmv"]);
    let first = &choice.derivation.steps[0];
    assert_eq!(
        [&first.before, &first.after],
        ["(sum (j) (* x[j] P[i,j]))", "(sum (j k) (* A[i,j] B[j,k] x[k]))"]
    );
}

#[test]
fn a_derivation_has_the_rules_that_others_built_on() {
    let squares = choose("s = sum[i,j]((A[i,j] - u[i] * v[j])^2)", &Options::new()).derivation;
    assert_eq!(squares.rules()[..3], ["square-to-product", "flatten", "expand-product"]);
    let attention = choose(ATTENTION, &Options::new()).derivation;
    for rule in ["where-to-mask", "push-mask", "recognize-masked-sddmm", "fuse-rows"] {
        assert!(attention.rules().contains(&rule), "no {rule} in\n{attention}");
    }
}

#[test]
fn rounds_can_be_taken_one_at_a_time() {
    let mut exploration = explore(CHAIN, &Options::new());
    let (early, mut phases) = (exploration.choose().unwrap(), Vec::new());
    assert!(!early.derivation.rules().contains(&"flatten") && exploration.saturation().rounds.is_empty());
    while let Some(round) = exploration.step().cloned() {
        let snapshot = exploration.snapshot();
        assert_eq!((round.terms, round.classes), (snapshot.term_count(), snapshot.classes.len()));
        phases.push(round.phase);
    }
    assert_eq!(phases.into_iter().dedup().collect_vec(), ["algebra", "order", "kernels", "placements"]);
    assert!(
        exploration.is_finished()
            && exploration.choose().unwrap().blueprint.seconds() < early.blueprint.seconds()
    );
    let report = exploration.saturation();
    for (rule, counts) in report.rules.iter().enumerate() {
        assert_eq!(
            counts.applications,
            report.rounds.iter().map(|round| round.applications[rule]).sum::<usize>()
        );
    }
}

#[test]
fn exploring_finds_the_optimizers_own_plan() {
    random::check(random::Options::large(), 60, |case| {
        let describe = |array: &sparsegg::oracle::Array| {
            let (rank, entries) = (array.shape.len(), array.cells.iter().flatten().count() as u64);
            let format =
                if rank > 0 && array.cells.contains(&None) { Format::csf(rank) } else { Format::dense(rank) };
            Description::assumed(
                TensorType::new(&array.shape, array.dtype(), &format, array.fill, entries).unwrap(),
                entries,
            )
        };
        let inputs = case.inputs.iter().map(|(name, array)| (name.as_str(), describe(array))).collect_vec();
        let blueprint = Blueprint::new(&case.program(), &inputs, &Options::new().threads(1)).unwrap();
        let mut exploration = Exploration::of(&blueprint);
        exploration.finish();
        let choice = exploration.choose().unwrap();
        prop_assert_eq!(choice.blueprint.to_string(), blueprint.to_string());
        prop_assert_eq!(choice.terms.len(), blueprint.summary().steps.len());
        let mut outputs = choice.snapshot.classes.iter().filter(|class| class.output);
        prop_assert!(outputs.all(|class| class.terms.iter().any(|term| term.chosen)));
        Ok(())
    });
}

#[test]
fn shared_terms_print_in_bounded_space() {
    let statements = (1..10).map(|n| format!("t{n}[i] = sin(t{0}[i]) * cos(t{0}[i])", n - 1)).join("\n");
    let choice = choose(&statements, &Options::new());
    let texts = choice.derivation.steps.iter().map(|step| &step.after).collect_vec();
    assert!(texts.iter().any(|text| text.contains('…')) && texts.iter().all(|text| text.len() < 2000));
    assert_eq!(choice.snapshot.trimmed(20).term_count(), 20);
}

fn chosen(snapshot: &Snapshot) -> Vec<&str> {
    snapshot
        .classes
        .iter()
        .flat_map(|class| &class.terms)
        .filter(|term| term.chosen)
        .map(|term| &*term.text)
        .collect()
}

#[test]
fn trimming_keeps_the_plan_and_leaves_no_loose_edge() {
    let whole = choose(ATTENTION, &Options::new()).snapshot;
    let room = chosen(&whole).len() + 3;
    let trimmed = whole.trimmed(room);
    assert_eq!(chosen(&trimmed), chosen(&whole));
    assert_eq!((trimmed.term_count(), trimmed.omitted_terms), (room, whole.term_count() - room));
    let json: Value = serde_json::from_str(&trimmed.to_json()).unwrap();
    for node in json["nodes"].as_object().unwrap().values() {
        assert!(json["class_data"][node["eclass"].as_str().unwrap()]["type"].is_string());
        assert!(
            node["children"]
                .as_array()
                .unwrap()
                .iter()
                .all(|child| json["nodes"][child.as_str().unwrap()].is_object())
        );
    }
    assert_eq!(json["class_data"][json["root_eclasses"][0].as_str().unwrap()]["names"], "H");
}

#[test]
fn names_stay_text_in_exports() {
    let mut snapshot = choose("y[i] = x[i]", &Options::new()).snapshot;
    snapshot.classes[0].names = vec![r#"a"]; <b>\N&lt;"#.into()];
    assert!(snapshot.to_dot().contains(r##"label="#0 a\"]; <b>\\N&amp;lt; f64[5000]""##));
    let json: Value = serde_json::from_str(&snapshot.to_json()).unwrap();
    assert_eq!(json["class_data"]["0"]["names"], snapshot.classes[0].names[0]);
}
