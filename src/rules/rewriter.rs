//! What a rule works with: terms opened into one space of labels, and ways to build more.

use egg::Id;

use super::analysis::{Estimate, Facts, density};
use super::graph::Graph;
use super::term::{Axes, Form, Head, Operand};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::Label;

/// How many pointwise operations deep a rule looks.
const DEEPEST_LOOK: usize = 8;

pub struct Rewriter<'g> {
    pub graph: &'g mut Graph,
    /// Of each label so far.
    pub extents: Vec<usize>,
    /// How many times the plan is expected to run.
    pub calls: f64,
}

impl Rewriter<'_> {
    pub fn facts(&self, operand: &Operand) -> &Facts {
        self.graph.facts(operand.class)
    }

    pub fn dtype(&self, form: &Form) -> DType {
        self.facts(&form.operands[form.operands.len() - 1]).dtype
    }

    /// See [`Knowledge::keeps_order`](super::Knowledge::keeps_order).
    pub fn keeps_order(&self, form: &Form) -> bool {
        self.graph.egraph.analysis.keeps_order(&form.head, self.dtype(form))
    }

    /// Whether every product of the literals among `factors` is a normal number.
    ///
    /// Literals are multiplied while planning and compiling, where no guard sees them overflow or underflow.
    pub fn literals_stay_in_range<'o>(&self, factors: impl IntoIterator<Item = &'o Operand>) -> bool {
        let literals = factors.into_iter().filter_map(|factor| self.facts(factor).literal());
        let shares = literals
            .filter(|value| value.dtype().is_inexact() && value.to_complex().norm().is_normal())
            .map(|value| {
                let max_exponent =
                    if value.dtype().real() == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP };
                value.to_complex().norm().log2().abs() / f64::from(max_exponent - 2)
            });
        shares.sum::<f64>() < 1.0
    }

    pub fn fresh(&mut self, extent: usize) -> Label {
        self.extents.push(extent);
        self.extents.len() - 1
    }

    /// Whether two operands are the same tensor at the same labels.
    pub fn same(&self, a: &Operand, b: &Operand) -> bool {
        self.graph.find(a.class) == self.graph.find(b.class) && a.axes == b.axes
    }

    /// The terms of the operand's class with such a head. Their folded labels are fresh.
    pub fn forms(&mut self, operand: &Operand, wanted: impl Fn(&Head) -> bool) -> Vec<Form> {
        let mut forms = Vec::new();
        let mut seen: Vec<Id> = vec![self.graph.find(operand.class)];
        let mut pending = vec![operand.clone()];
        while let Some(operand) = pending.pop().filter(|operand| !self.graph.is_sealed(operand.class)) {
            for term in self
                .graph
                .terms(operand.class)
                .iter()
                .filter(|term| term.head == Head::View || wanted(&term.head))
            {
                let mut labels = operand.axes.clone();
                labels.extend(self.extents.len()..self.extents.len() + term.extents.len() - term.rank);
                self.extents.extend(&term.extents[term.rank..]);
                let mut form = Form::of(term, &labels);
                if form.head != Head::View {
                    forms.push(form);
                } else if !seen.contains(&self.graph.find(term.children[0])) {
                    seen.push(self.graph.find(term.children[0]));
                    pending.extend(form.operands.pop());
                }
            }
        }
        forms
    }

    /// The shortest such term, unless the operand needs no computing at all.
    pub fn form(&mut self, operand: &Operand, wanted: impl Fn(&Head) -> bool) -> Option<Form> {
        let is_leaf = |head: &Head| matches!(head, Head::Input(_) | Head::Const(_));
        let forms = self.forms(operand, |head| is_leaf(head) || wanted(head));
        let own = self.graph.find(operand.class);
        let grounded = forms
            .into_iter()
            .filter(|form| form.operands.iter().all(|child| self.graph.find(child.class) != own));
        grounded.min_by_key(|form| form.operands.len()).filter(|form| !is_leaf(&form.head))
    }

    /// The form's equivalent that needs no term of its own, if there is one.
    pub fn trivial(&mut self, form: &Form) -> Option<Operand> {
        match (&form.head, &form.operands[..]) {
            (Head::Join { fold: Some(fold), .. }, _)
                if form.folded.iter().any(|&label| self.extents[label] == 0) =>
            {
                Some(self.literal(fold.identity(self.dtype(form))))
            }
            (Head::View | Head::Join { fold: None, .. }, [only]) if !only.inverted => Some(only.clone()),
            (Head::Apply(Op::Cast(dtype)), [only]) if self.facts(only).dtype == *dtype => Some(only.clone()),
            _ => None,
        }
    }

    pub fn add(&mut self, form: Form) -> Operand {
        self.trivial(&form).unwrap_or_else(|| self.graph.add(form, &self.extents))
    }

    pub fn literal(&mut self, value: Scalar) -> Operand {
        self.add(Form::new(Head::Const(value), []))
    }

    pub fn apply<const N: usize>(&mut self, op: Op, operands: [Operand; N]) -> Operand {
        self.add(Form::new(Head::Apply(op), operands.map(|operand| operand.with_inversion(false))))
    }

    /// 1 where the condition holds, and elsewhere a zero that hides NaN and infinity.
    pub fn mask(&mut self, condition: &Operand, dtype: DType) -> Operand {
        self.apply(Op::Cast(dtype), [condition.clone()])
    }

    /// The condition of an operand that is a mask.
    pub fn as_mask(&mut self, operand: &Operand) -> Option<Operand> {
        let casts = self.forms(operand, |head| matches!(head, Head::Apply(Op::Cast(_))));
        let mut sources = casts.into_iter().flat_map(|cast| cast.operands);
        sources.find(|source| !operand.inverted && self.facts(source).dtype == DType::Bool)
    }

    /// Whether an operand differs from its fill.
    pub fn is_stored(&mut self, operand: &Operand, fill: Scalar) -> Operand {
        let fill = self.literal(fill);
        self.apply(Op::Ne, [operand.clone(), fill])
    }

    /// Whether a factor can move across the fold: `fold(a ∘ b) == a ∘ fold(b)`.
    pub fn distributes(&self, combine: Op, fold: Reduction, operands: &[Operand]) -> bool {
        match (fold, combine) {
            (Reduction::Sum, Op::Mul) | (Reduction::Any, Op::And) | (Reduction::All, Op::Or) => true,
            (Reduction::Min | Reduction::Max, Op::Min | Op::Max) => true,
            // Integers wrap, which addition under `min` does not survive.
            (Reduction::Min | Reduction::Max, Op::Add) => {
                // A difference must be taken before anything else is added to it.
                let may_reorder = operands.len() <= 2 || operands.iter().all(|operand| !operand.inverted);
                self.graph.egraph.analysis.ordered && self.facts(&operands[0]).dtype.is_float() && may_reorder
            }
            (Reduction::Min | Reduction::Max, Op::Mul) => {
                operands.iter().all(|operand| self.facts(operand).nonnegative)
            }
            _ => false,
        }
    }

    pub fn volume(&self, labels: impl IntoIterator<Item = Label>) -> f64 {
        let mut seen = Axes::new();
        let distinct =
            labels.into_iter().filter(|&label| !seen.contains(&label) && (seen.push(label), true).1);
        distinct.map(|label| self.extents[label] as f64).product()
    }

    /// The support of a join before it is folded.
    pub fn combined(&self, form: &Form) -> Estimate {
        let supports: Vec<Estimate> =
            form.operands.iter().map(|operand| self.facts(operand).support_at(&operand.axes)).collect();
        let operands: Vec<_> = supports
            .iter()
            .zip(&form.operands)
            .map(|(support, operand)| (support, operand.inverted))
            .collect();
        self.graph.egraph.analysis.combined(&form.head, self.dtype(form), &operands)
    }

    /// How many combinations of coordinates a join has to visit.
    pub fn visits(&self, form: &Form) -> f64 {
        self.volume(form.labels()) * density(&self.combined(form))
    }

    /// Rebuilds an operand with some of the operands under its pointwise operations replaced.
    /// Returns nothing if `visit` replaced none.
    pub fn substitute(
        &mut self,
        operand: &Operand,
        visit: &mut impl FnMut(&mut Self, &Operand) -> Visit,
    ) -> Option<Operand> {
        self.substitute_within(operand, visit, DEEPEST_LOOK)
    }

    fn substitute_within(
        &mut self,
        operand: &Operand,
        visit: &mut impl FnMut(&mut Self, &Operand) -> Visit,
        depth: usize,
    ) -> Option<Operand> {
        let plain = operand.with_inversion(false);
        let replaced = match visit(self, &plain) {
            Visit::Replace(replacement) => replacement,
            Visit::Enter if depth > 0 => {
                let mut form = self.form(&plain, Head::is_pointwise)?;
                let mut changed = false;
                for child in &mut form.operands {
                    if let Some(replacement) = self.substitute_within(child, visit, depth - 1) {
                        (*child, changed) = (replacement, true);
                    }
                }
                changed.then(|| self.add(form))?
            }
            _ => return None,
        };
        Some(replaced.with_inversion(operand.inverted))
    }
}

/// What [`Rewriter::substitute`] does at an operand.
pub enum Visit {
    Keep,
    Enter,
    Replace(Operand),
}
