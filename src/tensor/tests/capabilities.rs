//! Each level's loop IR, evaluated directly, must reach exactly the tensor's entries.

use std::collections::BTreeSet;

use super::*;
use crate::ir::{Array, Expr};

/// Evaluates every operand, as a back end may, so any load out of bounds panics.
fn evaluate(expr: &Expr, arrays: &[IndexBuffer]) -> Scalar {
    let index = |expr| evaluate(expr, arrays).to_i64();
    match expr {
        Expr::Const(value) => *value,
        Expr::Var(_) => panic!("a level has no variables"),
        Expr::Load(array, at) => {
            Scalar::from(arrays[array.0 as usize].get(index(at).try_into().unwrap()) as i64)
        }
        Expr::Apply(op, operands) => {
            op.apply(&operands.iter().map(|operand| evaluate(operand, arrays)).collect_vec())
        }
        Expr::Quotient(value, divisor) => index(value).div_euclid(*divisor).into(),
        Expr::Remainder(value, divisor) => index(value).rem_euclid(*divisor).into(),
    }
}

struct Walk<'a> {
    tensor: &'a Tensor<'a>,
    place: Vec<usize>,
    /// The coordinates of each value's position.
    reached: BTreeMap<usize, Vec<usize>>,
    /// Where each level's last range ended.
    ends: Vec<Option<i64>>,
}

impl Walk<'_> {
    fn descend(&mut self, at: usize, parent: i64, parent_end: i64) {
        let (format, extents) = (self.tensor.format(), self.tensor.ty.level_extents());
        let Some(level) = format.levels.get(at) else {
            assert_eq!(parent_end, parent + 1, "a repeat");
            assert!(self.reached.insert(parent as usize, self.place.clone()).is_none(), "a shared cell");
            return;
        };
        let arrays = format.arrays_of(at).map(|array| Array(array as u32)).collect_vec();
        let (extent, outer_extents) = (extents[at], &extents[..at]);
        let site = Site {
            arrays: &arrays,
            extent,
            outer_extents,
            parent: parent.into(),
            parent_end: parent_end.into(),
        };
        let index = |expr: Expr| evaluate(&expr, self.tensor.index_arrays()).to_i64();
        let (start, end) = level.cursors(&site);
        let (start, end) = (index(start), index(end));
        let step = |cursor: i64| {
            (index(level.coordinate(&site, cursor.into())), index(level.position(&site, cursor.into())))
        };
        let steps = (start..end).map(step).collect_vec();

        assert!(start <= end && steps.is_sorted_by(|a, b| a.0 < b.0 || (!level.unique && a.0 == b.0)));
        assert!(steps.iter().all(|step| (0..extent as i64).contains(&step.0)));
        if level.properties().contiguous {
            assert!(steps.iter().map(|step| step.1).eq(start..end));
            assert!(self.ends[at].replace(end).is_none_or(|previous| previous == start));
        }
        assert_eq!(level.locate(&site, 0.into()).is_some(), level.properties().full);
        if level.properties().full {
            let located = (0..extent as i64).map(|at| (at, index(level.locate(&site, at.into()).unwrap())));
            assert_eq!(located.collect_vec(), steps);
        }
        for run in steps.chunk_by(|a, b| a.0 == b.0) {
            self.place[level.axis] = run[0].0 as usize;
            self.descend(at + 1, run[0].1, run[0].1 + run.len() as i64);
        }
    }
}

/// The cells that generated code would find, after checking the levels' promises on the way.
pub(super) fn walk(tensor: &Tensor) -> BTreeMap<Vec<usize>, Scalar> {
    let rank = tensor.rank();
    let mut walk = Walk { tensor, place: vec![0; rank], reached: BTreeMap::new(), ends: vec![None; rank] };
    walk.descend(0, 0, 1);
    let (format, cells) = (tensor.format(), (0..tensor.stored()).collect::<BTreeSet<_>>());
    assert!(walk.reached.keys().all(|cell| cells.contains(cell)));
    for &cell in cells.iter().filter(|cell| !walk.reached.contains_key(cell)) {
        assert!(format.is_padded() && (format.uniform || tensor.values().get(cell).same_as(tensor.fill())));
    }
    let value = |cell| tensor.values().get(if format.uniform { 0 } else { cell });
    walk.reached.into_iter().map(|(cell, place)| (place, value(cell))).collect()
}

#[test]
fn cursors_reach_exactly_the_entries() {
    for_samples(1, |_, model, tensor| {
        let mut found = walk(tensor);
        if tensor.format().shows_padding() {
            found.retain(|_, value| *value != model.fill);
        }
        assert_eq!(found, model.entries, "{tensor:?}");
    });
}
