//! A plan as plain data.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::backend::{Slot, Step, Transfer, Unit};
use crate::plan::Blueprint;
use crate::tensor::TensorType;

/// What a plan does and should cost. It serializes to the chosen plan's keys in `sparsegg explain --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The library kernels found in the e-graph, whether or not the plan uses them.
    pub recognized: Vec<&'static str>,
    /// In the program's order.
    pub inputs: Vec<InputSummary>,
    /// The results that the program returns.
    pub outputs: Vec<String>,
    /// In the order that they run.
    pub steps: Vec<StepSummary>,
    /// The copies to and from a GPU, whose time `seconds` leaves out.
    pub transfers: Vec<TransferSummary>,
    /// Estimated, for one call.
    pub seconds: f64,
    /// Estimated, for the steps that run once.
    pub setup_seconds: f64,
    /// Estimated, for the plan's own tensors.
    pub peak_bytes: f64,
    /// The number of calls that the plan was chosen for.
    pub calls: u64,
    /// The most of the host's threads that its steps use.
    pub threads: usize,
    /// What running it showed, after [`Plan::analyze`](crate::Plan::analyze).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Timing>,
}

/// An input, as the planner saw it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputSummary {
    /// Its name in the program.
    pub name: String,
    /// The extent of each axis.
    pub shape: Vec<usize>,
    /// Its element type.
    pub dtype: &'static str,
    /// How it is stored.
    pub format: String,
    /// The value of its absent entries, if it is sparse.
    pub fill: Option<String>,
    /// How many it has.
    pub entries: f64,
    /// Whether it was promised not to change.
    pub constant: bool,
}

impl InputSummary {
    pub(super) fn new(name: &str, ty: &TensorType, entries: f64, constant: bool) -> InputSummary {
        InputSummary {
            name: name.into(),
            shape: ty.shape().to_vec(),
            dtype: ty.dtype().name(),
            format: ty.format().to_string(),
            fill: (!ty.format().is_dense()).then(|| ty.fill().to_string()),
            entries,
            constant,
        }
    }
}

/// The fastest of some calls to a plan.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// By the clock.
    pub seconds: f64,
    /// How many calls were timed.
    pub calls: usize,
}

/// What a step did in its fastest call.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct StepTiming {
    /// Added up over its threads.
    pub seconds: f64,
    /// The cells that its result stores.
    pub entries: usize,
}

/// A copy of an input to the GPU, or of an output back. Tensors that the caller keeps there need none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TransferSummary {
    /// The input or output.
    pub tensor: String,
    /// Whether it goes to the GPU.
    pub to_device: bool,
    /// Whether it is copied once, when the plan is prepared.
    pub constant: bool,
    /// Estimated.
    pub bytes: f64,
    /// Estimated.
    pub seconds: f64,
}

/// One step of a plan.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepSummary {
    /// The tensor that it makes. The optimizer's own start with `%`.
    pub result: String,
    /// The step in index notation.
    pub statement: String,
    /// The inputs and results that it reads.
    pub operands: Vec<String>,
    /// A library kernel's name, `convert` or `loops`.
    pub kernel: &'static str,
    /// What runs it.
    pub backend: &'static str,
    /// The indices of generated loops, outermost first.
    pub loop_order: Vec<String>,
    /// The result's extents.
    pub shape: Vec<usize>,
    /// The result's element type.
    pub dtype: &'static str,
    /// The result's format.
    pub format: String,
    /// The tensor whose pattern the result shares, if any.
    pub pattern: Option<String>,
    /// Steps of the same stage run together, a few rows at a time.
    pub stage: usize,
    /// Whether the result is only ever held a few rows at a time.
    pub tiled: bool,
    /// Whether it runs once, when the plan is prepared.
    pub constant: bool,
    /// Whether it adds up an expansion that can cancel, in double precision.
    pub cancels: bool,
    /// The hazards that it is checked for on every call: such as `range` or `cancellation`.
    pub guards: Vec<&'static str>,
    /// Estimated, for the result.
    pub entries: f64,
    /// Estimated, for the whole result.
    pub bytes: f64,
    /// Estimated, for one run.
    pub seconds: f64,
    /// The counts that the estimate rests on, by the cost model's units.
    pub work: BTreeMap<String, f64>,
    /// What running it showed. Steps that run once are not measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<StepTiming>,
    /// Its generated loops, after [`Explanation::with_code`](super::Explanation::with_code).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

