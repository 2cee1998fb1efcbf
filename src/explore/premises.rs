//! What a rule saw in its operands' classes.
//!
//! A rule such as `flatten` may open an operand as a term that an earlier rule put in its class.
//! egg records only the union, so that earlier rule would be missing from the derivation. The term
//! that was opened is taken to be the one whose operands lie nearest the top of the rule's result.

use egg::Id;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rules::{Graph, Head};

/// How many terms deep both sides of a step are looked into.
const DEEPEST: usize = 4;
/// The distance of an operand that is nowhere in the result.
const MISSING: f64 = DEEPEST as f64 + 1.0;

pub struct Premises {
    /// Every term of each class, oldest first.
    members: FxHashMap<Id, Vec<Id>>,
}

impl Premises {
    pub fn new(graph: &Graph) -> Premises {
        let mut members: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        for (id, term) in (0..).map(Id::from).zip(graph.egraph.nodes()) {
            if !matches!(term.head, Head::Store(_) | Head::Call(_)) {
                members.entry(graph.find(id)).or_default().push(id);
            }
        }
        Premises { members }
    }

    /// For a rule that rewrote `left` to `right`: operands, each with the equal term that it was taken as.
    pub fn of(&self, graph: &Graph, left: Id, right: Id) -> Vec<(Id, Id)> {
        let children = |id: Id| graph.egraph.id_to_node(id).children.iter().copied();
        let (mut depths, mut level) = (FxHashMap::default(), vec![right]);
        let mut kept = FxHashSet::default();
        for depth in 0..=DEEPEST {
            kept.extend(level.iter().copied());
            level.retain(|&id| depths.entry(graph.find(id)).or_insert((depth, id)).0 == depth);
            level = level.into_iter().flat_map(children).unique().collect();
        }
        let mut search =
            Search { premises: self, graph, newest: left.max(right), depths, best: FxHashMap::default() };
        let (mut pending, mut found) = (children(left).collect_vec(), Vec::new());
        let mut seen = FxHashSet::default();
        while let Some(operand) = pending.pop() {
            let class = graph.find(operand);
            if kept.contains(&operand) || !seen.insert(class) {
                continue;
            }
            if let Some(&(_, twin)) = search.depths.get(&class) {
                found.push((operand, twin));
            } else if let (_, Some(opened)) = search.nearest(operand, DEEPEST) {
                found.push((operand, opened));
                pending.extend(children(opened));
            }
        }
        found
    }
}

struct Search<'a> {
    premises: &'a Premises,
    graph: &'a Graph,
    /// The rule cannot have seen a later term.
    newest: Id,
    /// How deep each class lies in the result, and as which term.
    depths: FxHashMap<Id, (usize, Id)>,
    best: FxHashMap<(Id, usize), (f64, Option<Id>)>,
}

impl Search<'_> {
    /// How far down the result an operand's parts lie, and the term that it has to be opened as.
    fn nearest(&mut self, operand: Id, reach: usize) -> (f64, Option<Id>) {
        let (graph, class) = (self.graph, self.graph.find(operand));
        if let Some(&(depth, _)) = self.depths.get(&class) {
            return (depth as f64, None);
        } else if let Some(&known) = self.best.get(&(operand, reach)) {
            return known;
        }
        let mut best = (MISSING, None);
        let (members, newest) = (&self.premises.members[&class], self.newest);
        for &id in [&operand].into_iter().chain(members).filter(|&&id| reach > 0 && id <= newest) {
            let children = &graph.egraph.id_to_node(id).children;
            let total: f64 = children.iter().map(|&child| self.nearest(child, reach - 1).0).sum();
            // Opening costs a little, so that the shortest way wins.
            let distance = total / children.len() as f64 + 0.1;
            if !children.is_empty() && distance < best.0 {
                best = (distance, Some(id));
            }
        }
        self.best.insert((operand, reach), best);
        best
    }
}
