//! The e-graph as plain data.

use std::collections::VecDeque;

use egg::{Id, Language};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::print::{Glossary, Printer, Room};
use crate::extract::Chosen;
use crate::kernel::Named;
use crate::lang::checked::Checked;
use crate::rules::{Graph, Head, Term};

/// An e-graph's classes and terms.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Oldest first.
    pub classes: Vec<Class>,
    /// How many terms [`trimmed`](Snapshot::trimmed) has left out.
    pub omitted_terms: usize,
}

/// A tensor, and the terms that are equal to it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Class {
    /// What terms' texts call it, after a `#`. Trimming does not change it.
    pub number: usize,
    /// The inputs and statements that it is, perhaps transposed.
    pub names: Vec<String>,
    /// The element type.
    pub dtype: &'static str,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// An estimate of how many elements differ from the fill.
    pub entries: f64,
    /// The value of the other elements, if it is known.
    pub fill: Option<String>,
    /// Whether it is one of the program's outputs.
    pub output: bool,
    /// Empty only if trimming has left them all out.
    pub terms: Vec<Node>,
}

/// A term whose operands are classes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// A short label, such as `exp`, `sum *` or an input's name.
    pub op: String,
    /// The term as an s-expression, such as `(sum (j) (* #0[i,j] #1[j]))`.
    pub text: String,
    /// Positions in [`Snapshot::classes`].
    pub children: Vec<usize>,
    /// Whether the plan uses it.
    pub chosen: bool,
    /// Whether it is only a way to hold its own class, which is then its one child.
    pub placement: bool,
}

fn label(term: &Term, text: &str) -> String {
    match &term.head {
        Head::Input(_) => text.split('[').next().unwrap_or(text).into(),
        Head::Const(_) | Head::Constraint(_) => text.into(),
        Head::Index => "index".into(),
        Head::View => "view".into(),
        Head::Window(_) => "window".into(),
        Head::Join { combine, fold: Some(fold) } if term.children.len() > 1 => {
            format!("{} {}", fold.name(), combine.name())
        }
        Head::Store(placement) => format!("store {}", placement.name()),
        _ => text.trim_start_matches('(').split(' ').next().unwrap_or(text).into(),
    }
}

impl Snapshot {
    pub(super) fn new(program: &Checked, graph: &Graph, chosen: &Chosen) -> Snapshot {
        let ids = graph.egraph.classes().map(|class| class.id).sorted().collect_vec();
        let numbers: FxHashMap<Id, usize> = ids.iter().copied().zip(0..).collect();
        let in_graph = |term: &Term| term.clone().map_children(|child| chosen.classes[usize::from(child)]);
        let chosen: FxHashSet<Term> = chosen.terms.iter().map(in_graph).collect();
        let mut glossary = Glossary::new(program);
        glossary.names.extend(ids.iter().map(|&id| {
            (
                id,
                Named {
                    name: format!("#{}", numbers[&id]),
                    axes: (0..graph.facts(id).shape.len()).collect(),
                },
            )
        }));
        let node = |term: &Term| {
            let term = term.clone().map_children(|child| graph.find(child));
            let text = Printer::new(graph, &glossary).term(&term, Room::NODE);
            Node {
                op: label(&term, &text),
                text,
                children: term.children.iter().map(|child| numbers[child]).collect(),
                chosen: chosen.contains(&term),
                placement: matches!(term.head, Head::Store(_)),
            }
        };
        let class = |(number, &id): (usize, &Id)| {
            let (facts, terms) = (graph.facts(id), graph.terms(id));
            let input = |term: &Term| if let Head::Input(input) = term.head { Some(input) } else { None };
            Class {
                number,
                names: terms
                    .iter()
                    .filter_map(input)
                    .map(|input| program.inputs[input].name.clone())
                    .collect(),
                dtype: facts.dtype.name(),
                shape: facts.shape.to_vec(),
                entries: facts.volume() * facts.density(),
                fill: facts.fill().map(|fill| fill.to_string()),
                output: false,
                terms: terms.iter().map(node).collect(),
            }
        };
        let mut classes = ids.iter().enumerate().map(class).collect_vec();
        let number_of = |statement: usize| numbers[&graph.find(graph.statements[statement].class)];
        for (position, statement) in program.statements.iter().enumerate() {
            classes[number_of(position)].names.push(statement.name.clone());
        }
        program.outputs.iter().for_each(|&output| classes[number_of(output)].output = true);
        Snapshot { classes, omitted_terms: 0 }
    }

    /// How many terms it has.
    #[doc(hidden)]
    pub fn term_count(&self) -> usize {
        self.classes.iter().map(|class| class.terms.len()).sum()
    }

    /// A part small enough to draw: the chosen terms, and then those nearest the outputs.
    /// Placements that were not chosen are left out.
    pub fn trimmed(&self, most_terms: usize) -> Snapshot {
        let outputs = || self.classes.iter().positions(|class| class.output);
        let (mut kept, mut reached) = (FxHashSet::default(), outputs().take(most_terms).collect_vec());
        for only_chosen in [true, false] {
            let (mut pending, mut seen) =
                (VecDeque::from(reached.clone()), FxHashSet::from_iter(reached.clone()));
            while let Some(class) = pending.pop_front() {
                for (position, node) in self.classes[class].terms.iter().enumerate() {
                    if kept.len() < most_terms && (node.chosen || !only_chosen && !node.placement) {
                        kept.insert((class, position));
                        pending.extend(node.children.iter().filter(|&&child| seen.insert(child)));
                    }
                }
            }
            reached = seen.into_iter().sorted().collect();
        }
        let class = |&old: &usize| {
            let terms = self.classes[old]
                .terms
                .iter()
                .enumerate()
                .filter(|&(position, _)| kept.contains(&(old, position)));
            let renumbered = |(_, node): (usize, &Node)| Node {
                children: node
                    .children
                    .iter()
                    .map(|child| reached.partition_point(|other| other < child))
                    .collect(),
                ..node.clone()
            };
            Class { terms: terms.map(renumbered).collect(), ..self.classes[old].clone() }
        };
        let omitted_terms = self.omitted_terms + self.term_count() - kept.len();
        Snapshot { classes: reached.iter().map(class).collect(), omitted_terms }
    }
}
