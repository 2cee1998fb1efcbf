//! Matching what a caller names to a program's inputs.

use smallvec::SmallVec;

use super::PlanError;
use crate::Result;
use crate::lang::checked::Checked;
use crate::lang::{Program, Signature};
use crate::tensor::{Tensor, TensorType};

/// Something for each of the program's inputs, in order, with a gap where none was given.
pub type PerInput<T> = SmallVec<Option<T>, 8>;
pub type Inputs<'a> = PerInput<&'a Tensor<'a>>;

#[inline]
pub fn in_order<'n, T: Copy>(
    program: &Program,
    named: impl IntoIterator<Item = (&'n str, T)>,
) -> Result<PerInput<T>> {
    let mut ordered: PerInput<_> = std::iter::repeat_n(None, program.inputs().len()).collect();
    for (name, item) in named {
        if ordered[PlanError::find("input", name, program.inputs())?].replace(item).is_some() {
            return Err(PlanError::Repeated(name.into()).into());
        }
    }
    Ok(ordered)
}

/// Checks a program against its inputs' types, and whether each is a bare number.
pub fn check<'t>(
    program: &Program,
    input: impl Fn(usize) -> Option<(&'t TensorType, bool)>,
) -> Result<Checked> {
    program.check(&|name| {
        let (ty, weak) = input(program.inputs().position(|own| own == name)?)?;
        Some(Signature { shape: ty.shape().to_vec(), dtype: ty.dtype(), weak, fill: ty.fill() })
    })
}
