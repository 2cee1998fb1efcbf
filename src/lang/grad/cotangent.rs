//! Gathers what reaches a tensor into the statement for its cotangent.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Backward;
use super::build::{call, index, integer, masked, name, read, reduce, size, statement, then, view};
use super::flow::Flow;
use super::forward::Forward;
use crate::element::{Op, Reduction};
use crate::lang::limit;
use crate::lang::syntax::{Binder, Expr, Kind, Name, Read, View, fresh_name};

/// One read's contribution to a tensor's cotangent.
pub struct Term {
    /// The index that runs along each axis of the tensor.
    axes: Vec<String>,
    /// Conditions that do not depend on the indices summed in `value`.
    masks: Vec<Expr>,
    value: Expr,
}

/// A name for the index along an axis that no index of the program spans. No program can spell it.
fn unnamed(axis: usize) -> String {
    format!("#{axis}")
}

impl Term {
    pub fn seed(input: Option<&str>, rank: usize) -> Term {
        let axes: Vec<String> = (0..rank).map(unnamed).collect();
        Term { value: input.map_or(integer(1), |input| read(input, &axes)), axes, masks: Vec::new() }
    }

    /// The term with `left` along its axes, less a mask that is already `outside` it.
    fn placed(self, left: &[String], tensors: &FxHashSet<String>, outside: Option<&str>) -> Expr {
        let Term { axes, mut masks, mut value } = self;
        let mut renamed: FxHashMap<String, String> = axes.into_iter().zip(left.iter().cloned()).collect();
        let mut change = |index: &mut Name| {
            let is_taken = |name: &str| tensors.contains(name) || renamed.values().any(|other| other == name);
            let new = renamed.get(&index.text).cloned().unwrap_or_else(|| fresh_name(&index.text, is_taken));
            renamed.insert(std::mem::replace(&mut index.text, new.clone()), new);
        };
        masks.iter_mut().chain([&mut value]).for_each(|part| rename(part, &mut change));
        masks.retain(|mask| Some(mask.to_string().as_str()) != outside);
        masked(masks, value)
    }
}

fn rename(expr: &mut Expr, change: &mut impl FnMut(&mut Name)) {
    match &mut expr.kind {
        Kind::Index(index) => change(index),
        Kind::Reduce(_, binders, _) => binders.iter_mut().for_each(|binder| change(&mut binder.index)),
        Kind::Concat(along, parts) => {
            parts.iter_mut().map(|part| &mut part.0.index).chain([along]).for_each(&mut *change);
        }
        _ => {}
    }
    expr.parts_mut().into_iter().for_each(|part| rename(part, change));
}

/// An upper bound on the indices that checking introduces for this node alone.
fn own_indices(node: &Expr) -> usize {
    match &node.kind {
        Kind::Read(Read { view: View::Padded, subscripts, .. }) => subscripts.len(),
        _ => node.binders().len(),
    }
}

fn indices_in(expr: &Expr) -> usize {
    expr.walk().map(own_indices).sum()
}

