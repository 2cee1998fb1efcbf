//! Which indices each part of a rule can use, and which have the same extent.

use itertools::Itertools;

use super::mistake::{Mistake, mistake};
use super::pattern::{Condition, Identity, Index, Pattern};

#[derive(Clone, Debug)]
pub struct Scope {
    /// The left side's indices that no reduction binds.
    pub free: Vec<Index>,
    /// For each variable, its first subscripts, or else all the indices that it may use.
    pub axes: Vec<Vec<Index>>,
    /// For each index, the least one whose extent it must have.
    pub extents: Vec<Index>,
}

/// A variable or a size, with the indices that reductions bind around it.
type Leaf<'a> = (&'a Pattern, Vec<Index>);

fn leaves<'a>(rule: &Identity, pattern: &'a Pattern, bound: &[Index]) -> Result<Vec<Leaf<'a>>, Mistake> {
    let mut bound = bound.to_vec();
    match pattern {
        Pattern::Variable(..) | Pattern::Size(..) => return Ok(vec![(pattern, bound)]),
        Pattern::Fold(_, indices, _) => bound.extend(indices),
        _ => {}
    }
    if let Some(&index) = bound.iter().duplicates().next() {
        let name = &rule.indices[index];
        return mistake(name, format!("`{name}` is reduced over twice; give one of them another name"));
    }
    pattern.operands().into_iter().map(|operand| leaves(rule, operand, &bound)).flatten_ok().collect()
}

fn folded(side: &Pattern) -> Vec<Index> {
    let indices =
        |part: &Pattern| if let Pattern::Fold(_, indices, _) = part { indices.clone() } else { Vec::new() };
    side.parts().into_iter().flat_map(indices).collect()
}

fn subscripts_of<'a>((leaf, _): &Leaf<'a>) -> &'a [Index] {
    if let Pattern::Variable(_, subscripts) = leaf { subscripts } else { &[] }
}

impl Scope {
    pub fn of(rule: &Identity) -> Result<Scope, Mistake> {
        let (left, right) = (leaves(rule, &rule.left, &[])?, leaves(rule, &rule.right, &[])?);
        let unbound = |leaf: &Leaf| {
            subscripts_of(leaf).iter().copied().filter(|index| !leaf.1.contains(index)).collect_vec()
        };
        let free = left.iter().flat_map(unbound).unique().collect_vec();
        let (folded_left, folded_right) = (folded(&rule.left), folded(&rule.right));
        if let Some(&index) = folded_left.iter().chain(&folded_right).find(|index| free.contains(index)) {
            let name = &rule.indices[index];
            return mistake(
                name,
                format!("`{name}` is both free and reduced over; give one of them another name"),
            );
        } else if let Some(index) = right.iter().flat_map(unbound).find(|index| !free.contains(index)) {
            let name = &rule.indices[index];
            return mistake(name, format!("`{name}` is free on the right side, but not on the left"));
        }
        let mut scope = Scope { free, axes: Vec::new(), extents: (0..rule.indices.len()).collect() };
        for (variable, name) in rule.variables.iter().enumerate() {
            let is_use = |leaf: &&Leaf| matches!(leaf.0, Pattern::Variable(own, _) if *own == variable);
            let (on_left, on_right) = (left.iter().filter(is_use).collect_vec(), right.iter().filter(is_use));
            let first = subscripts_of(on_left[0]);
            for subscripts in on_left.iter().copied().chain(on_right.clone()).map(subscripts_of) {
                if subscripts.len() != first.len() {
                    return mistake(
                        name,
                        format!("`{name}` must have the same number of subscripts everywhere"),
                    );
                }
                first.iter().zip(subscripts).for_each(|(&a, &b)| scope.equate(a, b));
            }
            let may_use = |index: &Index| {
                let excludes = |condition: &Condition| {
                    [Condition::Scalar, Condition::Independent(*index)].contains(condition)
                };
                let is_in_scope =
                    scope.free.contains(index) || on_left.iter().all(|(_, bound)| bound.contains(index));
                is_in_scope && !rule.conditions_on(variable).any(excludes)
            };
            let usable = (0..rule.indices.len()).filter(|_| first.is_empty()).filter(may_use).collect_vec();
            let escapes = |index: &&Index| {
                !scope.free.contains(index) && on_right.clone().any(|(_, bound)| !bound.contains(index))
            };
            if let Some(&index) = usable.iter().find(escapes) {
                let index = &rule.indices[index];
                let advice = format!("add the condition `(independent {name} {index})`");
                return mistake(
                    name,
                    format!("`{name}` may use `{index}`, but leaves the reduction over it; {advice}"),
                );
            }
            scope.axes.push(if first.is_empty() { usable } else { first.to_vec() });
        }
        let known = scope.free.iter().chain(&folded_left).map(|&index| scope.extents[index]).collect_vec();
        match scope.extents.iter().position(|extent| !known.contains(extent)) {
            Some(index) => {
                let name = &rule.indices[index];
                mistake(name, format!("nothing on the left side gives the extent of `{name}`"))
            }
            None => Ok(scope),
        }
    }

    fn equate(&mut self, a: Index, b: Index) {
        let (a, b) = (self.extents[a], self.extents[b]);
        self.extents.iter_mut().filter(|extent| **extent == a.max(b)).for_each(|extent| *extent = a.min(b));
    }
}
