//! Compiling and calling plans.
//!
//! The calls take `(*args, **kwargs)`, the one signature for which PyO3 does not copy the keywords.

use std::sync::{LazyLock, OnceLock};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple};
use sparsegg::{Options, Outputs, Plan, PlanError, Tensor, TensorMut, cached_plan};

use crate::destination::{self, Direct};
use crate::error::{Error, OrRaise, refuse};
use crate::export::Shared;
use crate::input::Named;
use crate::options::PyOptions;
use crate::program::{self, PyProgram};
use crate::remembered::helper;
use crate::tensor::PyTensor;
use crate::{device, output, threads};

/// A call estimated at fewer seconds than this keeps the GIL, which can take far longer to get back.
const BRIEF: f64 = 10e-6;

struct Compiled {
    plan: Plan,
    /// The [`bulk`] of inputs up to which a call is brief, if any is.
    brief: Option<usize>,
}

/// A number that grows with the work that some inputs can cause.
fn bulk<'a>(inputs: impl Iterator<Item = &'a (&'a str, &'a Tensor<'a>)>) -> usize {
    let counts = inputs.flat_map(|(_, tensor)| tensor.shape().iter().copied().chain([tensor.stored()]));
    counts.fold(0, usize::saturating_add)
}

/// A compiled program. Call it with each input that is not constant, by keyword.
#[pyclass(frozen, name = "Plan", module = "sparsegg")]
pub struct PyPlan {
    program: Py<PyProgram>,
    options: Py<PyOptions>,
    names: Vec<Py<PyString>>,
    constants: Vec<(String, Tensor<'static>)>,
    /// A plan that was unpickled has only its constants, and is compiled in its first call.
    compiled: OnceLock<Compiled>,
}

impl PyPlan {
    fn compiled(&self, py: Python, varying: &[(&str, &Tensor)]) -> PyResult<&Compiled> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let constants = self.constants.iter().map(|(name, tensor)| (name.as_str(), tensor));
        if let Some((name, _)) =
            constants.clone().find(|(name, _)| varying.iter().any(|(given, _)| given == name))
        {
            return Err(PlanError::Constant(name.into())).or_raise();
        }
        let inputs: Vec<_> = constants.chain(varying.iter().copied()).collect();
        let (program, options) = (&self.program.get().program, &self.options.get().options);
        let plan = threads::detached(py, || Plan::new(program, &inputs, options))?;
        let varying =
            inputs.iter().filter(|(name, _)| plan.constants().all(|(constant, _)| constant != *name));
        let brief = (plan.blueprint().seconds() < BRIEF).then(|| bulk(varying).saturating_mul(2));
        Ok(self.compiled.get_or_init(|| Compiled { plan, brief }))
    }

    #[inline]
    fn run(
        &self,
        py: Python,
        inputs: &[(&str, &Tensor)],
        arrays: &mut [(&str, TensorMut)],
    ) -> PyResult<Outputs> {
        let Compiled { plan, brief } = self.compiled(py, inputs)?;
        if brief.is_some_and(|most| bulk(inputs.iter()) <= most) {
            plan.run_into(inputs, arrays).or_raise()
        } else {
            threads::detached(py, || plan.run_into(inputs, arrays))
        }
    }

    /// One output as it is, or several as a dict. Those that are not in `outputs` went into `arrays`.
    #[inline]
    fn results<'py>(
        &self,
        py: Python<'py>,
        outputs: &mut Outputs,
        arrays: Option<&Named<'py>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let names = self.program.get().program.outputs().zip(self.names.iter().map(|name| name.bind(py)));
        results(py, names, |name| match (outputs.take(name), arrays) {
            (Some(tensor), None) => output::result(py, tensor, Shared::Copy),
            (Some(tensor), Some(_)) => output::result(py, tensor, Shared::ReadOnly),
            (None, _) => {
                let given = arrays.and_then(|arrays| arrays.iter().find(|(own, _)| own == name));
                Ok(given.expect("an output is returned or written").1.clone())
            }
        })
    }
}

