//! The public way to plan and run programs.

mod blueprint;
mod cache;
mod error;
mod fallback;
mod inputs;
mod measure;
mod options;
mod outputs;
mod pattern;
mod range;
mod resident;
mod signs;
mod split;
mod variant;
mod widen;

use std::borrow::Cow;
use std::sync::Arc;

pub use blueprint::Blueprint;
pub(crate) use blueprint::Task;
pub use cache::{cached_plan, evaluate};
pub use error::PlanError;
use inputs::{Inputs, PerInput, in_order};
pub use options::Options;
pub use outputs::Outputs;
pub use pattern::build_pattern_program;
use smallvec::SmallVec;
pub use split::{Chunked, Pass, Piece, Split, SplitError};
use variant::Variant;

use crate::Result;
use crate::backend::{Call, Hazard, Watch};
use crate::cache_lock::CacheLock;
use crate::interrupt::interruptible;
use crate::lang::Program;
use crate::tensor::{Tensor, TensorMut};

/// How many further variants a plan keeps for inputs that differ from the first.
const MOST_VARIANTS: usize = 8;

/// A compiled program, ready to run many times and from many threads.
///
/// Inputs that are not constant may change from call to call in any way. If their types or
/// shapes change, or their sizes drift far, the program is planned again.
///
/// ```
/// use sparsegg::{Options, Plan, Program, Tensor};
///
/// let program = Program::parse("y[i] = A[i,j] * x[j]")?;
/// let a = Tensor::csr([2, 2], &[0, 1, 3], &[1, 0, 1], &[2.0, 3.0, 4.0])?;
/// let x = Tensor::dense(&[2], &[1.0, 10.0])?;
/// let plan = Plan::new(&program, &[("A", &a), ("x", &x)], &Options::new().constant("A"))?;
/// let outputs = plan.run(&[("x", &x)])?;
/// assert_eq!(outputs["y"].values().as_slice::<f64>()?, [20.0, 43.0]);
/// # Ok::<(), sparsegg::Error>(())
/// ```
pub struct Plan {
    program: Program,
    names: Arc<[String]>,
    /// The plan's own copy of each constant input.
    constants: Vec<Option<Tensor<'static>>>,
    first: Arc<Variant>,
    /// The latest used comes last.
    others: CacheLock<Vec<Arc<Variant>>>,
}

impl Plan {
    /// Plans and compiles a program for inputs like these, and does the work that depends only on constants.
    pub fn new(program: &Program, inputs: &[(&str, &Tensor)], options: &Options) -> Result<Plan> {
        Plan::following(Blueprint::for_tensors(program, inputs, options)?, program, inputs)
    }

    /// Like [`Plan::new`], but passes each output's name and type to `check_output` before any step runs.
    #[doc(hidden)]
    pub fn with_output_check(
        program: &Program,
        inputs: &[(&str, &Tensor)],
        options: &Options,
        check_output: impl Fn(&str, &crate::TensorType) -> Result<()>,
    ) -> Result<Plan> {
        let blueprint = Blueprint::for_tensors(program, inputs, options)?;
        blueprint.schedule.outputs.iter().try_for_each(|(name, output)| check_output(name, &output.ty))?;
        Plan::following(blueprint, program, inputs)
    }

    /// `blueprint` must have been made for this program and these inputs.
    fn following(blueprint: Blueprint, program: &Program, inputs: &[(&str, &Tensor)]) -> Result<Plan> {
        let (inputs, options) = (in_order(program, inputs.iter().copied())?, &blueprint.task.options);
        let keep = |(input, name): (&Option<&Tensor>, &str)| {
            input.filter(|_| options.is_constant(name)).map(|input| input.clone().into_owned()).transpose()
        };
        let constants: Vec<_> = inputs.iter().zip(program.inputs()).map(keep).collect::<Result<_>>()?;
        let first = Variant::new(blueprint, &inputs, &constants)?.into();
        Ok(Plan {
            program: program.clone(),
            names: program.outputs().map(String::from).collect(),
            constants,
            first,
            others: CacheLock::default(),
        })
    }

    /// The best plan, the program as written, and up to `runners_up` other plans, in that order, to time
    /// beside each other. There is a gap for each that is too large, or estimated to take over `slowest` seconds.
    #[doc(hidden)]
    pub fn contenders(
        program: &Program,
        inputs: &[(&str, &Tensor)],
        options: &Options,
        runners_up: usize,
        slowest: f64,
    ) -> Result<Vec<Option<Plan>>> {
        let best = Blueprint::for_tensors(program, inputs, options)?;
        let all = [vec![best.clone(), best.as_written()?], best.runners_up(runners_up)?].concat();
        let compile = |blueprint: Blueprint| {
            let is_quick = blueprint.seconds() + blueprint.setup_seconds() <= slowest;
            let can_run = is_quick && blueprint.task.check_memory(&blueprint.schedule).is_ok();
            can_run.then(|| Plan::following(blueprint, program, inputs)).transpose()
        };
        all.into_iter().map(compile).collect()
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The options that it was made with.
    pub fn options(&self) -> &Options {
        &self.first.blueprint.task.options
    }

    /// Its copy of each constant input.
    pub fn constants(&self) -> impl Iterator<Item = (&str, &Tensor<'static>)> {
        self.program
            .inputs()
            .zip(&self.constants)
            .filter_map(|(name, constant)| Some((name, constant.as_ref()?)))
    }

    /// The steps chosen for the inputs that it was made with.
    pub fn blueprint(&self) -> &Blueprint {
        &self.first.blueprint
    }

    /// The steps that a call on these inputs takes.
    pub(crate) fn blueprint_for(&self, inputs: &[(&str, &Tensor)]) -> Result<Blueprint> {
        Ok(self.variant_for(&self.varying(inputs)?)?.blueprint.clone())
    }

    /// How many times it has had to plan again, among the plans that it still keeps.
    pub fn replans(&self) -> usize {
        self.others.lock().len()
    }

    /// The fallbacks that calls like the first have needed so far, each with the hazard that it avoids.
    #[doc(hidden)]
    pub fn fallbacks(&self) -> Vec<(Hazard, &Blueprint)> {
        self.first.guarded.compiled_fallbacks()
    }

    /// Runs the program on every input that is not constant.
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        self.run_into(inputs, &mut [])
    }

