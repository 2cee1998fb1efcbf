//! Small jobs on a range of a result's cells.

use std::ops::Range;

use crate::element::{DType, Reduction, Scalar};
use crate::ir::{Array, Cell, Function, Stmt, Var};
use crate::tensor::{Element, with_element};

/// # Safety
/// The cells must be writable, and of the value's type.
pub unsafe fn fill(base: *mut u8, cells: Range<usize>, value: Scalar) {
    with_element!(value.dtype(), T => {
        let start = base.cast::<std::mem::MaybeUninit<T>>().wrapping_add(cells.start);
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(start, cells.len()) }.fill(std::mem::MaybeUninit::new(T::from_scalar(value)));
    });
}

/// A function that folds a range of its second array into its first.
pub fn folding(dtype: DType, reduction: Reduction) -> Function {
    let cell = Var(2);
    let fold =
        Stmt::Store { array: Array(0), at: cell.into(), value: Array(1).at(cell), fold: Some(reduction) };
    Function {
        arrays: ["total", "part"].map(|name| (name.into(), Cell::Value(dtype))).into(),
        variables: ["start", "end", "cell"].map(|name| (name.into(), DType::I64)).into(),
        assembly: None,
        body: vec![Stmt::For {
            var: cell,
            start: Var::START.into(),
            end: Var::END.into(),
            independent: true,
            body: vec![fold],
        }],
    }
}