#[inline]
pub fn results<'n, 'py>(
    py: Python<'py>,
    mut names: impl ExactSizeIterator<Item = (&'n str, impl IntoPyObject<'py>)>,
    mut result: impl FnMut(&str) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    if names.len() == 1 {
        return result(names.next().expect("there is one").0);
    }
    let dict = PyDict::new(py);
    for (name, key) in names {
        dict.set_item(key, result(name)?)?;
    }
    Ok(dict.into_any())
}

#[cold]
fn misuse<T>(usage: &str) -> PyResult<T> {
    Err(PyTypeError::new_err(format!("inputs go by keyword, as in `{usage}`")))
}

#[pymethods]
impl PyPlan {
    /// Use `sparsegg.compile`. A `lazy` plan takes only its constants here, and is compiled in its first call.
    #[new]
    #[pyo3(signature = (program, inputs, options, lazy = false, /))]
    fn new(
        program: &Bound<PyAny>,
        inputs: &Bound<PyDict>,
        options: Py<PyOptions>,
        lazy: bool,
    ) -> PyResult<PyPlan> {
        let (py, program) = (program.py(), PyProgram::new(program)?);
        // They are not interned, since early releases of Python 3.12 would never free them.
        let names = program.program.outputs().map(|name| PyString::new(py, name).unbind()).collect();
        let mut plan = PyPlan {
            program: Py::new(py, program)?,
            options,
            names,
            constants: Vec::new(),
            compiled: OnceLock::new(),
        };
        let own = |(name, tensor): (&str, &Tensor)| Ok((name.to_owned(), tensor.clone().into_owned()?));
        plan.constants = Named::of(Some(inputs))?.lend(&plan.options.get().options, |inputs| {
            if lazy {
                threads::detached(py, || inputs.iter().copied().map(own).collect())
            } else {
                plan.compiled(py, inputs)?
                    .plan
                    .constants()
                    .map(own)
                    .collect::<sparsegg::Result<_>>()
                    .or_raise()
            }
        })?;
        Ok(plan)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if !args.is_empty() {
            return misuse("plan(x=x)");
        }
        let (py, named, options) = (args.py(), Named::of(kwargs)?, self.options.get());
        if device::keeps_results(options, &named) {
            if self.compiled.get().is_none() {
                named.lend(&options.options, |inputs| self.compiled(py, inputs).map(drop))?;
            }
            return device::call(py, &self.compiled(py, &[])?.plan, &named);
        }
        named.lend(&options.options, |inputs| self.results(py, &mut self.run(py, inputs, &mut [])?, None))
    }

