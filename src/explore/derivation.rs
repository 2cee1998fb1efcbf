//! Chains of named rules, read from egg's explanations.
//!
//! Flattening an explanation writes the whole term out at each step, which can be exponentially
//! long. So each step here shows only the part that it rewrites, and a shared step comes once.

use std::fmt;
use std::rc::Rc;

use egg::{Id, Language, TreeTerm};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::premises::Premises;
use super::print::{Glossary, Printer, Room};
use crate::lang::checked::Checked;
use crate::rules::{Graph, Rule, Term};

const MOST_STEPS: usize = 500;
/// egg recurses along its terms, which a long program makes deep. Stack is only committed when used.
const STACK_PER_TERM: usize = 4 << 10;
const LEAST_STACK: usize = 1 << 20;

/// The rules that turn one term into another, in order.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Derivation {
    /// The first 500 steps.
    pub steps: Vec<DerivationStep>,
    /// How many more there are.
    pub omitted: usize,
}

/// One use of a rule, on a part of the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct DerivationStep {
    /// The rule's name.
    pub rule: String,
    /// Whether it is read from right to left.
    pub reversed: bool,
    /// The part, as an s-expression.
    pub before: String,
    /// What it equals.
    pub after: String,
}

impl Derivation {
    /// The rules' names, each once, in order of first use.
    pub fn rules(&self) -> Vec<&str> {
        self.steps.iter().map(|step| step.rule.as_str()).unique().collect()
    }

    pub(super) fn push(&mut self, step: impl FnOnce() -> DerivationStep) {
        if self.steps.len() < MOST_STEPS {
            self.steps.push(step());
        } else {
            self.omitted += 1;
        }
    }
}

impl fmt::Display for Derivation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for DerivationStep { rule, reversed, before, after } in &self.steps {
            writeln!(f, "{rule}{}\n    {before}\n  = {after}", if *reversed { ", reversed" } else { "" })?;
        }
        if self.omitted > 0 { writeln!(f, "and {} more steps", self.omitted) } else { Ok(()) }
    }
}

/// The name of the rule that labelled a union.
pub fn rule_name<'a>(rules: &[Rule<'a>], label: &'a str) -> &'a str {
    label.parse().map_or(label, |position: usize| rules[position].name)
}

/// The steps from the first term of each pair to the second, which must be in the same class.
pub fn derive(program: &Checked, graph: &mut Graph, rules: &[Rule], pairs: &[(Id, Id)]) -> Derivation {
    let stack = LEAST_STACK + STACK_PER_TERM * graph.egraph.nodes().len();
    let unions = stacker::grow(stack, || {
        let ids = graph.egraph.nodes().iter().cloned().zip((0..).map(Id::from)).collect();
        let premises = Premises::new(graph);
        let mut reader = Reader {
            graph,
            ids,
            premises,
            ends: FxHashMap::default(),
            seen: FxHashSet::default(),
            unions: Vec::new(),
        };
        pairs.iter().for_each(|&(from, to)| reader.explain(from, to));
        reader.unions
    });
    let mut glossary = Glossary::new(program);
    (0..program.statements.len()).for_each(|statement| glossary.name_statement(program, graph, statement));
    let print = |id: Id| Printer::new(graph, &glossary).term(graph.egraph.id_to_node(id), Room::STEP);
    let mut derivation = Derivation::default();
    for Union { label, reversed, from, to } in unions {
        let rule = rule_name(rules, label).into();
        derivation.push(|| DerivationStep { rule, reversed, before: print(from), after: print(to) });
    }
    derivation
}

struct Union {
    label: &'static str,
    reversed: bool,
    from: Id,
    to: Id,
}

struct Reader<'a> {
    graph: &'a mut Graph,
    /// egg's explanations hold terms, but not their ids.
    ids: FxHashMap<Term, Id>,
    premises: Premises,
    /// The term that each tree of the current explanation ends with.
    ends: FxHashMap<*const TreeTerm<Term>, Id>,
    seen: FxHashSet<(Id, Id)>,
    unions: Vec<Union>,
}

impl Reader<'_> {
    fn explain(&mut self, from: Id, to: Id) {
        if from != to {
            let explanation = self.graph.egraph.explain_id_equivalence(from, to);
            let outer = std::mem::take(&mut self.ends);
            self.chain(&explanation.explanation_trees);
            self.ends = outer;
        }
    }

    /// Notes the unions in a chain of equal terms, and returns the last term.
    fn chain(&mut self, trees: &[Rc<TreeTerm<Term>>]) -> Id {
        let mut current = self.end(&trees[0]);
        for tree in &trees[1..] {
            let (from, to) = (current, self.end(tree));
            current = to;
            let Some(label) = tree.forward_rule.or(tree.backward_rule) else { continue };
            if !self.seen.insert((from.min(to), from.max(to))) {
                continue;
            }
            let reversed = tree.forward_rule.is_none();
            let (left, right) = if reversed { (to, from) } else { (from, to) };
            let union = Union { label: label.as_str(), reversed, from, to };
            let start = self.unions.len();
            for (operand, opened) in self.premises.of(self.graph, left, right) {
                self.explain(operand, opened);
            }
            self.unions.insert(if reversed { start } else { self.unions.len() }, union);
        }
        current
    }

    fn end(&mut self, tree: &Rc<TreeTerm<Term>>) -> Id {
        if let Some(&known) = self.ends.get(&Rc::as_ptr(tree)) {
            return known;
        }
        let mut proofs = tree.child_proofs.iter();
        let term =
            tree.node.clone().map_children(|_| self.chain(proofs.next().expect("each child has a proof")));
        let id = self.ids[&term];
        self.ends.insert(Rc::as_ptr(tree), id);
        id
    }
}
