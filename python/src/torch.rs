//! The program transformations that `sparsegg.torch` needs.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use sparsegg::{DType, Options};

use crate::error::{OrRaise, refuse};
use crate::input::Named;
use crate::program::PyProgram;
use crate::threads;

/// Inserts the casts of PyTorch's promotion. `input_types` has each input's type name and whether it is a number.
#[pyfunction]
#[pyo3(signature = (program, input_types, default_float, /))]
pub fn promote_like_torch(
    py: Python,
    program: &PyProgram,
    input_types: HashMap<String, (String, bool)>,
    default_float: &str,
) -> PyResult<PyProgram> {
    let Some(default_float) = DType::named(default_float) else {
        return refuse(format!("`{default_float}` is not an element type"));
    };
    let input_type = |name: &str| {
        let (dtype, is_weak) = input_types.get(name)?;
        Some((DType::named(dtype)?, *is_weak))
    };
    threads::detached(py, || program.program.with_torch_promotion(&input_type, default_float))
        .map(PyProgram::from)
}

/// The same statements with other outputs.
#[pyfunction]
#[pyo3(signature = (program, outputs, /))]
pub fn select_outputs(py: Python, program: &PyProgram, outputs: Vec<String>) -> PyResult<PyProgram> {
    threads::detached(py, || program.program.with_outputs(outputs.iter().map(String::as_str)))
        .map(PyProgram::from)
}

/// The text of the program that computes the structural pattern of `output`.
#[pyfunction]
#[pyo3(signature = (program, inputs, output, /))]
pub fn build_pattern_program(program: &PyProgram, inputs: &Bound<PyDict>, output: &str) -> PyResult<String> {
    Named::of(Some(inputs))?.lend(&Options::new(), |inputs| {
        sparsegg::build_pattern_program(&program.program, inputs, output).or_raise()
    })
}

/// The inputs whose elements the program reads, and not only their sizes.
#[pyfunction]
#[pyo3(signature = (program, /))]
pub fn list_read_inputs(program: &PyProgram) -> Vec<String> {
    program.program.inputs_read().map(str::to_owned).collect()
}
