//! One way to store a class, with everything that it needs.

use std::rc::Rc;

use egg::Id;
use itertools::Itertools;

use super::Extractor;
use super::accumulate::Accumulation;
use crate::backend::{Offer, Routine, Unit, Work};
use crate::kernel::order::Order;
use crate::kernel::{Kernel, Nest, Operand};
use crate::rules::Sparsity;
use crate::tensor::{Statistics, TensorType};

/// Makes a tensor that cannot be stored dearer than any amount of work.
const UNAFFORDABLE: f64 = 1e18;

pub enum Method {
    Input(usize),
    /// The operand with its axes relabelled.
    Alias,
    Convert,
    /// With each operand's type as the routine sees it.
    Call {
        routine: Routine,
        types: Vec<TensorType>,
        kernel: Rc<Kernel>,
        reads: Vec<Id>,
        offer: Offer,
    },
    Loops {
        kernel: Rc<Kernel>,
        order: Order,
        nest: Box<Nest>,
        amounts_to: Option<Routine>,
    },
}

/// How a class is held in memory.
#[derive(Clone)]
pub struct Layout {
    /// On the class's axes.
    pub ty: TensorType,
    /// The recipe whose index arrays it has, or none for arrays of its own.
    pub pattern: Option<usize>,
    /// Of the stored entries, on the class's axes.
    pub entries: Sparsity,
    /// Where they are measured, and not just estimated.
    pub measured: Option<Rc<Statistics>>,
    /// Whether a stored zero may stand for an absent one.
    pub hollow: bool,
    pub bytes: f64,
}

impl Layout {
    pub fn statistics(&self) -> Statistics {
        self.measured.as_deref().cloned().unwrap_or_else(|| self.entries.statistics(self.ty.shape()))
    }

    /// The layout whose axis `k` is this one's axis `axes[k]`.
    pub fn permuted(&self, axes: &[usize]) -> Layout {
        let inverse: Vec<usize> = (0..axes.len()).sorted_by_key(|&new| axes[new]).collect();
        Layout {
            ty: self.ty.permuted(axes),
            entries: self.entries.renamed(&inverse),
            measured: self.measured.as_ref().map(|statistics| Rc::new(statistics.permuted(axes))),
            ..*self
        }
    }
}

/// The steps that something needs, by number, each with its share of the time of one call.
#[derive(Clone, Default)]
pub struct Needs(Vec<(usize, f64)>);

impl Needs {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn has(&self, recipe: &Recipe) -> bool {
        self.0.binary_search_by_key(&recipe.id, |&(step, _)| step).is_ok()
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|&(_, time)| time).sum()
    }

    pub fn of<'r>(all: impl IntoIterator<Item = &'r Needs>) -> Needs {
        let mut steps: Vec<(usize, f64)> = all.into_iter().flat_map(|needs| &needs.0).copied().collect();
        // A stable sort merges the runs that are already in order.
        steps.sort_by_key(|&(step, _)| step);
        steps.dedup_by_key(|&mut (step, _)| step);
        Needs(steps)
    }
}

/// A [`Draft`] with its price, and with its place among the others.
pub struct Recipe {
    pub id: usize,
    draft: Draft,
    /// For one run of this step alone.
    pub nanoseconds: f64,
    pub constant: bool,
    /// This step and those under it, apart from what is paid for anyway.
    pub needs: Needs,
}

impl std::ops::Deref for Recipe {
    type Target = Draft;
    fn deref(&self) -> &Draft {
        &self.draft
    }
}

