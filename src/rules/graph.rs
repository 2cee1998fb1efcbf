//! The e-graph, with the canonical labelling that lets renamed and transposed copies share a class.

use egg::{Analysis, EGraph, Id, Language};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::{Facts, Knowledge, density, unfolded};
use super::term::{Axes, Form, Head, Operand, Placement, Term};
use crate::element::Scalar;
use crate::kernel::{Label, Labels};

/// A term in the order that it was added, which is the order that rules meet it in.
#[derive(Clone, Debug)]
pub struct Added {
    pub class: Id,
    pub term: Term,
}

#[derive(Clone)]
pub struct Graph {
    pub egraph: EGraph<Term, Knowledge>,
    pub added: Vec<Added>,
    /// How many of `added` come from the program as written.
    pub written_count: usize,
    /// The class of each statement, with its axes in terms of the statement's own.
    pub statements: Vec<Operand>,
    /// The products that distribution has made.
    pub multiplied_out: Vec<Id>,
    /// Classes that must have the same bits wherever they are read. Rules do not look into them, and they are stored once.
    pub sealed: Vec<Id>,
    /// For each canonical term, its class and the term's label on each of that class's axes.
    canonical: FxHashMap<Term, Operand>,
}

/// Spells `form` with its result's axes labelled as in `axes`, which is extended by the free labels it lacks.
fn spell(form: &Form, extents: &[usize], axes: &mut Axes) -> Term {
    let mut folded = Axes::new();
    let mut note = |label: Label, axes: &mut Axes| {
        let list = if form.folded.contains(&label) { &mut folded } else { axes };
        if !list.contains(&label) {
            list.push(label);
        }
    };
    form.labels().chain(form.folded.iter().copied()).for_each(|label| note(label, axes));
    let number = |label: &Label| {
        axes.iter().chain(&folded).position(|other| other == label).expect("every label was noted")
    };
    Term {
        head: form.head.clone(),
        children: form.operands.iter().map(|operand| operand.class).collect(),
        uses: form
            .operands
            .iter()
            .map(|operand| (operand.axes.iter().map(number).collect(), operand.inverted))
            .collect(),
        own: form.own.iter().map(number).collect(),
        rank: axes.len(),
        extents: axes.iter().chain(&folded).map(|&label| extents[label]).collect(),
    }
}

/// Orders a join's operands in a way that does not depend on the names of its labels.
fn sort_operands(form: &mut Form) {
    form.operands.sort_by_key(|operand| (operand.inverted, operand.class));
    let uses: SmallVec<Label, 16> = form.labels().collect();
    for next in 0..form.operands.len() {
        let (done, rest) = form.operands.split_at_mut(next);
        let twins = rest
            .iter()
            .take_while(|other| (other.inverted, other.class) == (rest[0].inverted, rest[0].class))
            .count();
        if twins > 1 {
            let describe = |label: &Label| {
                let first_use =
                    done.iter().flat_map(|operand| &operand.axes).position(|other| other == label);
                (
                    first_use.unwrap_or(usize::MAX),
                    form.folded.contains(label),
                    uses.iter().filter(|&other| other == label).count(),
                )
            };
            let least = (0..twins)
                .min_by_key(|&twin| rest[twin].axes.iter().map(describe).collect::<SmallVec<_, 4>>());
            rest.swap(0, least.unwrap_or(0));
        }
    }
}

impl Graph {
    pub fn new(knowledge: Knowledge) -> Graph {
        Graph {
            egraph: EGraph::new(knowledge),
            added: Vec::new(),
            written_count: 0,
            statements: Vec::new(),
            multiplied_out: Vec::new(),
            sealed: Vec::new(),
            canonical: FxHashMap::default(),
        }
    }

    /// The same graph, which from now on records why terms are equal. No rule may have run yet.
    pub fn explained(mut self) -> Graph {
        let empty = EGraph::new(self.egraph.analysis.clone()).with_explanations_enabled();
        let plain = std::mem::replace(&mut self.egraph, empty.without_explanation_length_optimization());
        for (id, term) in plain.nodes().iter().enumerate() {
            assert_eq!(self.egraph.add_uncanonical(term.clone()), Id::from(id), "loading merges nothing");
        }
        self.egraph.rebuild();
        self
    }

