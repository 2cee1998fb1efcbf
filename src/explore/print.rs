//! Terms as s-expressions, in the notation of rule files.

use std::fmt;

use egg::Id;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::backend::Routine;
use crate::element::{DType, Op};
use crate::kernel::{Named, affine_text};
use crate::lang::checked::Checked;
use crate::rules::{Graph, Head, Placement, Term, inverse, unit};

/// A named tensor and its term. It prints as `(define y[i] (sum (j) (* A[i,j] x[j])))`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Definition {
    /// A statement's name, or a step's.
    pub name: String,
    /// One for each axis.
    pub indices: Vec<String>,
    /// An s-expression, in which `…` stands for what is too long to show.
    pub term: String,
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(define {} {})", subscripted(&self.name, &self.indices), self.term)
    }
}

/// How much of a term is shown. Terms share their parts, so written out they can be exponentially long.
#[derive(Clone, Copy)]
pub struct Room {
    pub terms: usize,
    pub depth: usize,
}

impl Room {
    pub const DEFINITION: Room = Room { terms: 1000, depth: 64 };
    pub const STEP: Room = Room { terms: 80, depth: 6 };
    pub const NODE: Room = Room { terms: 1, depth: 1 };
}

pub fn subscripted(name: &str, subscripts: &[String]) -> String {
    if subscripts.is_empty() { name.into() } else { format!("{name}[{}]", subscripts.join(",")) }
}

pub fn list(head: &str, items: impl IntoIterator<Item = String>) -> String {
    format!("({head} {})", items.into_iter().join(" "))
}

/// A sum, product or the like, whose inverted operands are subtracted or divide.
pub fn joined(combine: Op, operands: impl IntoIterator<Item = (String, bool)>) -> String {
    let (mut plain, mut inverted) = (Vec::new(), Vec::new());
    for (text, is_inverted) in operands {
        if is_inverted { &mut inverted } else { &mut plain }.push(text);
    }
    let whole = match plain.len() {
        0 => unit(combine, DType::I64).to_string(),
        1 => plain.remove(0),
        _ => list(combine.name(), plain),
    };
    if inverted.is_empty() {
        whole
    } else {
        list(inverse(combine).name(), [whole].into_iter().chain(inverted))
    }
}

impl Placement {
    pub(super) fn name(self) -> &'static str {
        match self {
            Placement::Compressed => "compressed",
            Placement::Dense => "dense",
            Placement::Packed => "packed",
            Placement::Inline => "inline",
            Placement::Tiled => "tiled",
        }
    }
}

/// What the tensors of a program are called.
#[derive(Clone)]
pub struct Glossary {
    inputs: Vec<String>,
    /// The names that an index cannot have, since they would read as a tensor.
    scalars: FxHashSet<String>,
    /// The terms that print as a name, where they are operands.
    pub names: FxHashMap<Id, Named>,
}

impl Glossary {
    pub fn new(program: &Checked) -> Glossary {
        let inputs = program.inputs.iter().filter(|input| input.shape.is_empty()).map(|input| &input.name);
        let statements = program.statements.iter().filter(|own| own.rank == 0).map(|own| &own.name);
        Glossary {
            inputs: program.inputs.iter().map(|input| input.name.clone()).collect(),
            scalars: inputs.chain(statements).cloned().collect(),
            names: FxHashMap::default(),
        }
    }

    /// Names the term that a statement was loaded as, unless it is a leaf or has a name.
    pub fn name_statement(&mut self, program: &Checked, graph: &Graph, statement: usize) {
        let class = graph.statements[statement].class;
        if !graph.egraph.id_to_node(class).children.is_empty() {
            self.names.entry(class).or_insert_with(|| declared(program, graph, statement));
        }
    }
}

/// A statement's name, and the order in which it has its class's axes.
pub fn declared(program: &Checked, graph: &Graph, statement: usize) -> Named {
    let axes = &graph.statements[statement].axes;
    let name = program.statements[statement].name.clone();
    Named { name, axes: (0..axes.len()).sorted_by_key(|&axis| axes[axis]).collect() }
}

/// Prints terms whose children are positions in a list of terms.
#[derive(Clone, Copy)]
pub struct Printer<'a> {
    pub graph: &'a Graph,
    pub terms: &'a [Term],
    /// The class of each term, unless the terms are the graph's own.
    pub classes: Option<&'a [Id]>,
    pub glossary: &'a Glossary,
}

