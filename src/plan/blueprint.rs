//! Planning, which needs no data and no device.

use std::sync::Arc;

use itertools::Itertools;

use super::inputs::{check, in_order};
use super::range::Range;
use super::signs::Signs;
use super::{Options, PlanError};
use crate::Result;
use crate::backend::{Routine, Schedule, Slot};
use crate::extract::{Description, Problem, Wanted, extract, natural_outputs};
use crate::kernel::support::Support;
use crate::lang::Program;
use crate::lang::checked::{Checked, Expr};
use crate::rules::{Facts, Graph, Head, Knowledge, Saturation, Saturator, Sparsity, load};
use crate::tensor::{Statistics, Tensor, TensorType};

/// An estimate of a sparse result is an upper bound, which can be this many times too high.
const OVERESTIMATE: f64 = 8.0;

/// In a program with more operands, a single pass of planning can delay an interruption noticeably.
const MAX_QUICK_OPERANDS: usize = 64;

fn count_operands(expr: &Expr) -> usize {
    match expr {
        Expr::Apply(_, operands) => operands.iter().map(count_operands).sum(),
        Expr::Reduce(_, _, body) => count_operands(body),
        _ => 1,
    }
}

/// The plan that the optimizer chose for a program. It prints as a list of steps.
///
/// A [`Plan`](super::Plan) has one. One can also be made from descriptions of the inputs alone.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub(crate) schedule: Arc<Schedule>,
    /// The library kernels in the e-graph, whether or not the plan uses them.
    pub(crate) recognized: Vec<Routine>,
    pub(crate) saturation: Saturation,
    pub(crate) task: Arc<Task>,
}

/// Everything that a plan depends on.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub program: Checked,
    /// As the program reads them.
    pub inputs: Vec<Description>,
    pub signs: Signs,
    pub options: Options,
}

impl Description {
    /// A tensor's type and statistics.
    pub fn of(tensor: &Tensor) -> Result<Description> {
        Ok(Description { ty: tensor.ty().clone(), statistics: tensor.statistics()? })
    }

    /// A tensor of this type, with this many entries spread evenly at random.
    pub fn assumed(ty: TensorType, entries: u64) -> Description {
        let statistics = if ty.format().is_dense() {
            Statistics::dense(ty.shape())
        } else {
            Statistics::assume(ty.shape(), entries)
        };
        Description { ty, statistics }
    }
}

impl Task {
    /// The program in an e-graph, as written.
    pub fn load(&self) -> Graph {
        load(&self.program, self.knowledge(), self.options.strict)
    }

    /// What the e-class analysis is told beforehand.
    pub fn knowledge(&self) -> Knowledge {
        let facts = self.inputs.iter().zip(&self.program.inputs).zip(&self.signs.nonnegative).map(
            |((described, input), &nonnegative)| {
                let ty = &described.ty;
                let is_sparse = !ty.format().is_dense();
                Facts {
                    shape: ty.shape().into(),
                    dtype: ty.dtype(),
                    support: is_sparse.then(|| Support {
                        fill: ty.fill(),
                        region: Sparsity::measured(ty.shape(), &described.statistics),
                    }),
                    hollow: is_sparse && ty.fill().is_zero(),
                    constant: self.options.is_constant(&input.name),
                    nonnegative,
                }
            },
        );
        Knowledge {
            inputs: facts.collect(),
            ordered: self.signs.ordered,
            hazards: self.options.hazards,
            forces_expansions: self.options.forces_expansions,
            reorders_sums: false,
        }
    }

    pub fn saturator(&self, graph: &Graph) -> Saturator {
        let options = &self.options;
        Saturator::new(graph, &options.enabled_rules(), options.budget, options.call_count() as f64)
    }

    fn outputs(&self) -> Result<Vec<Wanted>> {
        let mut outputs = natural_outputs(&self.program, &self.inputs);
        for (wanted, &output) in outputs.iter_mut().zip(&self.program.outputs) {
            let statement = &self.program.statements[output];
            if let Some(format) = self.options.format_of(&statement.name) {
                let shape =
                    statement.indices[..statement.rank].iter().map(|&(_, extent)| extent).collect_vec();
                let fitted = format.for_rank(statement.rank).and_then(|format| {
                    TensorType::new(&shape, statement.dtype, &format, wanted.fill, 0)?;
                    Ok(format)
                });
                wanted.format = fitted.map_err(PlanError::about(&statement.name))?;
            }
        }
        Ok(outputs)
    }

    fn memory(&self) -> f64 {
        self.options.memory.unwrap_or_else(|| self.options.device.backend().memory()) as f64
    }

    /// Hands `solve` the problem of choosing a plan from an e-graph.
    pub fn pose<T>(&self, graph: &Graph, solve: impl FnOnce(Problem) -> Result<T>) -> Result<T> {
        let problem = Problem {
            program: &self.program,
            graph,
            inputs: &self.inputs,
            outputs: &self.outputs()?,
            backend: self.options.device.backend(),
            calls: self.options.call_count() as f64,
            threads: self.options.device.backend().threads(self.options.thread_count()),
            memory: self.memory(),
        };
        solve(problem)
    }