    /// The fill that `form` would have as a class of its own.
    pub fn fill_of(&mut self, form: &Form, extents: &[usize]) -> Option<Scalar> {
        Knowledge::make(&mut self.egraph, &spell(form, extents, &mut Axes::new()), Id::from(0)).fill()
    }

    pub fn facts(&self, class: Id) -> &Facts {
        &self.egraph[class].data
    }

    pub fn terms(&self, class: Id) -> &[Term] {
        &self.egraph[class].nodes
    }

    /// The index of `term`, which must be a reference into [`terms`](Graph::terms) of `class`.
    pub fn index_of(&self, class: Id, term: &Term) -> usize {
        self.terms(class).element_offset(term).expect("the e-node is in this class")
    }

    pub fn find(&self, class: Id) -> Id {
        self.egraph.find(class)
    }

    /// How many combinations of coordinates a term has to visit, if each operand is stored.
    pub fn visits(&self, term: &Term) -> f64 {
        let children: SmallVec<&Facts, 4> = term.children.iter().map(|&child| self.facts(child)).collect();
        let volume = Labels::below(term.extents.len()).volume(&term.extents);
        volume * density(&unfolded(&self.egraph.analysis, term, &children))
    }

    pub fn is_multiplied_out(&self, class: Id) -> bool {
        self.multiplied_out.iter().any(|&product| self.find(product) == self.find(class))
    }

    pub fn is_sealed(&self, class: Id) -> bool {
        self.sealed.iter().any(|&sealed| self.find(sealed) == self.find(class))
    }

    pub fn offers(&self, class: Id, placement: Placement) -> bool {
        self.terms(class).iter().any(|term| term.head == Head::Store(placement))
    }

    fn insert(&mut self, term: Term) -> Id {
        let before = self.egraph.total_size();
        let class = self.egraph.add_uncanonical(term.clone());
        if self.egraph.total_size() > before {
            self.added.push(Added { class, term });
        }
        class
    }

    /// The canonical term for `form`, and the form's label on each of that term's axes.
    fn canonicalize(&self, form: &mut Form, extents: &[usize]) -> (Term, Axes) {
        form.operands.iter_mut().for_each(|operand| operand.class = self.egraph.find(operand.class));
        if let (Head::Join { .. }, [first, ..]) = (&form.head, &form.operands[..]) {
            // The first two addends of an ordered sum still commute.
            let is_ordered = self.egraph.analysis.keeps_order(&form.head, self.facts(first.class).dtype);
            let later =
                form.operands.split_off(if is_ordered { 2 } else { usize::MAX }.min(form.operands.len()));
            sort_operands(form);
            form.operands.extend(later);
        }
        let mut axes = Axes::new();
        (spell(form, extents, &mut axes), axes)
    }

    /// The very term, and not its class's leader, so that explanations name it.
    fn lookup(&self, term: &Term, axes: &[Label]) -> Option<Operand> {
        let known = self.canonical.get(term)?;
        Some(Operand::new(known.class, known.axes.iter().map(|&axis| axes[axis])))
    }

    /// The class for `form`, whose labels have these extents.
    pub fn add(&mut self, mut form: Form, extents: &[usize]) -> Operand {
        let (term, axes) = self.canonicalize(&mut form, extents);
        let known = self.lookup(&term, &axes);
        known.map(|known| Operand { class: self.find(known.class), ..known }).unwrap_or_else(|| {
            let class = self.insert(term.clone());
            self.canonical.insert(term, Operand::new(class, 0..axes.len()));
            Operand::new(class, axes)
        })
    }

    /// Records that `form` equals `class`, whose axes are the labels from 0. Returns whether that is news.
    pub fn equate(&mut self, class: Id, mut form: Form, extents: &[usize], rule: &str) -> bool {
        let rank = self.facts(class).shape.len();
        if form.head == Head::View {
            return self.link(class, form.operands.remove(0), rule);
        }
        let (term, axes) = self.canonicalize(&mut form, extents);
        let known = self.lookup(&term, &axes);
        if let Some(known) = known.or_else(|| (axes.len() < rank).then(|| self.add(form.clone(), extents))) {
            return self.link(class, known, rule);
        }
        let member = self.insert(spell(&form, extents, &mut (0..rank).collect()));
        self.remember(term, &axes, member);
        self.egraph.union_trusted(class, member, rule)
    }

