//! Tests a rule on seeded random tensors, with the oracle.

use itertools::Itertools;

use super::apply::Law;
use super::pattern::{Condition, Index, Pattern, Typing};
use crate::element::{DType, Op, Scalar};
use crate::explore::judge::{application, combined, literal, objection, objection_to_zeros};
use crate::explore::print::subscripted;
use crate::explore::sample::{Counterexample, Dice, Regime, Sample, shrink};
use crate::lang::checked::{Affine, Checked, Expr, Input, Source, Statement};
use crate::lang::oracle::{Array, Expected, evaluate_checked};

/// Shared among a rule's typings. One with floats gets several shares, having more ways to fail.
const TRIALS: usize = 2400;
const FLOAT_SHARES: usize = 6;
const FEWEST_TRIALS: usize = 48;
/// How many trials use the same extents.
const BATCH: usize = 8;
const SHRINK_ATTEMPTS: usize = 2000;
/// Around where `exp` overflows or vanishes in `f32` and `f64`, and where sums cancel.
const CENTRES: [f64; 7] = [1.0, 85.0, -100.0, 705.0, -740.0, 1000.0, 1e6];

/// How many trials were run, and the first that failed. `go_on` is asked before each.
pub fn check<E>(law: &Law, go_on: impl Fn() -> Result<(), E>) -> Result<(usize, Option<Counterexample>), E> {
    let shares = |typing: &Typing| {
        let has_floats = typing.variables.iter().chain([&typing.result]).any(|dtype| dtype.is_inexact());
        if has_floats { FLOAT_SHARES } else { 1 }
    };
    let all_shares: usize = law.typings.iter().map(shares).sum();
    let (mut dice, mut trials) = (Dice::default(), 0);
    for typing in &law.typings {
        let batches = (TRIALS * shares(typing) / all_shares).max(FEWEST_TRIALS) / BATCH;
        for batch in 0..batches {
            // Short axes come first, so that a counterexample has them if it can.
            let longest = 1 + usize::from(batch > batches / 8) + usize::from(batch > batches / 2);
            let drawn = law
                .scope
                .extents
                .iter()
                .map(|_| 1 + dice.below(longest).max(dice.below(longest)))
                .collect_vec();
            let bench = Bench::new(law, typing, law.scope.extents.iter().map(|&twin| drawn[twin]).collect());
            for _ in 0..BATCH {
                go_on()?;
                trials += 1;
                let mut arrays = bench.inputs(&mut dice);
                if let Some(cause) = bench.objection(&arrays) {
                    shrink(&mut arrays, SHRINK_ATTEMPTS, |arrays| bench.objection(arrays) == Some(cause));
                    return Ok((trials, Some(bench.counterexample(cause, &arrays))));
                }
            }
        }
    }
    Ok((trials, None))
}

/// A rule with types and extents, as a program. Its outputs are the two sides, and then in pairs
/// each operand on the left whose function may overflow, and that function's value.
struct Bench<'a> {
    law: &'a Law,
    typing: &'a Typing,
    /// Of each index.
    extents: Vec<usize>,
    /// The indices in the order that statements have them: the free ones first.
    order: Vec<Index>,
    program: Checked,
}

