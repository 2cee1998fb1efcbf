//! Writes a plan's recipes out as a schedule.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::accumulate::Accumulation;
use super::guards::GuardPlanner;
use super::recipe::{Method, Recipe};
use super::{Problem, stages};
use crate::backend::{
    About, Action, Check, Guard, Offer, Routine, Schedule, Slot, SlotId, Step, Sweep, Use, Writes,
};
use crate::element::{Reduction, Scalar};
use crate::kernel::{Kernel, Named, Names, Nest, Operand, Subscript, Target, lower};
use crate::rules::Placement;
use crate::tensor::TensorType;

pub fn schedule(problem: Problem, outputs: &[Rc<Recipe>]) -> Schedule {
    let mut emitter =
        Emitter { problem, schedule: Schedule::default(), slots: FxHashMap::default(), temporaries: 0 };
    for (input, described) in problem.inputs.iter().enumerate() {
        emitter.schedule.slots.push(Slot {
            name: problem.program.inputs[input].name.clone(),
            ty: described.ty.clone(),
            pattern: input,
            entries: described.statistics.entries as f64,
            bytes: 0.0,
            constant: problem.graph.egraph.analysis.inputs[input].constant,
            tiled: false,
        });
    }
    let recipes = Recipe::all(outputs);
    let guard_planner = GuardPlanner::new(problem.graph, &recipes);
    for recipe in &recipes {
        let output = problem
            .program
            .outputs
            .iter()
            .zip(outputs)
            .find(|(_, output)| output.stored().id == recipe.id)
            .map(|(&statement, output)| (statement, &output.layout.ty));
        // Integers wrap, so their sums are exact.
        let cancels = recipe.layout.ty.dtype().is_inexact()
            && recipes.iter().any(|user| user.cancels && user.stored().id == recipe.id);
        let slot = match recipe.method {
            Method::Input(input) => input,
            Method::Alias => emitter.slots[&recipe.operands[0].id],
            _ => emitter.step(recipe, output, cancels, guard_planner.guards(recipe, cancels)),
        };
        emitter.slots.insert(recipe.id, slot);
    }
    for (&statement, recipe) in problem.program.outputs.iter().zip(outputs) {
        let output =
            Use { slot: emitter.slots[&recipe.id], ty: emitter.as_declared(statement, &recipe.layout.ty) };
        emitter.schedule.outputs.push((problem.program.statements[statement].name.clone(), output));
    }
    problem.backend.finish(stages::fuse(emitter.schedule))
}

struct Emitter<'a> {
    problem: Problem<'a>,
    schedule: Schedule,
    /// Of each recipe.
    slots: FxHashMap<usize, SlotId>,
    temporaries: usize,
}

impl<'a> Emitter<'a> {
    /// A type on the axes of a statement's class, relabelled with the statement's own.
    fn as_declared(&self, statement: usize, ty: &TensorType) -> TensorType {
        let axes = &self.problem.graph.statements[statement].axes;
        ty.permuted(&(0..axes.len()).sorted_by_key(|&axis| axes[axis]).collect_vec())
    }

    /// A statement that is no output, and that the recipe is the first to compute.
    fn statement_of(&self, recipe: &Recipe) -> Option<usize> {
        let Problem { program, graph, .. } = self.problem;
        (0..program.statements.len()).find(|&statement| {
            graph.find(graph.statements[statement].class) == recipe.class
                && recipe.accumulation != Accumulation::Widened
                && !program.outputs.contains(&statement)
                && self.schedule.slots.iter().all(|slot| slot.name != program.statements[statement].name)
        })
    }

    /// The name, type and index names that people see. A temporary's axes are in the order of its levels.
    fn appearance(
        &mut self,
        recipe: &Recipe,
        output: Option<(usize, &TensorType)>,
    ) -> (String, TensorType, Vec<&'a str>) {
        let ty = &recipe.layout.ty;
        if let Some((number, ty)) = output.or_else(|| Some((self.statement_of(recipe)?, ty))) {
            let statement = &self.problem.program.statements[number];
            let indices =
                statement.indices[..statement.rank].iter().map(|(index, _)| index.as_str()).collect();
            return (statement.name.clone(), self.as_declared(number, ty), indices);
        }
        self.temporaries += 1;
        (format!("%{}", self.temporaries), ty.permuted(&ty.format().axes().collect_vec()), Vec::new())
    }

