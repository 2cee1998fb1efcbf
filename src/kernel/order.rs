//! Loop orders worth pricing.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Kernel, Kind, Label, Labels, Operand, Subscript};

pub type Order = SmallVec<Label, 8>;

/// Up to this many loops, every order is tried.
const EXHAUSTIVE_LOOPS: usize = 3;
/// Beyond it, this many labels each get to start a greedy order.
const GREEDY_STARTS: usize = 5;

/// Whether the loops meet the levels of this read from the outermost inwards.
pub fn is_concordant(kernel: &Kernel, read: usize, operand: &Operand, order: &[Label]) -> bool {
    let depth = |label: Label| order.iter().position(|&other| other == label).unwrap_or(order.len());
    let depths = operand
        .path(kernel, read)
        .into_iter()
        .filter_map(|subscript| subscript.labels().iter().map(depth).max());
    depths.is_sorted()
}

/// The best label of `choices` to loop over next, once `bound` are.
pub fn next_label(kernel: &Kernel, operands: &[Operand], bound: Labels, choices: Labels) -> Option<Label> {
    if choices.len() <= 1 {
        return choices.iter().next();
    }
    // For each label: the sparse and the dense reads that it would enter out of turn, and whether
    // a sparse level or an equation restricts it.
    let mut out_of_turn: SmallVec<[usize; 2], 8> =
        std::iter::repeat_n([0; 2], kernel.extents.len()).collect();
    let mut restricted = Labels::NONE;
    for (read, operand) in operands.iter().enumerate() {
        let mut first = true;
        for (level, subscript) in operand.path(kernel, read).into_iter().enumerate() {
            let open = subscript.labels() - bound;
            if !first {
                open.iter().for_each(|label| out_of_turn[label][usize::from(!operand.is_sparse())] += 1);
            } else if matches!(subscript, Subscript::Label(_)) && !operand.is_full(level) {
                restricted |= open;
            }
            first &= open.is_empty();
        }
    }
    for node in &kernel.nodes {
        if matches!(&node.kind, Kind::Constraint(constraint) if constraint.equality)
            && (node.labels - bound).len() == 1
        {
            restricted |= node.labels;
        }
    }
    let sparse = operands
        .iter()
        .positions(Operand::is_sparse)
        .fold(Labels::NONE, |all, read| all | kernel.labels_read(read));
    choices.iter().min_by_key(|&label| {
        let [sparse_misses, dense_misses] = out_of_turn[label];
        (
            sparse_misses,
            !restricted.contains(label),
            !sparse.contains(label),
            dense_misses,
            kernel.extents[label],
        )
    })
}

/// Extends `start` to an order of all the outer labels.
pub fn complete(kernel: &Kernel, operands: &[Operand], start: &[Label]) -> Order {
    let mut order = Order::from(start);
    let mut bound: Labels = start.iter().copied().collect();
    while let Some(label) = next_label(kernel, operands, bound, kernel.outer_labels() - bound) {
        order.push(label);
        bound |= Labels::of(label);
    }
    order
}

/// The orders to try, the likeliest first.
pub fn candidates(kernel: &Kernel, operands: &[Operand]) -> Vec<Order> {
    let labels = kernel.outer_labels();
    let greedy = complete(kernel, operands, &[]);
    let mut orders = vec![greedy.clone()];
    if labels.len() <= EXHAUSTIVE_LOOPS {
        orders.extend(labels.iter().permutations(labels.len()).map(Order::from_vec));
    } else {
        let results: Order = (0..kernel.rank).collect();
        let starts = results.iter().chain(&greedy).unique().take(GREEDY_STARTS);
        orders.extend(starts.map(|&start| complete(kernel, operands, &[start])));
        orders.push(complete(kernel, operands, &results));
        // A dense axis of the result is best innermost, where it vectorizes.
        let last =
            |&label: &Label| greedy.iter().copied().filter(|&other| other != label).chain([label]).collect();
        orders.extend(results.last().map(last));
    }
    orders.into_iter().unique().collect()
}
