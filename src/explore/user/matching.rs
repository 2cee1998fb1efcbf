//! Finds the ways in which a rule's left side matches a term.

use itertools::Itertools;

use super::pattern::{Condition, Identity, Index, Pattern, Variable, literal_in};
use crate::element::{DType, Op};
use crate::kernel::Label;
use crate::rules::{Axes, Form, Head, Operand, Rewriter};

/// Matching modulo order takes exponential time, so each rule gets only this much for a term.
const MOST_STEPS: usize = 20_000;
const MOST_MATCHES: usize = 32;

#[derive(Clone, PartialEq)]
pub struct Bindings {
    /// For each variable. With subscripts, its operand's axes are positions among them.
    pub operands: Vec<Option<Operand>>,
    /// For each index.
    pub labels: Vec<Option<Label>>,
}

/// A match, with what the left side does not mention of a sum, product or reduction.
#[derive(Clone, PartialEq)]
pub struct Match {
    pub bindings: Bindings,
    pub carried: Vec<Operand>,
    pub folded: Axes,
}

impl From<Bindings> for Match {
    fn from(bindings: Bindings) -> Match {
        Match { bindings, carried: Vec::new(), folded: Axes::new() }
    }
}

impl Bindings {
    /// Binds an index, unless it has another label or the label has another index.
    fn bind(&mut self, index: Index, label: Label) -> bool {
        let is_taken = self.labels.contains(&Some(label));
        self.labels[index].replace(label).map_or(!is_taken, |known| known == label)
    }
}

pub fn matches(rule: &Identity, rewriter: &mut Rewriter, form: &Form) -> Vec<Match> {
    if !fits(&rule.left, &form.head, true) {
        return Vec::new();
    }
    let empty =
        Bindings { operands: vec![None; rule.variables.len()], labels: vec![None; rule.indices.len()] };
    let mut matcher = Matcher { rule, rewriter, steps: 0 };
    let mut found = matcher.form(&rule.left, form, &empty, true);
    found.retain(|found| (0..rule.variables.len()).all(|variable| matcher.allows(variable, &found.bindings)));
    found
}

/// Only the root of a pattern may match a part of a term.
fn fits(pattern: &Pattern, head: &Head, is_root: bool) -> bool {
    match (pattern, head) {
        (Pattern::Apply(op, _), Head::Apply(other)) => op == other,
        (Pattern::Mask(_), Head::Apply(Op::Cast(_))) => true,
        (Pattern::Join(op, _), Head::Join { combine, fold }) => op == combine && (is_root || fold.is_none()),
        (Pattern::Fold(reduction, ..), Head::Join { fold, .. }) => Some(*reduction) == *fold,
        _ => false,
    }
}

/// The operands of a join, to be shared out among the parts of a pattern.
struct Sharing<'a> {
    combine: Op,
    /// Bare variables last, since they match anything.
    parts: Vec<(&'a Pattern, bool)>,
    /// Whether the last part is a variable that can take several operands.
    has_tail: bool,
    may_carry: &'a dyn Fn(&Operand) -> bool,
}

struct Matcher<'a, 'g> {
    rule: &'a Identity,
    rewriter: &'a mut Rewriter<'g>,
    steps: usize,
}

impl Matcher<'_, '_> {
    fn is_done<T>(&mut self, found: &[T]) -> bool {
        self.steps += 1;
        self.steps > MOST_STEPS || found.len() >= MOST_MATCHES
    }

