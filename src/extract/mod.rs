//! Picks the cheapest plan in an e-graph.
//!
//! A step computes one class from a *fragment* of terms, whose leaves are classes that other steps
//! store. Each class gets its cheapest *recipe* for each of a few layouts, where a recipe's price
//! counts every step under it once. Passes after the first find the sharing that takes two readers.

mod accumulate;
mod chosen;
mod convert;
mod cost;
mod emit;
mod failures;
mod fragment;
mod guards;
mod inline;
mod library;
mod loops;
mod recipe;
mod result;
mod share;
mod solve;
mod stages;

use std::rc::Rc;

pub use chosen::{Chosen, choose};
use egg::Id;
pub use result::natural_outputs;
use rustc_hash::FxHashMap;

use crate::backend::{Backend, Schedule};
use crate::element::Scalar;
use crate::lang::checked::Checked;
use crate::rules::Graph;
use crate::tensor::{Format, Statistics, TensorType};
use fragment::Fragment;
use recipe::Recipe;
use solve::Solution;

/// What the planner knows of a tensor: its type, and where its entries lie.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// Its shape, element type, format and fill.
    pub ty: TensorType,
    /// How many entries it has, and how they are spread.
    pub statistics: Statistics,
}

/// The format and fill that an output must have, on the statement's own axes.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub format: Format,
    pub fill: Scalar,
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub program: &'a Checked,
    pub graph: &'a Graph,
    pub inputs: &'a [Description],
    /// For each of the program's outputs.
    pub outputs: &'a [Wanted],
    pub backend: &'a dyn Backend,
    pub calls: f64,
    pub threads: usize,
    /// The bytes that the plan may use.
    pub memory: f64,
}

/// The cheapest schedule, and then up to `runners_up` others in order of cost.
pub fn extract(problem: Problem, runners_up: usize) -> crate::Result<Vec<Schedule>> {
    let mut extractor = Extractor::new(problem);
    let plans = extractor.plans(runners_up)?;
    Ok(plans.iter().map(|outputs| emit::schedule(problem, outputs)).collect())
}

struct Extractor<'a> {
    problem: Problem<'a>,
    /// What the outputs want of their classes, on the class's axes.
    wanted: FxHashMap<Id, Wanted>,
    /// The classes that statements define.
    statements: Vec<Id>,
    solved: FxHashMap<Id, Rc<Solution>>,
    /// The likeliest way to inline a class, by the logarithm of how often it is needed, with a rough price.
    inlined: FxHashMap<(Id, i32), (Rc<Fragment<'a>>, f64)>,
    /// The classes being solved, which cannot serve as their own operands.
    active: Vec<Id>,
    failures: failures::Failures,
    /// Classes that are stored whoever reads them, and so cost a reader nothing.
    paid: Vec<Id>,
    /// The class and rank of a recipe to take in place of that class's best.
    detour: Option<(Id, usize)>,
    /// Whether a sparse tensor may be converted to another order of its axes.
    transposes: bool,
    conversions: FxHashMap<(usize, Format), Option<Rc<Recipe>>>,
    recipes_made: usize,
}

/// Grows the stack if need be: statements can depend on each other in a chain of any length.
fn with_room<T>(recurse: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, recurse)
}
