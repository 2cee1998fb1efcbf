use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyString};
use sparsegg::{GradientRequest, Program};

use crate::error::{about, refuse};
use crate::options::names;
use crate::remembered::helper;
use crate::threads;

/// A parsed program, which goes wherever a program's text does. It prints with every sum written out.
#[pyclass(frozen, name = "Program", module = "sparsegg")]
pub struct PyProgram {
    pub program: Program,
    pub text: String,
}

impl From<Program> for PyProgram {
    fn from(program: Program) -> PyProgram {
        PyProgram { text: program.to_string(), program }
    }
}

/// The text of a string or a `Program`.
pub fn text<'a>(program: &'a Bound<PyAny>) -> PyResult<&'a str> {
    if let Ok(text) = program.cast::<PyString>() {
        text.to_str().map_err(|error| about(program.py(), "program", error))
    } else if let Ok(parsed) = program.cast_exact::<PyProgram>() {
        Ok(&parsed.get().text)
    } else {
        refuse(format!("a program is a string or a sparsegg.Program, not {}", program.get_type().name()?))
    }
}

#[pymethods]
impl PyProgram {
    #[new]
    #[pyo3(signature = (program, /))]
    pub fn new(program: &Bound<PyAny>) -> PyResult<PyProgram> {
        let text = text(program)?;
        Ok(PyProgram {
            program: threads::detached(program.py(), || Program::parse(text))?,
            text: text.into(),
        })
    }

    /// The names that it reads but never assigns, in order of first use.
    #[getter]
    pub fn inputs(&self) -> Vec<&str> {
        self.program.inputs().collect()
    }

    /// The names of its results, in order.
    #[getter]
    fn outputs(&self) -> Vec<&str> {
        self.program.outputs().collect()
    }

    /// Differentiates the sum of each output times its seed by some inputs.
    ///
    /// The gradient for an input in `sparse` is zero outside its pattern. With `pattern_inputs`, a new
    /// input gives that pattern, so that stored zeros get gradients too. A single scalar output has
    /// the seed 1 unless `always_seed` is set. `gradients_only` leaves out the program's own outputs.
    #[pyo3(signature = (by, *, sparse = None, pattern_inputs = false, always_seed = false, gradients_only = false))]
    fn gradient<'py>(
        &self,
        by: &Bound<'py, PyAny>,
        sparse: Option<&Bound<PyAny>>,
        pattern_inputs: bool,
        always_seed: bool,
        gradients_only: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, sparse) = (by.py(), sparse.map_or(Ok(Vec::new()), names)?);
        let request = GradientRequest { by: names(by)?, sparse, pattern_inputs, always_seed, gradients_only };
        let found = threads::detached(py, || self.program.gradient(&request))?;
        let program = PyProgram::from(found.program);
        let [gradients, seeds, patterns] =
            [found.gradients, found.seeds, found.patterns].map(|pairs| pairs.into_py_dict(py));
        helper!(py, "_gradient", "Gradient")?.call1((program, gradients?, seeds?, patterns?))
    }

    fn __getnewargs__(&self) -> (&str,) {
        (&self.text,)
    }

    fn __str__(&self) -> String {
        self.program.to_string()
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("sparsegg.Program({})", PyString::new(py, &self.text).repr()?))
    }
}