impl Backward<'_> {
    /// Records that `flow` is the cotangent of an entry that the statement reads.
    pub(super) fn deposit(&mut self, forward: &Forward, entry: &Read, mut flow: Flow) {
        let mut axes: Vec<String> = Vec::new();
        for (axis, subscript) in entry.subscripts.iter().enumerate() {
            let spans_axis = |index: &&Name| {
                entry.view == View::Plain && !forward.is_declared(&index.text) && !axes.contains(&index.text)
            };
            if let Some(index) = subscript.as_index().filter(spans_axis) {
                axes.push(index.text.clone());
            } else {
                axes.push(unnamed(axis));
                flow = flow.only_where(call(Op::Eq, [index(&axes[axis]), subscript.clone()]));
            }
        }
        self.operands += flow.operands();
        let Flow { mut masks, mut value, indices: mut summed } = flow;
        // Copies of forward reductions can bring more indices than one statement may have.
        if masks.iter().chain([&value]).map(indices_in).sum::<usize>() + summed.len()
            > limit::INDICES.most / 2
        {
            masks.iter_mut().chain([&mut value]).for_each(|part| self.hoist_binders(forward, part));
        }
        summed.retain(|index| !axes.contains(index));
        let is_inner = |mask: &Expr| mask.free_indices().iter().any(|index| summed.contains(&index.text));
        let (inner, masks) = masks.into_iter().unique_by(Expr::to_string).partition(is_inner);
        let body = masked(inner, value);
        let value = reduce(Reduction::Sum, forward.bind_all(&summed, &body), body);
        self.terms.entry(entry.tensor.text.clone()).or_default().push(Term { axes, masks, value });
    }

    /// Gives each part that introduces indices a statement of its own.
    fn hoist_binders(&mut self, forward: &Forward, expr: &mut Expr) {
        if own_indices(expr) == 0 {
            return expr.parts_mut().into_iter().for_each(|part| self.hoist_binders(forward, part));
        }
        let free: Vec<String> = expr.free_indices().iter().map(|index| index.text.clone()).collect();
        *expr = self.helper(forward, "factor", &free, None, expr.clone()).1;
    }

    /// Writes the cotangent of a statement's result, and gives its name.
    pub(super) fn write_intermediate(&mut self, forward: &Forward) -> String {
        let (tensor, written) = (forward.name(), forward.statement);
        let own: Vec<String> = (0..written.axes.len())
            .map(|axis| written.index_along(axis).map_or(unnamed(axis), |index| index.text.clone()))
            .collect();
        let left = self.left_side(&own);
        // Nothing reads the cotangent where the statement's own mask fails, so it stays as sparse.
        let mask = match &forward.value.kind {
            Kind::Apply(Op::Where, operands) if !self.is_active(&operands[2]) => Some(&operands[0]),
            _ => None,
        };
        let mask = mask.filter(|mask| mask.free_indices().iter().all(|index| own.contains(&index.text)));
        let mask = mask.map(|mask| {
            let term = Term { axes: own.clone(), masks: Vec::new(), value: mask.clone() };
            term.placed(&left, &self.tensor_names, None)
        });
        let binders = (left.iter().zip(&own)).map(|(index, own)| Binder {
            index: name(index),
            extent: forward.is_declared(own).then(|| size(tensor, own)),
        });
        let cotangent = self.fresh_tensor(&format!("d{tensor}"));
        self.write(tensor, &cotangent, binders.collect(), mask);
        cotangent
    }

    pub(super) fn write_gradient(
        &mut self,
        input: &str,
        rank: usize,
        gradient: &str,
        pattern: Option<(&str, View)>,
    ) {
        let first = self.terms.get(input).map(|terms| terms[0].axes.clone());
        let left = self.left_side(&first.unwrap_or_else(|| (0..rank).map(unnamed).collect()));
        let mask =
            pattern.map(|(tensor, kind)| view(tensor, left.iter().map(|text| index(text)).collect(), kind));
        let binders = left.iter().map(|index| Binder { index: name(index), extent: None }).collect();
        self.write(input, gradient, binders, mask);
    }

    /// Distinct names for the indices of a left side, as close to `wanted` as they can be.
    fn left_side(&self, wanted: &[String]) -> Vec<String> {
        let mut left: Vec<String> = Vec::new();
        for (axis, index) in wanted.iter().enumerate() {
            let stem = if *index == unnamed(axis) { ["p", "q", "r"][axis % 3] } else { index };
            let is_taken =
                |name: &str| self.tensor_names.contains(name) || left.iter().any(|other| other == name);
            left.push(fresh_name(stem, is_taken));
        }
        left
    }

    /// Sums the terms of `tensor`, in several statements if one cannot hold all their indices.
    fn write(&mut self, tensor: &str, cotangent: &str, binders: Vec<Binder>, mask: Option<Expr>) {
        let left: Vec<String> = binders.iter().map(|binder| binder.index.text.clone()).collect();
        let outside = mask.as_ref().map(Expr::to_string);
        let reserved = left.len() + mask.as_ref().map_or(0, indices_in);
        let assign = |name: &str, total: Option<Expr>| {
            let value = masked(mask.iter().cloned().collect(), total.unwrap_or(integer(0)));
            statement(name, binders.clone(), Some(tensor), value)
        };
        let (mut total, mut used) = (None, reserved);
        for term in self.terms.remove(tensor).unwrap_or_default() {
            let term = term.placed(&left, &self.tensor_names, outside.as_deref());
            let needed = indices_in(&term);
            if used + needed > limit::INDICES.most && total.is_some() {
                let part = self.fresh_tensor(&format!("{cotangent}_part"));
                self.statements.push(assign(&part, total));
                (total, used) = (Some(read(&part, &left)), reserved);
            }
            used += needed;
            total = Some(match total {
                Some(total) => then(total, Op::Add, term),
                None => term,
            });
        }
        self.statements.push(assign(cotangent, total));
    }
}