    /// Whether a variable's conditions hold, as far as the bindings tell.
    fn allows(&self, variable: Variable, bindings: &Bindings) -> bool {
        let Some(operand) = &bindings.operands[variable] else { return true };
        let facts = self.rewriter.facts(operand);
        let is_bare = || self.rule.left.parts().contains(&&Pattern::Variable(variable, Vec::new()));
        self.rule.conditions_on(variable).all(|condition| match condition {
            Condition::Nonnegative => facts.nonnegative,
            Condition::Sparse => facts.is_sparse_with_zeros(),
            Condition::Dense => !facts.is_sparse(),
            Condition::Constant => facts.constant,
            Condition::Scalar => operand.axes.is_empty(),
            Condition::Independent(index) => {
                bindings.labels[*index].is_none_or(|label| !operand.axes.contains(&label) || !is_bare())
            }
            Condition::Type(dtypes) => dtypes.contains(&facts.dtype),
        })
    }

    fn operand(&mut self, pattern: &Pattern, operand: &Operand, bindings: &Bindings) -> Vec<Bindings> {
        let operand = Operand::new(self.rewriter.graph.find(operand.class), operand.axes.iter().copied());
        let mut found = Vec::new();
        match pattern {
            Pattern::Variable(variable, subscripts) => {
                return self.variable(*variable, subscripts, operand, bindings);
            }
            Pattern::Literal(value) => {
                let facts = self.rewriter.facts(&operand);
                let both = facts.literal().zip(literal_in(*value, facts.dtype));
                found.extend(both.is_some_and(|(own, wanted)| own.same_as(wanted)).then(|| bindings.clone()));
            }
            _ => {
                for form in self.rewriter.forms(&operand, |head| fits(pattern, head, false)) {
                    if !self.is_done(&found) {
                        found.extend(
                            self.form(pattern, &form, bindings, false)
                                .into_iter()
                                .map(|found| found.bindings),
                        );
                    }
                }
            }
        }
        found
    }

    fn variable(
        &mut self,
        variable: Variable,
        subscripts: &[Index],
        operand: Operand,
        bindings: &Bindings,
    ) -> Vec<Bindings> {
        let with = |operand: Operand, mut bindings: Bindings| {
            let is_consistent = *bindings.operands[variable].get_or_insert(operand.clone()) == operand;
            (is_consistent && self.allows(variable, &bindings)).then_some(bindings)
        };
        if subscripts.is_empty() {
            return with(operand, bindings.clone()).into_iter().collect();
        } else if operand.axes.len() != subscripts.len() {
            return Vec::new();
        }
        // A class may hold a tensor with its axes in any order.
        let orders = (0..subscripts.len()).permutations(subscripts.len()).filter_map(|positions| {
            let mut bindings = bindings.clone();
            let binds =
                positions.iter().zip(&operand.axes).all(|(&at, &label)| bindings.bind(subscripts[at], label));
            with(Operand::new(operand.class, positions), binds.then_some(bindings)?)
        });
        orders.take(MOST_MATCHES).collect()
    }

    fn form(&mut self, pattern: &Pattern, form: &Form, bindings: &Bindings, is_root: bool) -> Vec<Match> {
        match pattern {
            Pattern::Join(..) => {
                let found = self.join(pattern, form, bindings, &|_| is_root);
                found.into_iter().map(|found| Match { folded: form.folded.clone(), ..found }).collect()
            }
            Pattern::Fold(_, indices, body) => self.fold(indices, body, form, bindings, is_root),
            Pattern::Mask(_) if self.rewriter.facts(&form.operands[0]).dtype != DType::Bool => Vec::new(),
            _ => {
                let mut all = vec![bindings.clone()];
                for (part, operand) in pattern.operands().into_iter().zip(&form.operands) {
                    all = all
                        .iter()
                        .flat_map(|known| self.operand(part, operand, known))
                        .take(MOST_MATCHES)
                        .collect();
                }
                all.into_iter().map(Match::from).collect()
            }
        }
    }