    /// The same, with some outputs written into the caller's arrays. The others are returned.
    pub fn run_into(&self, inputs: &[(&str, &Tensor)], arrays: &mut [(&str, TensorMut)]) -> Result<Outputs> {
        self.call(inputs, arrays, &mut Watch::default())
    }

    /// The same, open to interruption or measurement.
    pub fn run_watched(
        &self,
        inputs: &[(&str, &Tensor)],
        arrays: &mut [(&str, TensorMut)],
        watch: &mut Watch,
    ) -> Result<Outputs> {
        match watch.interrupted {
            Some(should_stop) => interruptible(should_stop, || self.call(inputs, arrays, watch)),
            None => self.call(inputs, arrays, watch),
        }
    }

    fn call(
        &self,
        inputs: &[(&str, &Tensor)],
        arrays: &mut [(&str, TensorMut)],
        watch: &mut Watch,
    ) -> Result<Outputs> {
        let inputs = self.varying(inputs)?;
        let variant = self.variant_for(&inputs)?;
        let planned = &variant.blueprint.schedule.outputs;
        let mut destinations: SmallVec<Option<*mut u8>, 4> =
            std::iter::repeat_n(None, planned.len()).collect();
        let mut copies: SmallVec<(usize, usize), 4> = SmallVec::new();
        for number in 0..arrays.len() {
            let ((name, array), earlier) = arrays[..=number].split_last_mut().expect("it is not empty");
            let output = PlanError::find("output", name, self.program.outputs())?;
            let ty = &planned[output].1.ty;
            if earlier.iter().any(|(other, _)| other == name) {
                return Err(PlanError::Repeated(name.to_string()).into());
            } else if (ty.shape(), ty.dtype()) != (array.ty().shape(), array.ty().dtype()) {
                let [wanted, given] = [ty, array.ty()].map(|ty| format!("{}{:?}", ty.dtype(), ty.shape()));
                return Err(PlanError::Destination { name: name.to_string(), wanted, given }.into());
            } else if ty.format() == array.ty().format() {
                destinations[output] = Some(array.as_mut_ptr());
            } else {
                copies.push((output, number));
            }
        }
        let mut tensors = SmallVec::new();
        let call = Call { inputs: &inputs, destinations: &destinations, watch, outputs: &mut tensors };
        // SAFETY: the variant suits the inputs, and each destination is an exclusive borrow of its output's type.
        unsafe { variant.run(call, &self.constants) }?;
        for (output, number) in copies {
            arrays[number]
                .1
                .assign(&tensors[output].take().expect("an output with no destination is returned"))?;
        }
        Ok(Outputs { names: self.names.clone(), tensors })
    }

    /// A call's inputs in the program's order, with a gap for each constant.
    fn varying<'a, T>(&self, inputs: &[(&str, &'a T)]) -> Result<PerInput<&'a T>> {
        let ordered = in_order(&self.program, inputs.iter().copied())?;
        let name = |position| self.program.inputs().nth(position).expect("it is an input's").into();
        let is_constant = |position: usize| self.constants[position].is_some();
        match (0..ordered.len()).find(|&position| ordered[position].is_some() == is_constant(position)) {
            Some(position) if is_constant(position) => Err(PlanError::Constant(name(position)).into()),
            Some(position) => Err(PlanError::Missing(name(position)).into()),
            None => Ok(ordered),
        }
    }

    /// The latest used comes first.
    fn known_variants(&self) -> SmallVec<Arc<Variant>, MOST_VARIANTS> {
        self.others.lock().iter().rev().cloned().collect()
    }

    /// The first variant is only borrowed, so that calls from many threads share no counter.
    #[inline]
    fn variant_for(&self, inputs: &[Option<&Tensor>]) -> Result<Cow<'_, Arc<Variant>>> {
        if self.first.suits(inputs) {
            return Ok(Cow::Borrowed(&self.first));
        }
        self.other_variant_for(inputs).map(Cow::Owned)
    }

    fn other_variant_for(&self, inputs: &[Option<&Tensor>]) -> Result<Arc<Variant>> {
        let variant = match self.known_variants().into_iter().find(|variant| variant.suits(inputs)) {
            Some(variant) => variant,
            None => {
                let all: Inputs = inputs
                    .iter()
                    .zip(&self.constants)
                    .map(|(input, constant)| input.or(constant.as_ref()))
                    .collect();
                Arc::new(Variant::new(
                    measure::best(&self.program, &all, self.options())?,
                    &all,
                    &self.constants,
                )?)
            }
        };
        let mut others = self.others.lock();
        others.retain(|other| !Arc::ptr_eq(other, &variant));
        if others.len() == MOST_VARIANTS {
            others.remove(0);
        }
        others.push(variant.clone());
        Ok(variant)
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.blueprint().fmt(f)
    }
}
