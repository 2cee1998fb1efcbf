//! Nests in which each loop over a row's entries runs over many rows' entries at once.
//!
//! A loop over one short row fills no vector and mispredicts its end. In a *flat* nest, what an entry needs
//! of its row is first copied beside each entry, one long loop then computes all the entries, and what it
//! yields is folded row by row afterwards. Copying and folding are primitives that do not branch on short rows.

use itertools::Itertools;

use super::{
    Entry, Kernel, Kind, Label, Lattice, Loop, Nest, NodeId, Request, Role, Subscript, Target, Writing,
};
use crate::element::{DType, Reduction};

impl Request<'_> {
    /// The same nest made flat, if it can be.
    pub(super) fn flattened(&self, nest: &Nest) -> Option<Nest> {
        let rows = nest.entry.next.as_deref().filter(|_| self.workspaces && nest.is_divisible())?;
        let only_locates = rows.scope.descents.iter().all(|descent| descent.entry == Entry::Locate);
        if !(rows.lattice.is_full()
            && rows.bounds.is_empty()
            && only_locates
            && rows.scope.spreads.is_empty())
        {
            return None;
        }
        // The last loop may stay as it is, and run once the others have.
        let folds = rows.scope.values.iter().filter_map(|value| value.loops.as_deref());
        let last = rows.scope.next.as_deref().filter(|last| self.matrix_of(nest, rows, last).is_some());
        let loops = folds.chain(last).collect_vec();
        let patterns = loops.iter().map(|of| Some(self.operands[self.matrix_of(nest, rows, of)?].pattern));
        patterns.into_iter().all_equal_value().ok()??;
        Some(Nest { flat: loops.iter().map(|of| of.label).collect(), ..nest.clone() })
    }

    /// The walker whose row a loop runs through, if it could as well run through all rows.
    fn matrix_of(&self, nest: &Nest, rows: &Loop, of: &Loop) -> Option<usize> {
        let (kernel, scope, &Lattice::Stored(walker)) = (self.kernel, &of.scope, &of.lattice) else {
            return None;
        };
        let path = |walker: usize| self.operands[walker].path(kernel, walker);
        let [row, column] = [rows.label, of.label].map(Subscript::Label);
        let matrix = &self.operands[walker];
        let is_matrix = matrix.ty.format.has_rows()
            && matrix.is_unique(matrix.depth() - 1)
            && path(walker)[..] == [&row, &column];
        let only_gathers = scope.descents.iter().all(|descent| {
            descent.walker == walker
                || descent.entry == Entry::Locate && path(descent.walker)[..] == [&column]
        });
        let has_primitive = |node: NodeId| matches!(kernel.nodes[node].dtype, DType::F32 | DType::F64);
        let is_constraint = |node: NodeId| matches!(kernel.nodes[node].kind, Kind::Constraint(_));
        let delivers = match of.role {
            Role::Write => {
                matches!(nest.target, Target::Pattern(_))
                    || nest.writing == Writing::Fold && rows.label >= kernel.rank
            }
            Role::Fold { .. } if rows.is_total_of(of) => true,
            Role::Fold { fold, .. } => fold.reduction != Reduction::Prod && has_primitive(of.body),
        };
        let is_plain = scope.loops().next().is_none()
            && of.bounds.is_empty()
            && !scope.values.iter().any(|value| is_constraint(value.node));
        (is_matrix
            && only_gathers
            && is_plain
            && delivers
            && of.needs_of(rows.label, kernel).into_iter().all(has_primitive))
        .then_some(walker)
    }
}

impl Loop {
    /// The values that it takes from an outer loop over `label`.
    pub fn needs_of(&self, label: Label, kernel: &Kernel) -> Vec<NodeId> {
        let used = self.scope.values.iter().flat_map(|value| kernel.nodes[value.node].kind.children());
        let is_outer = |&node: &NodeId| {
            kernel.nodes[node].labels.contains(label) && !kernel.nodes[node].labels.contains(self.label)
        };
        used.copied().chain([self.body]).filter(is_outer).unique().collect()
    }

    /// Whether it only folds what an inner loop has folded, which could therefore add to the total itself.
    pub fn is_total_of(&self, inner: &Loop) -> bool {
        let counts_all = |of: &Loop| matches!(of.role, Role::Fold { skipped: None, .. });
        counts_all(self)
            && counts_all(inner)
            && self.scope.next.as_ref().is_some_and(|next| next.label == inner.label)
    }
}