    /// Like [`equate`](Graph::equate), but one way: `form` may stand for `class`, and not the reverse.
    pub fn refine(&mut self, class: Id, form: Form, extents: &[usize], rule: &str) -> bool {
        let other = if form.head == Head::View { form.operands[0].clone() } else { self.add(form, extents) };
        if self.find(other.class) == self.find(class) {
            return false;
        }
        let shape = self.facts(class).shape.clone();
        let view = self.insert(spell(&Form::view(other), &shape, &mut (0..shape.len()).collect()));
        self.egraph.union_trusted(class, view, rule)
    }

    /// Notes that `term`, whose axes are these of `class`, is in that class.
    fn remember(&mut self, term: Term, axes: &[Label], class: Id) {
        let position =
            |axis: Label| axes.iter().position(|&label| label == axis).expect("the term has every axis");
        self.canonical.insert(term, Operand::new(class, (0..axes.len()).map(position)));
    }

    /// A view of `operand` with this shape.
    pub fn view(&mut self, operand: Operand, shape: &[usize]) -> Id {
        if operand.axes.iter().copied().eq(0..shape.len()) {
            return operand.class;
        }
        self.insert(spell(&Form::view(operand), shape, &mut (0..shape.len()).collect()))
    }

    fn link(&mut self, member: Id, other: Operand, rule: &str) -> bool {
        let (class, twin) = (self.find(member), self.find(other.class));
        // An expansion that can cancel must stay behind the term that marks it.
        let expands = |from: Id, to: Id| {
            self.terms(from)
                .iter()
                .any(|term| term.head == Head::Expanded && self.find(term.children[0]) == to)
        };
        if class == twin || expands(class, twin) || expands(twin, class) {
            return false;
        }
        let shape = self.facts(class).shape.clone();
        let inverse: Option<Axes> =
            (0..shape.len()).map(|axis| other.axes.iter().position(|&label| label == axis)).collect();
        let view = self.view(other.clone(), &shape);
        let is_news = self.egraph.union_trusted(member, view, rule);
        if let Some(inverse) =
            inverse.filter(|inverse| inverse.len() == other.axes.len() && self.find(class) != self.find(twin))
        {
            let shape = self.facts(twin).shape.clone();
            let back = self.view(Operand::new(class, inverse), &shape);
            self.egraph.union_trusted(twin, back, rule);
        }
        is_news
    }

    pub fn offer(&mut self, class: Id, placement: Placement, rule: &str) -> bool {
        let shape = self.facts(class).shape.clone();
        let stored = Form::new(Head::Store(placement), [Operand::new(class, 0..shape.len())]);
        let member = self.egraph.add_uncanonical(spell(&stored, &shape, &mut Axes::new()));
        self.egraph.union_trusted(class, member, rule)
    }

    /// Restores egg's invariants, and merges the terms that unions have made equal up to labelling.
    pub fn rebuild(&mut self) {
        self.egraph.rebuild();
        let is_stale =
            |graph: &Graph, term: &Term| term.children().iter().any(|&child| graph.find(child) != child);
        for position in 0..self.added.len() {
            let Added { class, term } = &self.added[position];
            if !is_stale(self, term) || term.head == Head::View {
                continue;
            }
            let (class, extents) = (*class, term.extents.clone());
            let mut form = Form::of(term, &(0..extents.len()).collect::<Axes>());
            let (canonical, axes) = self.canonicalize(&mut form, &extents);
            self.added[position].term = spell(&form, &extents, &mut (0..axes.len()).collect());
            match self.lookup(&canonical, &axes) {
                Some(twin) => _ = self.link(class, twin, "share-renamed"),
                None => self.remember(canonical, &axes, class),
            }
        }
        self.egraph.rebuild();
    }
}