    /// Calls the plan, and writes each output that `arrays` names into that NumPy array.
    ///
    /// It returns what a call does, with those arrays in place. A sparse result that has the
    /// pattern of a constant or a `Tensor` shares its index arrays, read-only.
    #[pyo3(name = "into", signature = (*args, **kwargs), text_signature = "($self, arrays, /, **inputs)")]
    fn call_into<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = args.py();
        let arrays =
            args.get_item(0).ok().filter(|_| args.len() == 1).and_then(|arrays| arrays.cast_into().ok());
        let Some(arrays) = arrays else { return misuse("plan.into({\"y\": y}, x=x)") };
        let arrays = Named::of(Some(&arrays))?;
        Named::of(kwargs)?.lend(&self.options.get().options, |inputs| {
            let mut direct = Direct::new();
            let deferred = destination::sort(&arrays, inputs, &self.program.get().program, &mut direct)?;
            let mut outputs = self.run(py, inputs, &mut direct)?;
            deferred.write(&mut outputs)?;
            self.results(py, &mut outputs, Some(&arrays))
        })
    }

    /// The program that it runs.
    #[getter]
    fn program(&self) -> &Py<PyProgram> {
        &self.program
    }

    /// The options that it was made with.
    #[getter]
    fn options(&self) -> &Py<PyOptions> {
        &self.options
    }

    /// The names that a call must pass.
    #[getter]
    fn inputs(&self) -> Vec<&str> {
        let is_varying = |name: &&str| self.constants.iter().all(|(constant, _)| constant != name);
        self.program.get().program.inputs().filter(is_varying).collect()
    }

    /// The names of its results, in order.
    #[getter]
    fn outputs(&self) -> Vec<&str> {
        self.program.get().program.outputs().collect()
    }

    /// The steps that the optimizer chose, as text.
    fn explain(&self) -> String {
        let waiting = || format!("{}\n(compiled in its first call)", self.program.get().program);
        self.compiled.get().map_or_else(waiting, |compiled| compiled.plan.to_string())
    }

    /// The same steps as a table, for notebooks.
    fn _repr_html_(&self) -> Option<String> {
        Some(self.compiled.get()?.plan.blueprint().to_html())
    }

    /// The same steps as plain data, as `sparsegg explain --json` prints them.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let Some(compiled) = self.compiled.get() else {
            return refuse("an unpickled plan has no steps until its first call");
        };
        let text = serde_json::to_string(&compiled.plan.blueprint().summary()).expect("it is plain data");
        py.import("json")?.call_method1("loads", (text,))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let mut constants = Vec::new();
        for (name, tensor) in &self.constants {
            // Only one of Python's own numbers stays weak.
            constants.push((
                name,
                match tensor.is_weak() {
                    true => output::result(py, tensor.clone(), Shared::Copy)?.call_method0("item")?,
                    false => Bound::new(py, PyTensor(tensor.clone()))?.into_any(),
                },
            ));
        }
        (&self.program, constants.into_py_dict(py)?, &self.options, true).into_pyobject(py)
    }

    fn __str__(&self) -> String {
        self.explain()
    }

    fn __repr__(&self) -> String {
        format!("<sparsegg.Plan from ({}) to ({})>", self.inputs().join(", "), self.outputs().join(", "))
    }
}

/// Runs a program on inputs given by keyword. Its plan is kept for later calls with the same text.
///
/// One output is returned as it is, and several as a dict. If any input is a Dask array, so is each output.
#[pyfunction]
#[pyo3(signature = (*args, **kwargs), text_signature = "(program, options=None, /, **inputs)")]
pub fn evaluate<'py>(
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    static DEFAULTS: LazyLock<Options> = LazyLock::new(Options::new);
    const USAGE: &str = "evaluate(program, x=x)` or `evaluate(program, Options(threads=1), x=x)";
    let py = args.py();
    let (program, given) = match args.len() {
        1 => (args.get_item(0)?, None),
        2 => args.extract::<(_, Option<Bound<PyOptions>>)>().or_else(|_| misuse(USAGE))?,
        _ => return misuse(USAGE),
    };
    let (text, options) =
        (program::text(&program)?, given.as_ref().map_or(&*DEFAULTS, |given| &given.get().options));
    let named = Named::of(kwargs)?;
    if given.as_ref().is_some_and(|given| device::keeps_results(given.get(), &named)) {
        // A plan that is kept is found without inputs, so only the first call copies them to the host.
        let plan = cached_plan(text, &[], options).or_else(|_| {
            named.lend(options, |inputs| threads::detached(py, || cached_plan(text, inputs, options)))
        })?;
        return device::call(py, &plan, &named);
    }
    let ran = named.lend(options, |inputs| {
        Ok(threads::detached(py, || {
            let plan = cached_plan(text, inputs, options)?;
            Ok((plan.run(inputs)?, plan))
        }))
    });
    let (mut outputs, plan) = match ran {
        Ok(ran) => ran?,
        // Looking for Dask arrays only once an input is refused keeps that off the usual path.
        Err(error)
            if error.is_instance_of::<Error>(py)
                && helper!(py, "_convert", "has_dask")?.call1((kwargs,))?.is_truthy()? =>
        {
            return helper!(py, "_dask", "evaluate")?.call1((program, given, kwargs));
        }
        Err(error) => return Err(error),
    };
    let names = plan.program().outputs().map(|name| (name, name));
    results(py, names, |name| {
        output::result(py, outputs.take(name).expect("each output is returned"), Shared::Copy)
    })
}