impl Recipe {
    pub fn operand(&self) -> Operand<'_> {
        Operand {
            ty: &self.layout.ty,
            pattern: self.layout.pattern.unwrap_or(self.id),
            hollow: self.layout.hollow,
            nonzero: self.constant && self.layout.measured.as_ref().is_some_and(|measured| measured.nonzero),
        }
    }

    /// The recipe that stores what this one only relabels.
    pub fn stored(self: &Rc<Recipe>) -> &Rc<Recipe> {
        if matches!(self.method, Method::Alias) { self.operands[0].stored() } else { self }
    }

    /// Every recipe under `roots`, once each, with operands before their users.
    pub fn all(roots: &[Rc<Recipe>]) -> Vec<Rc<Recipe>> {
        let (mut all, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        let mut pending: Vec<(&Rc<Recipe>, bool)> = roots.iter().rev().map(|root| (root, false)).collect();
        while let Some((recipe, is_ready)) = pending.pop() {
            if is_ready {
                all.push(recipe.clone());
            } else if seen.insert(recipe.id) {
                pending.push((recipe, true));
                pending.extend(recipe.operands.iter().rev().map(|operand| (operand, false)));
            }
        }
        all
    }
}

/// A step whose work has been counted, and that may become a recipe.
pub struct Draft {
    pub class: Id,
    pub layout: Layout,
    pub method: Method,
    pub operands: Vec<Rc<Recipe>>,
    /// The classes that the step computes without storing them.
    pub inlined: Vec<Id>,
    pub work: Work,
    /// Whether threads can share the work.
    pub divisible: bool,
    pub cancels: bool,
    pub accumulation: Accumulation,
    /// The e-nodes that the step computes: each one's class, and its index in that class. The root is last.
    pub terms: Rc<[(Id, usize)]>,
}

impl Draft {
    /// A step that computes no e-node and that threads cannot share.
    pub fn new(class: Id, layout: Layout, method: Method, operands: Vec<Rc<Recipe>>, work: Work) -> Draft {
        Draft {
            class,
            layout,
            method,
            operands,
            inlined: Vec::new(),
            work,
            divisible: false,
            cancels: false,
            accumulation: Accumulation::Direct,
            terms: Rc::default(),
        }
    }
}

impl Extractor<'_> {
    /// What using a recipe adds to a plan.
    pub(super) fn needs_of<'r>(&self, recipe: &'r Recipe) -> Option<&'r Needs> {
        let is_paid = self.paid.contains(&recipe.class)
            && self.solved.get(&recipe.class).is_some_and(|solution| solution.recipes[0].id == recipe.id);
        (!is_paid).then_some(&recipe.needs)
    }

    pub(super) fn price_of(&self, recipe: &Recipe) -> f64 {
        self.needs_of(recipe).map_or(0.0, Needs::total)
    }

    pub(super) fn needs(&self, operands: &[Rc<Recipe>]) -> Needs {
        Needs::of(operands.iter().filter_map(|operand| self.needs_of(operand)))
    }

    /// A step's part of the time of one call. Constant steps run once for all calls.
    pub(super) fn share(&self, nanoseconds: f64, bytes: f64, constant: bool) -> f64 {
        let excess = if bytes > self.problem.memory { UNAFFORDABLE + bytes } else { 0.0 };
        excess + if constant { nanoseconds / self.problem.calls } else { nanoseconds }
    }

    pub(super) fn cook(&mut self, mut draft: Draft) -> Rc<Recipe> {
        let is_free = matches!(draft.method, Method::Input(_) | Method::Alias);
        draft.work[Unit::Step] += f64::from(!is_free);
        let nanoseconds = self
            .problem
            .backend
            .nanoseconds(&draft.work, if draft.divisible { self.problem.threads } else { 1 });
        let constant = match draft.method {
            Method::Input(input) => self.problem.graph.egraph.analysis.inputs[input].constant,
            _ => draft.operands.iter().all(|operand| operand.constant),
        };
        let id = self.recipes_made;
        self.recipes_made += 1;
        let mut needs = self.needs(&draft.operands);
        if !is_free {
            needs.0.push((id, self.share(nanoseconds, draft.layout.bytes, constant)));
        }
        Rc::new(Recipe { id, draft, nanoseconds, constant, needs })
    }

    /// The time of one call of a whole plan.
    pub(super) fn cost(&self, outputs: &[Rc<Recipe>]) -> f64 {
        let steps = Recipe::all(outputs)
            .into_iter()
            .filter(|recipe| !matches!(recipe.method, Method::Input(_) | Method::Alias));
        steps.map(|step| self.share(step.nanoseconds, step.layout.bytes, step.constant)).sum()
    }
}
