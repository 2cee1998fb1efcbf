//! Rules that make terms smaller or flatter.

use itertools::Itertools;

use super::load::{MOST_ADDENDS, MOST_FACTORS, own_labels};
use super::term::{Axes, Form, Head, Operand};
use super::{Action, Facts, Phase, Rewriter, Rule, unit};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::{Constraint, Labels, renamed, spanning};

pub const RULES: &[Rule] = &[
    Rule {
        name: "fold-constants",
        group: "simplify",
        identity: "f(c, d) = e;  0 * x = 0",
        conditions: "the fill value analysis finds that every element is the same",
        example: "y[i] = A[i,j] * 0 + x[i]",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, fold_constants),
    },
    Rule {
        name: "drop-units",
        group: "simplify",
        identity: "1 * x = x;  0 + x = x;  sum[j](x) = size(j) * x;  max[j](x) = x",
        conditions: "x does not use j; a mask times itself is that mask",
        example: "y[i] = 1 * x[i] + 0",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, |rewriter, form| changed(form, tidy(rewriter, form.clone()))),
    },
    Rule {
        name: "square-to-product",
        group: "simplify",
        identity: "x^2 = x * x",
        conditions: "always",
        example: "s = sum[i,j](A[i,j]^2)",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, square_to_product),
    },
    Rule {
        name: "negation-to-product",
        group: "simplify",
        identity: "-x = -1 * x",
        conditions: "x is real",
        example: "y[i] = -A[i,j] * x[j]",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, negation_to_product),
    },
    Rule {
        name: "subscript-to-join",
        group: "subscripts",
        identity: "A[2*i+k] = sum[p](A[p] * (p == 2*i+k))",
        conditions: "A is sparse with fill 0, so that its entries can drive the loops",
        example: "y[i,j] = A[i+1,j]",
        regroups: false,
        action: Action::Rewrite(Phase::Algebra, subscript_to_join),
    },
    Rule {
        name: "flatten",
        group: "order",
        identity: "a * sum[j](b * c) = sum[j](a * b * c);  a + (b - c) = a + b - c",
        conditions: "the operation is associative and commutative, and distributes over the reduction; floating-point \
                     addends keep their order",
        example: "P[i,k] = A[i,j] * B[j,k]; y[i] = P[i,k] * x[k]",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, flatten),
    },
];

/// An operand no larger than an input is opened only into a join of about this many. Storing it costs
/// little, and each step of a long iteration would otherwise take in all the steps before it.
const MOST_AROUND_SMALL: usize = 5;

fn changed(before: &Form, after: Form) -> Vec<Form> {
    if after == *before { Vec::new() } else { vec![after] }
}

fn fold_constants(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    if !form.operands.iter().any(|operand| rewriter.facts(operand).literal().is_some())
        || form.head == Head::View
    {
        return Vec::new();
    }
    let whole = rewriter.add(form.clone());
    rewriter.facts(&whole).literal().map(|value| Form::view(rewriter.literal(value))).into_iter().collect()
}

/// A join without its units, repeated masks and unused folded labels.
pub fn tidy(rewriter: &mut Rewriter, form: Form) -> Form {
    let Head::Join { combine, fold } = form.head else { return form };
    let dtype = rewriter.dtype(&form);
    let neutral = unit(combine, dtype);
    let mut operands: Vec<Operand> = Vec::new();
    for operand in &form.operands {
        let is_unit = rewriter.facts(operand).literal().is_some_and(|value| value.same_as(neutral));
        let repeats = operands.iter().any(|other| !other.inverted && rewriter.same(other, operand));
        if !(is_unit || repeats && combine == Op::Mul && rewriter.as_mask(operand).is_some()) {
            operands.push(operand.clone());
        }
    }
    let is_used = |label: &usize| {
        fold == Some(Reduction::Prod) || operands.iter().any(|operand| operand.axes.contains(label))
    };
    let (folded, idle): (Axes, Axes) = form.folded.iter().copied().partition(is_used);
    if fold == Some(Reduction::Sum) && !idle.is_empty() {
        let count = idle
            .iter()
            .fold(Scalar::one(dtype), |count, &label| Reduction::Sum.repeat(count, rewriter.extents[label]));
        operands.push(rewriter.literal(count));
    }
    if operands.iter().all(|operand| operand.inverted) {
        operands.insert(0, rewriter.literal(neutral));
    }
    Form::join(combine, fold, &folded, operands)
}

fn square_to_product(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    match (&form.head, &form.operands[..]) {
        (Head::Apply(Op::Pow), [base, exponent])
            if rewriter.facts(exponent).literal() == Some(Scalar::integer(rewriter.dtype(form), 2)) =>
        {
            vec![Form::new(Head::PRODUCT, [base.clone(), base.clone()])]
        }
        _ => Vec::new(),
    }
}

fn negation_to_product(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    if form.head != Head::Apply(Op::Neg) || rewriter.dtype(form).is_complex() {
        return Vec::new();
    }
    let minus_one = rewriter.literal(Scalar::integer(rewriter.dtype(form), -1));
    vec![Form::new(Head::PRODUCT, [minus_one, form.operands[0].clone()])]
}