    fn step(
        &mut self,
        recipe: &Recipe,
        output: Option<(usize, &TensorType)>,
        cancels: bool,
        guards: Vec<Guard>,
    ) -> SlotId {
        let (result, layout) = (self.schedule.slots.len(), &recipe.layout);
        let (name, ty, indices) = self.appearance(recipe, output);
        let named = Named { name: name.clone(), axes: layout.ty.axes_for(&ty) };
        let mut operands = recipe
            .operands
            .iter()
            .map(|operand| Use { slot: self.slots[&operand.id], ty: operand.layout.ty.clone() })
            .collect_vec();
        let seen = |operand: &Use| {
            let slot = &self.schedule.slots[operand.slot];
            Named { name: slot.name.clone(), axes: operand.ty.axes_for(&slot.ty) }
        };
        let read = operands.iter().map(seen).collect_vec();
        let backend = self.problem.backend.name();
        let mut about = About {
            text: String::new(),
            order: Vec::new(),
            kernel: "convert",
            backend,
            work: recipe.work.clone(),
            nanoseconds: recipe.nanoseconds,
            cancels,
        };
        let (action, sweep) = match &recipe.method {
            Method::Call { routine, types, kernel, reads, offer } => {
                let read_of = |&class| recipe.operands.iter().position(|operand| operand.class == class);
                let read = reads.iter().filter_map(read_of).map(|position| read[position].clone()).collect();
                about.text = kernel.show(&Names::new(kernel, named, read, &indices, &[]));
                (about.kernel, about.backend) = (routine.name(), offer.library);
                operands.iter_mut().zip(types).for_each(|(operand, ty)| operand.ty = ty.clone());
                (Action::Call(*routine), call_sweep(recipe, *routine, types, offer))
            }
            Method::Loops { kernel, order, nest, amounts_to } => {
                let names = Names::new(kernel, named, read, &indices, order);
                about.text = kernel.show(&names);
                about.order = order.iter().map(|&label| names.labels[label].clone()).collect();
                about.kernel = amounts_to.map_or("loops", Routine::name);
                let read = recipe.operands.iter().map(|operand| operand.operand()).collect_vec();

                (
                    Action::Loops(lower(kernel, &read, nest, &layout.ty, &names)),
                    loop_sweep(recipe, kernel, &read, nest),
                )
            }
            _ => {
                operands[0].ty = operands[0].ty.permuted(&named.axes);
                let copy = Kernel::copy(layout.ty.shape(), layout.ty.dtype());
                about.text = copy.show(&Names::new(&copy, named, read, &indices, &[]));
                (
                    Action::Convert,
                    Sweep {
                        extent: 1,
                        divisible: false,
                        writes: Writes::Assembled,
                        reads_rows: vec![false],
                        blank: None,
                        flush_interval: None,
                    },
                )
            }
        };
        let is_counted = guards.iter().any(|guard| matches!(guard.check, Check::MaxTrue(_)));
        self.schedule.steps.push(Step { action, operands, result, sweep, guards, scaling: None, about });
        self.schedule.slots.push(Slot {
            name,
            ty,
            pattern: layout.pattern.map_or(result, |recipe| self.slots[&recipe]),
            entries: layout.entries.count,
            bytes: layout.bytes,
            constant: recipe.constant,
            // Only a permission until the steps are fused.
            tiled: self.problem.graph.offers(recipe.class, Placement::Tiled) && !is_counted,
        });
        result
    }
}

fn call_sweep(recipe: &Recipe, routine: Routine, types: &[TensorType], offer: &Offer) -> Sweep {
    let (indices, first) = (routine.subscripts(), if offer.contracts { 'j' } else { 'i' });
    let reads_rows = indices.iter().zip(types).map(|(indices, ty)| {
        ty.format().axes().next().is_some_and(|axis| char::from(indices.as_bytes()[axis]) == first)
    });
    Sweep {
        extent: types[0].shape()[usize::from(offer.contracts)],
        divisible: true,
        writes: match routine {
            Routine::Spgemm => Writes::Assembled,
            _ if offer.contracts => Writes::Folded(Reduction::Sum),
            _ => Writes::Rows,
        },
        reads_rows: reads_rows.collect(),
        blank: offer.contracts.then(|| Scalar::zero(types[0].dtype())),
        flush_interval: recipe.accumulation.flush_interval(),
    }
}

fn loop_sweep(recipe: &Recipe, kernel: &Kernel, operands: &[Operand], nest: &Nest) -> Sweep {
    let outer = nest.outer();
    let starts_with_outer = |read: usize| {
        operands[read]
            .path(kernel, read)
            .first()
            .is_some_and(|first| Some(*first) == outer.map(Subscript::Label).as_ref())
    };
    let writes = match (&nest.target, outer, kernel.outer_fold().0) {
        (Target::Assembled(_), ..) => Writes::Assembled,
        (_, Some(label), Some(fold)) if label >= kernel.rank => Writes::Folded(fold.reduction),
        (Target::Dense(axes), ..) if outer.is_none() || axes.first().copied() != outer => Writes::Apart,
        _ => Writes::Rows,
    };
    Sweep {
        extent: outer.map_or(1, |label| kernel.extents[label]),
        divisible: nest.is_divisible(),
        writes,
        reads_rows: (0..operands.len()).map(starts_with_outer).collect(),
        blank: nest
            .blank
            .filter(|_| writes != Writes::Assembled)
            .map(|blank| blank.cast(recipe.layout.ty.dtype())),
        flush_interval: recipe.accumulation.flush_interval(),
    }
}