impl<'a> Printer<'a> {
    pub fn new(graph: &'a Graph, glossary: &'a Glossary) -> Printer<'a> {
        Printer { graph, terms: graph.egraph.nodes(), classes: None, glossary }
    }

    fn writer(self, room: Room, taken: &'a [String]) -> Writer<'a> {
        Writer { printer: self, room, taken, indices_made: 0 }
    }

    /// A term, with indices from `i` on.
    pub fn term(self, term: &Term, room: Room) -> String {
        let mut writer = self.writer(room, &[]);
        let indices = writer.indices(term.rank);
        writer.term(term, indices)
    }

    /// Gives the term at `root` a name. If `indices` is empty they are made up.
    pub fn definition(self, root: Id, named: &Named, indices: &[String], is_alias: bool) -> Definition {
        let mut writer = self.writer(Room::DEFINITION, indices);
        let indices = if indices.is_empty() { writer.indices(named.axes.len()) } else { indices.to_vec() };
        let labels = named.axes.iter().zip(&indices).sorted().map(|(_, index)| index.clone()).collect();
        let term = if is_alias {
            writer.operand(root, labels)
        } else {
            writer.term(&self.terms[usize::from(root)], labels)
        };
        Definition { name: named.name.clone(), indices, term }
    }
}

struct Writer<'a> {
    printer: Printer<'a>,
    /// What is left.
    room: Room,
    taken: &'a [String],
    indices_made: usize,
}

impl Writer<'_> {
    fn indices(&mut self, count: usize) -> Vec<String> {
        const LETTERS: &str = "ijklmnpqrstuvw";
        let names = std::iter::repeat_with(|| {
            let number = self.indices_made;
            self.indices_made += 1;
            LETTERS
                .get(number..=number)
                .map_or_else(|| format!("i{}", number + 1 - LETTERS.len()), String::from)
        });
        let is_free =
            |name: &String| !self.taken.contains(name) && !self.printer.glossary.scalars.contains(name);
        names.filter(is_free).take(count).collect()
    }

    fn operand(&mut self, id: Id, subscripts: Vec<String>) -> String {
        let term = &self.printer.terms[usize::from(id)];
        if let Some(Named { name, axes }) = self.printer.glossary.names.get(&id) {
            subscripted(name, &axes.iter().map(|&axis| subscripts[axis].clone()).collect_vec())
        } else if !term.children.is_empty() && (self.room.terms == 0 || self.room.depth == 0) {
            "…".into()
        } else {
            self.term(term, subscripts)
        }
    }

    /// `labels` has a subscript for each axis.
    fn term(&mut self, term: &Term, mut labels: Vec<String>) -> String {
        labels.extend(self.indices(term.extents.len() - term.rank));
        let own = |position: usize| {
            let label = &labels[term.own[position]];
            if label.contains(['+', '-', '*']) { format!("{{{label}}}") } else { label.clone() }
        };
        let Room { terms, depth } = self.room;
        self.room = Room { terms: terms.saturating_sub(1), depth: depth.saturating_sub(1) };
        let mut operands = Vec::new();
        for (&child, (axes, _)) in term.children.iter().zip(&term.uses) {
            let subscripts = match &term.head {
                Head::Window(subscripts) => {
                    subscripts.iter().map(|affine| affine_text(affine, own)).collect()
                }
                _ => axes.iter().map(|&label| labels[label].clone()).collect(),
            };
            operands.push(self.operand(child, subscripts));
        }
        self.room.depth = depth;
        let folded = format!("({})", labels[term.rank..].join(" "));
        match &term.head {
            Head::Input(input) => subscripted(&self.printer.glossary.inputs[*input], &labels),
            Head::Const(value) => value.to_string().replace(['(', ')'], ""),
            Head::Index => own(0),
            Head::Constraint(constraint) => {
                let relation = if constraint.equality { Op::Eq } else { Op::Ge };
                list(relation.name(), [affine_text(&constraint.affine, own), "0".into()])
            }
            Head::View | Head::Window(_) => operands.remove(0),
            Head::Apply(Op::Cast(_)) if self.dtype(term.children[0]) == DType::Bool => list("mask", operands),
            Head::Apply(op) => list(op.name(), operands),
            Head::Join { combine, fold } => {
                let body = joined(*combine, operands.into_iter().zip(term.uses.iter().map(|used| used.1)));
                if let Some(fold) = fold { list(fold.name(), [folded, body]) } else { body }
            }
            Head::Call(routine) => {
                if *routine == Routine::SddmmMask {
                    operands[0] = format!("(mask (!= {} 0))", operands[0]);
                }
                list(routine.name(), [folded].into_iter().chain(operands))
            }
            Head::Expanded => list("expanded", operands),
            Head::Rare(_) => list("rare", operands),
            Head::Store(placement) => list("store", [placement.name().into(), operands.remove(0)]),
        }
    }

    fn dtype(&self, id: Id) -> DType {
        self.printer.graph.facts(self.printer.classes.map_or(id, |classes| classes[usize::from(id)])).dtype
    }
}