impl Blueprint {
    /// The plan as plain data.
    pub fn summary(&self) -> Summary {
        let schedule = &self.schedule;
        let name = |slot: usize| schedule.slots[slot].name.clone();
        let summarize = |stage: usize, step: &Step| {
            let (slot, about) = (&schedule.slots[step.result], &step.about);
            StepSummary {
                result: slot.name.clone(),
                statement: about.text.clone(),
                operands: step.operands.iter().map(|used| name(used.slot)).unique().collect(),
                kernel: about.kernel,
                shape: slot.ty.shape().to_vec(),
                dtype: slot.ty.dtype().name(),
                measured: None,
                code: None,
                backend: about.backend,
                loop_order: about.order.clone(),
                format: slot.ty.format().to_string(),
                pattern: (slot.pattern != step.result && !slot.ty.format().is_dense())
                    .then(|| name(slot.pattern)),
                stage,
                tiled: slot.tiled,
                constant: slot.constant,
                cancels: about.cancels,
                guards: step.guards.iter().map(|guard| guard.hazard.name()).collect(),
                entries: slot.entries,
                bytes: slot.bytes,
                seconds: about.nanoseconds * 1e-9,
                work: Unit::ALL
                    .iter()
                    .filter(|&&unit| about.work[unit] > 0.0)
                    .map(|&unit| (format!("{unit:?}"), about.work[unit]))
                    .collect(),
            }
        };
        let transfer = |&Transfer { slot, to_device, bytes, nanoseconds }: &Transfer| TransferSummary {
            tensor: schedule.slots[slot].name.clone(),
            to_device,
            constant: schedule.slots[slot].constant,
            bytes,
            seconds: nanoseconds * 1e-9,
        };
        let input = |slot: &Slot| InputSummary::new(&slot.name, &slot.ty, slot.entries, slot.constant);
        let stages = schedule.stages.iter().enumerate();
        Summary {
            recognized: self.recognized.iter().map(|routine| routine.name()).dedup().collect(),
            inputs: schedule.slots[..self.task.inputs.len()].iter().map(input).collect(),
            outputs: schedule.outputs.iter().map(|(_, output)| name(output.slot)).collect(),
            steps: stages
                .flat_map(|(stage, steps)| {
                    schedule.steps[steps.clone()].iter().map(move |step| summarize(stage, step))
                })
                .collect(),
            transfers: schedule.transfers.iter().map(transfer).collect(),
            seconds: self.seconds(),
            setup_seconds: self.setup_seconds(),
            peak_bytes: self.peak_bytes(),
            calls: self.task.options.call_count(),
            threads: self.task.options.device.backend().threads(self.task.options.thread_count()),
            measured: None,
        }
    }
}

impl Summary {
    /// Its estimated time and memory, in a few words.
    #[doc(hidden)]
    pub fn describe_cost(&self) -> String {
        super::words::cost(self)
    }

    /// A step's part of the [cost](Summary::cost).
    pub(super) fn share_of(&self, step: &StepSummary) -> f64 {
        let calls = if step.constant { self.calls as f64 } else { 1.0 };
        step.seconds / calls / self.cost().max(f64::MIN_POSITIVE)
    }

    /// What the optimizer minimizes: a call's seconds, with its share of the steps that run once.
    pub fn cost(&self) -> f64 {
        self.seconds + self.setup_seconds / self.calls as f64
    }
}
