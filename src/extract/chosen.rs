//! The e-nodes that a plan computes, as a list of terms.

use std::rc::Rc;

use egg::{Id, Language};
use rustc_hash::FxHashMap;

use super::accumulate::Accumulation;
use super::fragment::{Child, Fragment};
use super::recipe::{Method, Recipe};
use super::{Extractor, Problem, emit};
use crate::backend::Schedule;
use crate::kernel::Named;
use crate::rules::{Axes, Graph, Head, Placement, Term};

/// A plan as terms.
#[derive(Default)]
pub struct Chosen {
    /// Their children are earlier positions in this list.
    pub terms: Vec<Term>,
    /// Of each term.
    pub classes: Vec<Id>,
    /// The term of each step, and what the schedule calls its result.
    pub steps: Vec<(Id, Named)>,
    pub outputs: Vec<Id>,
}

/// The cheapest schedule, and its terms.
pub fn choose(problem: Problem) -> crate::Result<(Schedule, Chosen)> {
    let outputs = Extractor::new(problem).plans(0)?.remove(0);
    let (schedule, graph) = (emit::schedule(problem, &outputs), problem.graph);
    let (mut chosen, mut made) = (Chosen::default(), FxHashMap::<usize, Id>::default());
    let mut slots = schedule.slots[problem.inputs.len()..].iter();
    for recipe in Recipe::all(&outputs) {
        let read = |class| recipe.operands.iter().find(|read| read.class == class).map(|read| made[&read.id]);
        let mut term = if matches!(recipe.method, Method::Convert) {
            chosen.placed(placement(graph, &recipe), made[&recipe.operands[0].id])
        } else if recipe.operands.first().is_some_and(|totals| totals.accumulation == Accumulation::Widened) {
            chosen.placed(Placement::Dense, made[&recipe.operands[0].id])
        } else {
            let fragment = fragment(graph, &recipe).expect("a recipe comes from terms of the graph");
            chosen.add(graph, &fragment, &read)
        };
        if !matches!(recipe.method, Method::Input(_) | Method::Alias) {
            let slot = slots.next().expect("each step has a slot");
            term = if slot.tiled { chosen.placed(Placement::Tiled, term) } else { term };
            chosen
                .steps
                .push((term, Named { name: slot.name.clone(), axes: recipe.layout.ty.axes_for(&slot.ty) }));
        }
        made.insert(recipe.id, term);
    }
    chosen.outputs = outputs.iter().map(|output| made[&output.id]).collect();
    Ok((schedule, chosen))
}

impl Chosen {
    fn push(&mut self, class: Id, term: Term) -> Id {
        self.terms.push(term);
        self.classes.push(class);
        Id::from(self.terms.len() - 1)
    }

    fn placed(&mut self, placement: Placement, operand: Id) -> Id {
        let Term { rank, ref extents, .. } = self.terms[usize::from(operand)];
        let term = Term {
            head: Head::Store(placement),
            children: [operand].into_iter().collect(),
            uses: vec![((0..rank).collect(), false)],
            own: Axes::new(),
            rank,
            extents: extents[..rank].into(),
        };
        self.push(self.classes[usize::from(operand)], term)
    }

    fn add(&mut self, graph: &Graph, fragment: &Fragment, read: &impl Fn(Id) -> Option<Id>) -> Id {
        let mut children = fragment.children.iter();
        let term = fragment.term.clone().map_children(|class| match children.next() {
            Some(Child::Inline(inner)) => {
                let term = self.add(graph, inner, read);
                let is_statement = graph.statements.iter().any(|value| graph.find(value.class) == class);
                if is_statement { self.placed(Placement::Inline, term) } else { term }
            }
            _ => read(class).expect("a stored child is an operand"),
        });
        self.push(fragment.class, term)
    }
}

fn placement(graph: &Graph, conversion: &Recipe) -> Placement {
    let format = conversion.layout.ty.format();
    let is_plain = !format.is_padded() && !format.is_uniform();
    let is_narrowed = format.same_levels(conversion.operands[0].layout.ty.format());
    if format.is_dense() {
        Placement::Dense
    } else if conversion.constant
        && graph.offers(conversion.class, Placement::Packed)
        && (is_narrowed || !is_plain)
    {
        Placement::Packed
    } else {
        Placement::Compressed
    }
}

/// The e-nodes that a recipe computes.
fn fragment<'g>(graph: &'g Graph, recipe: &Recipe) -> Option<Fragment<'g>> {
    let stored = |term: &'g Term| {
        Fragment::new(recipe.class, term, term.children.iter().copied().map(Child::Stored).collect())
    };
    if let Method::Input(input) = recipe.method {
        return graph.terms(recipe.class).iter().find(|term| term.head == Head::Input(input)).map(stored);
    }
    let mut inlined: FxHashMap<Id, Rc<Fragment>> = FxHashMap::default();
    for &(class, index) in recipe.terms.iter() {
        let term = &graph.terms(class)[index];
        let child = |child: &Id| match inlined.get(child) {
            Some(inner) if !matches!(term.head, Head::Window(_)) => Child::Inline(inner.clone()),
            _ => Child::Stored(*child),
        };
        let children = term.children.iter().map(child).collect();
        inlined.insert(class, Rc::new(Fragment::new(class, term, children)));
    }
    inlined.remove(&recipe.class).map(Rc::unwrap_or_clone)
}
