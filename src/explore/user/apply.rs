//! Builds a rule's right side for each match of its left.

use super::matching::{Bindings, Match, matches};
use super::pattern::{Identity, Pattern, Typing};
use super::scope::Scope;
use crate::element::{DType, Scalar};
use crate::kernel::{Label, Labels};
use crate::rules::{Axes, Form, Head, Operand, Rewriter};

/// A rule, with all that is worked out when it is read.
#[derive(Clone, Debug)]
pub struct Law {
    pub rule: Identity,
    pub scope: Scope,
    /// It applies only with these element types, which are the ones that it is checked with.
    pub typings: Vec<Typing>,
}

impl Law {
    /// The terms that may stand for `form`.
    pub fn rewrite(&self, rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
        // The right side may bring in labels of its own.
        if form.labels().any(|label| label >= Labels::CAPACITY / 2) {
            return Vec::new();
        }
        let found = matches(&self.rule, rewriter, form);
        found.into_iter().filter_map(|found| self.replacement(rewriter, form, found)).collect()
    }

    fn replacement(&self, rewriter: &mut Rewriter, form: &Form, found: Match) -> Option<Form> {
        let Match { bindings, mut carried, folded } = found;
        let result = match form.head {
            Head::Apply(op) => op.result_type(rewriter.dtype(form)),
            _ => rewriter.dtype(form),
        };
        let dtypes: Vec<DType> =
            bindings.operands.iter().flatten().map(|bound| rewriter.facts(bound).dtype).collect();
        let typing =
            self.typings.iter().find(|typing| typing.result == result && typing.variables == dtypes)?;
        let labels = self.labels(rewriter, &bindings)?;
        let mut builder = Builder { rewriter, bindings: &bindings, labels };
        carried.push(builder.build(&typing.right));
        let whole = match form.head {
            Head::Join { combine, fold } => Form::join(combine, fold, &folded, carried),
            _ => Form::view(carried.remove(0)),
        };
        // A class has one fill, so sides that round it differently or overflow on it must stay apart.
        let [old, new] = [form, &whole].map(|form| rewriter.graph.fill_of(form, &rewriter.extents));
        old.zip(new).is_none_or(|(old, new)| old.same_as(new)).then_some(whole)
    }

    /// A label for each index, if the extents agree as the right side needs. No check covers an extent of 0.
    fn labels(&self, rewriter: &mut Rewriter, bindings: &Bindings) -> Option<Vec<Label>> {
        let mut labels = Vec::new();
        for (label, group) in bindings.labels.iter().zip(&self.scope.extents) {
            let twins = bindings.labels.iter().zip(&self.scope.extents).filter(|(_, other)| *other == group);
            let extent = rewriter.extents[twins.filter_map(|(label, _)| *label).next()?];
            let label = label.unwrap_or_else(|| rewriter.fresh(extent));
            labels.push((extent > 0 && rewriter.extents[label] == extent).then_some(label)?);
        }
        Some(labels)
    }
}

struct Builder<'a, 'g> {
    rewriter: &'a mut Rewriter<'g>,
    bindings: &'a Bindings,
    labels: Vec<Label>,
}

impl Builder<'_, '_> {
    fn build(&mut self, pattern: &Pattern) -> Operand {
        let form = self.form(pattern);
        self.rewriter.add(form)
    }

    fn form(&mut self, pattern: &Pattern) -> Form {
        match pattern {
            Pattern::Variable(variable, subscripts) => {
                let mut operand = self.bindings.operands[*variable].clone().expect("the left side binds it");
                if !subscripts.is_empty() {
                    operand.axes.iter_mut().for_each(|axis| *axis = self.labels[subscripts[*axis]]);
                }
                Form::view(operand)
            }
            Pattern::Literal(value) => Form::new(Head::Const(*value), []),
            Pattern::Size(index, dtype) => Form::new(
                Head::Const(Scalar::integer(*dtype, self.rewriter.extents[self.labels[*index]] as i64)),
                [],
            ),
            Pattern::Mask(_) => unreachable!("typing turns a mask into a cast"),
            Pattern::Apply(op, operands) => {
                Form::new(Head::Apply(*op), operands.iter().map(|part| self.build(part)))
            }
            Pattern::Join(combine, operands) => {
                let operands =
                    operands.iter().map(|(part, inverted)| self.build(part).with_inversion(*inverted));
                Form::join(*combine, None, &[], operands)
            }
            Pattern::Fold(fold, indices, body) => {
                let (body, folded) =
                    (self.form(body), indices.iter().map(|&index| self.labels[index]).collect::<Axes>());
                match body.head {
                    Head::Join { combine, fold: None }
                        if self.rewriter.distributes(combine, *fold, &body.operands) =>
                    {
                        Form::join(combine, Some(*fold), &folded, body.operands)
                    }
                    _ => Form::fold(*fold, &folded, self.rewriter.add(body)),
                }
            }
        }
    }
}