fn subscript_to_join(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let Head::Window(subscripts) = &form.head else { return Vec::new() };
    let facts = rewriter.facts(&form.operands[0]).clone();
    // Halves are only ever cast, so they take a detour through their working type.
    let dtype = facts.dtype.working();
    if !facts.is_sparse_with_zeros() {
        return Vec::new();
    }
    let (mut axes, mut folded, mut factors) = (Axes::new(), Axes::new(), Vec::new());
    for (subscript, &extent) in subscripts.iter().zip(&facts.shape) {
        let mut affine = renamed(subscript, |position| form.own[position]);
        let label = spanning(&affine, &rewriter.extents, extent).unwrap_or_else(|| {
            let label = rewriter.fresh(extent);
            affine.terms.push((label, -1));
            let own = own_labels(std::slice::from_mut(&mut affine));
            let equation = rewriter
                .add(Form { own, ..Form::new(Head::Constraint(Constraint { affine, equality: true }), []) });
            factors.push(rewriter.mask(&equation, dtype));
            folded.push(label);
            label
        });
        axes.push(label);
    }
    factors.push(rewriter.apply(Op::Cast(dtype), [Operand::new(form.operands[0].class, axes)]));
    let (combine, fold) =
        if dtype == DType::Bool { (Op::And, Reduction::Any) } else { (Op::Mul, Reduction::Sum) };
    let joined = rewriter.add(Form::join(combine, Some(fold), &folded, factors));
    vec![Form::new(Head::Apply(Op::Cast(facts.dtype)), [joined])]
}

/// The operand as a join that `outer` can take in.
fn opened(rewriter: &mut Rewriter, outer: &Form, operand: &Operand) -> Option<Form> {
    let Head::Join { combine, fold } = outer.head else { return None };
    // A fold of one operand can take on that operand's way of combining.
    let is_lone = fold.is_some() && outer.operands.is_empty() && !operand.inverted;
    let inner = rewriter.form(
        operand,
        |head| matches!(head, Head::Join { combine: inner, .. } if *inner == combine || is_lone),
    )?;
    let Head::Join { combine, fold: inner_fold } = inner.head else { return None };
    let stays_whole = match inner_fold {
        // A scalar has no labels to share, so opening it offers no better order.
        Some(_) => {
            operand.inverted || operand.axes.is_empty() || fold.is_some_and(|fold| Some(fold) != inner_fold)
        }
        // An absent zero in a denominator hides its other factors.
        None => operand.inverted && combine == Op::Mul && rewriter.facts(operand).hollow,
    };
    let parts = inner.operands.iter().map(|part| part.with_inversion(part.inverted != operand.inverted));
    let all: Vec<Operand> = outer.operands.iter().cloned().chain(parts).collect();
    let stays_whole = stays_whole || combine == Op::Mul && !rewriter.literals_stay_in_range(&all);
    (!stays_whole && fold.or(inner_fold).is_none_or(|fold| rewriter.distributes(combine, fold, &all)))
        .then_some(inner)
}

fn flatten(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let Head::Join { .. } = form.head else { return Vec::new() };
    let mut flat = form.clone();
    let (mut next, mut openings) = (0, 0);
    let largest_input = rewriter.graph.egraph.analysis.inputs.iter().map(Facts::entries).fold(0.0, f64::max);
    let keeps_order = rewriter.keeps_order(form);
    // In an ordered sum, only one of the first two addends can give way to its own addends.
    while next < flat.operands.len().min(if keeps_order { 2 } else { usize::MAX }) && openings < MOST_FACTORS
    {
        let operand = flat.operands.remove(next);
        let most = match rewriter.facts(&operand).entries() {
            entries if entries <= largest_input => MOST_AROUND_SMALL,
            _ if flat.head == Head::SUM => MOST_ADDENDS,
            _ => MOST_FACTORS,
        };

        let fits = |inner: &Form| {
            let labels =
                flat.labels().chain(operand.axes.clone()).chain(flat.folded.clone()).unique().count()
                    + inner.folded.len();
            flat.operands.len() + inner.operands.len() <= most && labels <= Labels::CAPACITY
        };
        match (opened(rewriter, &flat, &operand).filter(fits), &flat.head) {
            (
                Some(Form { head: Head::Join { combine, fold: inner_fold }, operands, folded, .. }),
                &Head::Join { fold, .. },
            ) => {
                flat.head = Head::Join { combine, fold: fold.or(inner_fold) };
                flat.folded.extend(folded);
                let start = if keeps_order { 0 } else { flat.operands.len() };
                let parts =
                    operands.iter().map(|part| part.with_inversion(part.inverted != operand.inverted));
                flat.operands.splice(start..start, parts);
                next = next.min(start);
                openings += 1;
            }
            _ => {
                flat.operands.insert(next, operand);
                next += 1;
            }
        }
    }
    if openings == 0 { Vec::new() } else { vec![tidy(rewriter, flat)] }
}