    fn fold(
        &mut self,
        indices: &[Index],
        body: &Pattern,
        form: &Form,
        bindings: &Bindings,
        is_root: bool,
    ) -> Vec<Match> {
        let Head::Join { combine, fold: Some(fold) } = form.head else { return Vec::new() };
        let mut found = Vec::new();
        if !is_root && form.folded.len() != indices.len() {
            return found;
        }
        let may_split = is_root && self.rewriter.distributes(combine, fold, &form.operands);
        for chosen in form.folded.iter().copied().permutations(indices.len()) {
            if self.is_done(&found) {
                break;
            }
            // Another reduction over the same index has given it a label already.
            let mut bindings = bindings.clone();
            let own = |(&index, &label): (&Index, &Label)| *bindings.labels[index].get_or_insert(label);
            let labels: Axes = indices.iter().zip(&chosen).map(own).collect();
            if labels.iter().zip(&chosen).any(|(&a, &b)| self.rewriter.extents[a] != self.rewriter.extents[b])
            {
                continue;
            }
            let mut renamed = form.clone();
            for label in renamed.operands.iter_mut().flat_map(|operand| &mut operand.axes) {
                *label = chosen.iter().position(|other| other == label).map_or(*label, |at| labels[at]);
            }
            let bodies = match &renamed.operands[..] {
                [only] if !only.inverted => {
                    self.operand(body, only, &bindings).into_iter().map(Match::from).collect()
                }
                _ => {
                    let may_carry = |operand: &Operand| {
                        may_split && operand.axes.iter().all(|label| !labels.contains(label))
                    };
                    self.join(body, &renamed, &bindings, &may_carry)
                }
            };
            let folded: Axes = form.folded.iter().copied().filter(|label| !chosen.contains(label)).collect();
            found.extend(bodies.into_iter().map(|body| Match { folded: folded.clone(), ..body }));
        }
        found
    }

    /// Matches a pattern with the operands of a join, whatever that folds.
    fn join(
        &mut self,
        pattern: &Pattern,
        form: &Form,
        bindings: &Bindings,
        may_carry: &dyn Fn(&Operand) -> bool,
    ) -> Vec<Match> {
        let Head::Join { combine, .. } = form.head else { return Vec::new() };
        let mut parts = match pattern {
            Pattern::Join(op, parts) if *op == combine => {
                parts.iter().map(|(part, inverted)| (part, *inverted)).collect()
            }
            _ => vec![(pattern, false)],
        };
        parts.sort_by_key(|&(part, inverted)| (part.is_bare_variable(), !inverted));
        let has_tail = parts.last().is_some_and(|&(part, inverted)| part.is_bare_variable() && !inverted);
        let mut found = Vec::new();
        if parts.len() <= form.operands.len() {
            self.share(
                &Sharing { combine, parts, has_tail, may_carry },
                0,
                &form.operands,
                bindings,
                &mut found,
            );
        }
        found
    }

    /// Gives each part from `next` on one of `operands`.
    fn share(
        &mut self,
        sharing: &Sharing,
        next: usize,
        operands: &[Operand],
        bindings: &Bindings,
        found: &mut Vec<Match>,
    ) {
        let (part, inverted) = sharing.parts[next];
        for (position, operand) in
            operands.iter().enumerate().filter(|(_, operand)| operand.inverted == inverted)
        {
            if self.is_done(found) {
                return;
            }
            let rest = || [&operands[..position], &operands[position + 1..]].concat();
            if next + 1 < sharing.parts.len() {
                for bindings in self.operand(part, operand, bindings) {
                    self.share(sharing, next + 1, &rest(), &bindings, found);
                }
                continue;
            }
            let (carried, mut group): (Vec<_>, Vec<_>) = rest().into_iter().partition(sharing.may_carry);
            let taken = if group.is_empty() {
                operand.clone()
            } else if sharing.has_tail {
                group.push(operand.clone());
                self.rewriter.add(Form::join(sharing.combine, None, &[], group))
            } else {
                continue;
            };
            for bindings in self.operand(part, &taken, bindings) {
                let new = Match { carried: carried.clone(), ..Match::from(bindings) };
                found.extend(Some(new).filter(|new| !found.contains(new)));
            }
        }
    }
}