    /// Refuses a schedule that is sure not to fit in memory.
    pub fn check_memory(&self, schedule: &Schedule) -> Result<()> {
        let at_least =
            |slot: &Slot| if slot.ty.format().is_dense() { slot.bytes } else { slot.bytes / OVERESTIMATE };
        let stored = schedule.slots.iter().filter(|slot| !slot.tiled);
        match stored.max_by(|a, b| at_least(a).total_cmp(&at_least(b))) {
            Some(largest) if schedule.peak_bytes(at_least) > self.memory() => {
                let (name, what, needed) =
                    (largest.name.clone(), largest.ty.describe(), schedule.peak_bytes(|slot| slot.bytes));
                Err(PlanError::TooLarge { name, what, bytes: largest.bytes, needed, limit: self.memory() }
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// The best plan, and then some runners-up.
    pub fn plan(self, runners_up: usize) -> Result<Vec<Blueprint>> {
        let operand_count: usize =
            self.program.statements.iter().map(|statement| count_operands(&statement.value)).sum();
        if operand_count <= MAX_QUICK_OPERANDS {
            return self.search_plans(runners_up);
        }
        crate::pool::run_detached(move || self.search_plans(runners_up))?
    }

    fn search_plans(self, runners_up: usize) -> Result<Vec<Blueprint>> {
        let mut graph = self.load();
        let mut saturator = self.saturator(&graph);
        saturator.finish(&mut graph, &self.options.enabled_rules());
        let schedules = self.pose(&graph, |problem| extract(problem, runners_up))?;
        Ok(Arc::new(self).blueprints(&graph, &saturator.report, schedules))
    }

    pub fn blueprints(
        self: Arc<Task>,
        graph: &Graph,
        saturation: &Saturation,
        schedules: Vec<Schedule>,
    ) -> Vec<Blueprint> {
        let calls = graph
            .added
            .iter()
            .filter_map(|added| if let Head::Call(routine) = added.term.head { Some(routine) } else { None });
        let recognized = calls.sorted().dedup().collect_vec();
        let blueprint = |schedule| Blueprint {
            schedule: Arc::new(schedule),
            recognized: recognized.clone(),
            saturation: saturation.clone(),
            task: self.clone(),
        };
        schedules.into_iter().map(blueprint).collect()
    }

    /// The best plan, unless it cannot fit in memory.
    pub fn best(self) -> Result<Blueprint> {
        let best = self.plan(0)?.remove(0);
        best.task.check_memory(&best.schedule)?;
        Ok(best)
    }

    pub fn new(program: &Program, inputs: &[(&str, Description)], options: &Options) -> Result<Task> {
        options.check(program)?;
        let given = in_order(program, inputs.iter().map(|(name, described)| (*name, described)))?;
        let checked =
            check(program, |input| given[input].map(|described| (&described.ty, described.ty.rank() == 0)))?;
        let mut inputs = Vec::new();
        for (described, input) in given.into_iter().flatten().zip(&checked.inputs) {
            let (Description { ty, statistics }, rank) = (described, input.shape.len());
            let format = match options.format_of(&input.name) {
                Some(format) => format.for_rank(rank),
                None if rank == ty.rank() => Ok(ty.format().clone()),
                None => Ok(crate::Format::dense(rank)),
            };
            let ty = format.and_then(|format| {
                TensorType::new(&input.shape, ty.dtype(), &format, ty.fill(), statistics.entries)
            });
            let ty = ty.map_err(PlanError::about(&input.name))?;
            let is_same =
                rank == described.ty.rank() && ty.format().is_dense() == described.ty.format().is_dense();
            inputs.push(if is_same {
                Description { ty, statistics: statistics.clone() }
            } else {
                Description::assumed(ty, statistics.entries)
            });
        }
        let signs = Signs::of(&checked, inputs.iter().map(|input| Range::assumed(input.ty.fill())));
        Ok(Task { program: checked, inputs, signs, options: options.clone() })
    }
}

impl Blueprint {
    /// Plans a program for inputs like these. Each description must have the rank that the program reads it with.
    pub fn new(program: &Program, inputs: &[(&str, Description)], options: &Options) -> Result<Blueprint> {
        Task::new(program, inputs, options)?.best()
    }

    /// What the rules did on the way to it.
    pub fn saturation(&self) -> &Saturation {
        &self.saturation
    }

    /// Up to `count` other plans that the optimizer weighed, cheapest first. Each differs in the choice for one step.
    pub fn runners_up(&self, count: usize) -> Result<Vec<Blueprint>> {
        Ok(Task::clone(&self.task).plan(count)?.split_off(1))
    }

    /// The plan that takes each statement as written, with no algebra, library kernels or fusion of statements.
    pub fn as_written(&self) -> Result<Blueprint> {
        let mut task = Task::clone(&self.task);
        task.options.user_rules.clear();
        // Any sparse compiler can reorder an operand's levels.
        let needless = crate::rules::rules().filter(|rule| !rule.name.starts_with("convert-to"));
        task.options.disabled.extend(needless.map(|rule| rule.name.to_string()));
        Ok(task.plan(0)?.remove(0))
    }

    /// The source of the kernels that the plan generates, on a device that compiles source: CUDA C for `cuda`.
    pub fn source(&self) -> Option<String> {
        self.task.options.device.backend().source(&self.schedule)
    }

    /// The estimated seconds for one call.
    pub fn seconds(&self) -> f64 {
        self.schedule.nanoseconds(false) * 1e-9
    }

    /// The estimated seconds for the steps that depend only on constants, and run once.
    pub fn setup_seconds(&self) -> f64 {
        self.schedule.nanoseconds(true) * 1e-9
    }

    /// The estimated bytes that the plan's own tensors take at most.
    pub fn peak_bytes(&self) -> f64 {
        self.schedule.peak_bytes(|slot| slot.bytes)
    }
}
