//! The caller's arrays that `Plan.into` writes.

use std::ops::Range;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use smallvec::SmallVec;
use sparsegg::{Outputs, PlanError, Program, Tensor, TensorMut};

use crate::array::{self, Array};
use crate::error::{OrRaise, refuse};
use crate::input::Named;
use crate::remembered::helper;
use crate::{output, threads};

/// The arrays that a plan writes as it runs.
pub type Direct<'a> = SmallVec<(&'a str, TensorMut<'a>), 4>;

/// The arrays that get a copy once the plan is done, because they have gaps or overlap an input.
#[derive(Default)]
pub struct Deferred<'a, 'py>(Vec<(&'a str, &'a Array<'py>)>);

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn uses(tensor: &Tensor, span: &Range<usize>) -> bool {
    let overlaps =
        |bytes: &[u8]| overlap(&(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()), span);
    overlaps(tensor.values().as_bytes())
        || tensor.index_arrays().iter().any(|array| overlaps(array.as_bytes()))
}

#[cold]
fn unusable<T>(name: &str, cause: &str) -> PyResult<T> {
    refuse(format!("the array given for `{name}` {cause}"))
}

/// Sorts the arrays into those that a call on these inputs can write directly, and the others.
///
/// The inputs have been checked by now, so this must run none of a subclass's code.
#[inline]
pub fn sort<'a, 'py>(
    arrays: &'a Named<'py>,
    inputs: &[(&str, &Tensor)],
    program: &Program,
    direct: &mut Direct<'a>,
) -> PyResult<Deferred<'a, 'py>> {
    let mut deferred = Deferred::default();
    let mut spans = SmallVec::<Range<usize>, 4>::new();
    for (name, value) in arrays.iter() {
        let name = name.to_str()?;
        let Ok(array) = value.cast::<PyUntypedArray>() else { return unusable(name, "is not a NumPy array") };
        let Some(dtype) = array::element_type(array) else {
            return unusable(name, &format!("holds {}, which no output does", array.dtype()));
        };
        if !array::is_writable(array) {
            return unusable(name, "is read-only");
        }
        let span = array::span(array, dtype);
        for (_, (other, earlier)) in
            spans.iter().zip(arrays.iter()).filter(|(other, _)| overlap(other, &span))
        {
            if helper!(value.py(), "_convert", "shares_memory")?.call1((value, earlier))?.is_truthy()? {
                return unusable(name, &format!("overlaps the one for `{other}`"));
            }
        }
        let is_free = !inputs.iter().any(|(_, input)| uses(input, &span));
        let view = || {
            // SAFETY: the array is writable, `arrays` holds it, and it overlaps no input and no other destination.
            // By the rule in `array`, nothing else uses it during the call.
            unsafe { TensorMut::from_strided(array::start(array), dtype, array.shape(), array.strides()) }
        };
        if let Some(Ok(view)) = is_free.then(view) {
            direct.push((name, view));
        } else if let Err(unknown) = PlanError::find("output", name, program.outputs()) {
            return Err(unknown).or_raise();
        } else if helper!(value.py(), "_convert", "may_overlap_itself")?.call1((value,))?.is_truthy()? {
            return unusable(name, "has elements that share memory");
        } else {
            deferred.0.push((name, array));
        }
        spans.push(span);
    }
    Ok(deferred)
}

impl Deferred<'_, '_> {
    /// Moves each array's output into it.
    pub fn write(self, outputs: &mut Outputs) -> PyResult<()> {
        for &(name, array) in &self.0 {
            let (wanted, given) = (outputs[name].ty(), array::element_type(array));
            if (wanted.shape(), Some(wanted.dtype())) != (array.shape(), given) {
                let given = format!("{}{:?}", given.map_or("", |dtype| dtype.name()), array.shape());
                let wanted = format!("{}{:?}", wanted.dtype(), wanted.shape());
                return Err(PlanError::Destination { name: name.into(), wanted, given }).or_raise();
            }
        }
        for (name, array) in self.0 {
            let (py, tensor) = (array.py(), outputs.take(name).expect("it was just seen"));
            let tensor = if tensor.format().is_dense() {
                tensor
            } else {
                threads::detached(py, || tensor.to_dense())?
            };
            array.set_item(py.Ellipsis(), output::dense(py, tensor)?)?;
        }
        Ok(())
    }
}