impl<'a> Bench<'a> {
    fn new(law: &'a Law, typing: &'a Typing, extents: Vec<usize>) -> Bench<'a> {
        let input = |(axes, &dtype): (&Vec<Index>, &DType)| Input {
            name: String::new(),
            dtype,
            shape: axes.iter().map(|&index| extents[index]).collect(),
        };
        let inputs = law.scope.axes.iter().zip(&typing.variables).map(input).collect();
        let order = law.scope.free.iter().copied().chain(0..extents.len()).unique().collect_vec();
        let program = Checked { inputs, statements: Vec::new(), outputs: Vec::new() };
        let mut bench = Bench { law, typing, extents, order, program };
        for side in [&typing.left, &typing.right] {
            bench.output(side, law.scope.free.len());
        }
        for part in typing.left.parts() {
            if let Pattern::Apply(Op::Exp | Op::Expm1 | Op::Pow | Op::Cast(_), operands) = part {
                [&operands[0], part].into_iter().for_each(|part| bench.output(part, bench.order.len()));
            }
        }
        bench
    }

    fn output(&mut self, pattern: &Pattern, rank: usize) {
        let (value, dtype) = self.expr(pattern);
        let indices = self.order.iter().map(|&index| (String::new(), self.extents[index])).collect();
        self.program.outputs.push(self.program.statements.len());
        self.program.statements.push(Statement { name: String::new(), dtype, indices, rank, value });
    }

    fn expr(&self, pattern: &Pattern) -> (Expr, DType) {
        let id =
            |index: &Index| self.order.iter().position(|other| other == index).expect("all are in order");
        let (operands, dtypes): (Vec<Expr>, Vec<DType>) =
            pattern.operands().into_iter().map(|part| self.expr(part)).unzip();
        match pattern {
            Pattern::Variable(variable, subscripts) => {
                let axes = if subscripts.is_empty() { &self.law.scope.axes[*variable] } else { subscripts };
                let subscripts = axes.iter().map(|index| Affine { terms: vec![(id(index), 1)], offset: 0 });
                (
                    Expr::Access(Source::Input(*variable), subscripts.collect()),
                    self.typing.variables[*variable],
                )
            }
            Pattern::Literal(value) => (literal(*value), value.dtype()),
            Pattern::Size(index, dtype) => {
                (Expr::Const(Scalar::integer(*dtype, self.extents[*index] as i64)), *dtype)
            }
            Pattern::Mask(_) => unreachable!("typing turns a mask into a cast"),
            Pattern::Apply(op, _) => {
                let last = dtypes[dtypes.len() - 1];
                (application(*op, operands, last), op.result_type(last))
            }
            Pattern::Join(combine, parts) => (
                combined(*combine, dtypes[0], operands.into_iter().zip(parts.iter().map(|part| part.1))),
                dtypes[0],
            ),
            Pattern::Fold(fold, indices, _) => {
                (Expr::Reduce(*fold, indices.iter().map(id).collect(), operands[0].clone().into()), dtypes[0])
            }
        }
    }

    fn regime(&self, dice: &mut Dice) -> Regime {
        let rule = &self.law.rule;
        let value_of =
            |part: &Pattern| if let Pattern::Literal(value) = part { Some(value.to_f64()) } else { None };
        let literals = rule.left.parts().into_iter().chain(rule.right.parts()).filter_map(value_of);
        let centres = [
            dice.pick(&CENTRES),
            dice.pick(&literals.flat_map(|value| [value, -value]).chain([0.0]).collect_vec()),
        ];
        let [far, near] = centres.map(Regime::Near);
        dice.pick(&[
            Regime::Whole,
            Regime::Whole,
            Regime::Moderate,
            Regime::Wide,
            far,
            near,
            Regime::NonFinite,
        ])
    }

    fn inputs(&self, dice: &mut Dice) -> Vec<Array> {
        let (usual, absent) = (self.regime(dice), dice.pick(&[0.0, 0.0, 0.2, 0.5]));
        // Products may be regrouped, so two extreme factors prove nothing unless the right side divides.
        let is_quotient =
            |part: &Pattern| matches!(part, Pattern::Join(Op::Mul, parts) if parts.iter().any(|part| part.1));
        let all_extreme = dice.below(12) == 0 && self.typing.right.parts().into_iter().any(is_quotient);
        let extreme = dice.below(5 * self.program.inputs.len().max(1));
        let array = |(variable, input): (usize, &Input)| {
            let regime = match dice.below(5) {
                _ if all_extreme || variable == extreme => Regime::Extreme,
                _ if extreme < self.program.inputs.len() => Regime::Moderate,
                0 => self.regime(dice),
                _ => usual,
            };
            let mut array = dice.array(&input.shape, Scalar::zero(input.dtype), regime, absent);
            if self.law.rule.conditions_on(variable).contains(&Condition::Nonnegative) {
                array
                    .cells
                    .iter_mut()
                    .flatten()
                    .for_each(|value| *value = Scalar::float(input.dtype, value.to_f64().abs()));
            }
            array
        };
        self.program.inputs.iter().enumerate().map(array).collect()
    }

    fn evaluate(&self, arrays: &[Array]) -> Vec<Expected> {
        evaluate_checked(&self.program, &arrays.iter().collect_vec())
    }

    fn objection(&self, arrays: &[Array]) -> Option<&'static str> {
        let results = self.evaluate(arrays);
        let overflows = |pair: &[Expected]| {
            let mut cells = pair[0].values().into_iter().zip(pair[1].values());
            cells.any(|(from, to)| {
                from.to_complex().is_finite() && !from.is_zero() && to.to_complex().is_infinite()
            })
        };
        // A rule may take an overflow away.
        if results[2..].chunks(2).any(overflows) {
            return None;
        }
        objection(&results[0], &results[1]).or_else(|| objection_to_zeros(&results[0], &results[1]))
    }

    fn counterexample(&self, cause: &'static str, arrays: &[Array]) -> Counterexample {
        let (Law { rule, scope, .. }, results) = (self.law, self.evaluate(arrays));
        let name = |name: &str, axes: &[Index]| {
            subscripted(name, &axes.iter().map(|&index| rule.indices[index].clone()).collect_vec())
        };
        let inputs = itertools::izip!(&rule.variables, &scope.axes, arrays);
        Counterexample {
            cause,
            inputs: inputs
                .map(|(variable, axes, array)| Sample::input(name(variable, axes), array))
                .collect(),
            left: Sample::result(name("left", &scope.free), &results[0]),
            right: Sample::result(name("right", &scope.free), &results[1]),
        }
    }
}
