//! Every built-in rule fires, and preserves meaning.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use sparsegg::explore::{RuleFile, audit, catalogue};
use sparsegg::oracle::Array;
use sparsegg::{DType, Options, Program, Scalar};

use super::{explore, is_sparse, rank_of};
use crate::random::{self, Dice};

fn with_constants(program: &Program) -> Options {
    program.inputs().filter(|input| is_sparse(input)).fold(Options::new(), Options::constant)
}

#[test]
fn each_fires_on_its_example_unless_disabled() {
    for rule in catalogue() {
        let applications = |options: &Options| {
            let mut exploration = explore(rule.example, options);
            exploration.finish();
            let mut counts = exploration.saturation().rules.iter();
            counts.find(|counts| counts.name == rule.name).map(|counts| counts.applications)
        };
        let options = with_constants(&Program::parse(rule.example).unwrap());
        assert!(applications(&options) > Some(0), "{} does not fire on {}", rule.name, rule.example);
        assert_eq!(applications(&options.disable(rule.group)), None);
    }
}

#[test]
fn the_catalogues_identities_pass_the_check() {
    let written: Vec<_> = catalogue().into_iter().filter(|rule| rule.identity != rule.formula).collect();
    let lines: usize = written.iter().map(|rule| rule.identity.lines().count()).sum();
    let on_file = include_str!("../../../src/explore/identities.rules").matches("(rule ").count();
    assert_eq!(lines, on_file, "an identity names no rule");
    for rule in written {
        for report in RuleFile::parse(&rule.name, &rule.identity).unwrap().reports() {
            assert!(report.counterexample.is_none(), "{}: {}", rule.name, report.counterexample.unwrap());
        }
    }
}

fn small_inputs(program: &Program, dtype: DType, dice: &mut Dice) -> BTreeMap<String, Array> {
    let mut array = |input: &str| {
        let shape = vec![4; rank_of(program, input)];
        let cell = |position: usize| {
            let value = Scalar::float(dtype, (dice.below(41) as f64 - 20.0) / 7.0);
            (!is_sparse(input) || position > 0 && dice.one_in(2)).then_some(value)
        };
        Array {
            cells: (0..shape.iter().product()).map(cell).collect(),
            shape,
            fill: Scalar::zero(dtype),
            weak: false,
        }
    };
    program.inputs().map(|input| (input.to_string(), array(input))).collect()
}

#[test]
fn each_keeps_the_meaning_of_its_example() {
    let mut dice = Dice::new(1);
    for rule in catalogue() {
        let program = Program::parse(rule.example).unwrap();
        for dtype in [DType::F64, DType::F32] {
            let audit = audit(&program, &small_inputs(&program, dtype, &mut dice), &with_constants(&program))
                .unwrap();
            assert!(audit.disagreement.is_none(), "{}\n{}", rule.example, audit.disagreement.unwrap());
            assert_eq!(audit.skipped, 0, "{}", rule.example);
            let fired = audit
                .saturation
                .rules
                .iter()
                .any(|counts| counts.name == rule.name && counts.applications > 0);
            assert!(fired, "{} does not fire on small tensors", rule.name);
        }
    }
}

/// Returns the rules that fired.
fn audit_random_programs(options: random::Options, count: u32) -> BTreeSet<String> {
    let fired = RefCell::new(BTreeSet::new());
    random::check(options, count, |case| {
        let constants = case.inputs.keys().filter(|input| case.dice_for(input).one_in(3));
        let audit =
            audit(&case.program(), &case.inputs, &constants.fold(Options::new(), Options::constant)).unwrap();
        prop_assert!(audit.disagreement.is_none(), "{}", audit.disagreement.unwrap());
        let applied = audit.saturation.rules.into_iter().filter(|counts| counts.applications > 0);
        fired.borrow_mut().extend(applied.map(|counts| counts.name.into_owned()));
        Ok(())
    });
    fired.into_inner()
}

#[test]
fn equal_terms_agree_in_random_programs_of_every_type() {
    let fired = audit_random_programs(random::Options { points: 200, ..random::Options::default() }, 150);
    assert!(fired.len() > catalogue().len() / 2, "only {fired:?} fired");
}

#[test]
fn equal_terms_agree_in_random_programs_that_meet_nan_and_infinity() {
    let (extents, dtypes) = (&[2, 3, 4, 4, 5], &[DType::F64, DType::F32]);
    let options =
        random::Options { extents, dtypes, non_finite: true, points: 200, ..random::Options::default() };
    let fired = audit_random_programs(options, 150);
    assert!(fired.len() > catalogue().len() / 2, "only {fired:?} fired");
}
