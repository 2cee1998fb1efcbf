//! Fragments: the terms that one step computes together, and the kernel that they make.

use std::rc::Rc;

use egg::Id;
use rustc_hash::FxHashMap;

use crate::backend::Routine;
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::{
    Constraint, Fold, Kernel, Kind, Labels, NodeId, Subscript, Subscripts, renamed, spanning,
};
use crate::rules::{Axes, Graph, Head, Term, inverse, unit};

#[derive(Clone)]
pub enum Child<'g> {
    Stored(Id),
    Inline(Rc<Fragment<'g>>),
}

#[derive(Clone)]
pub struct Fragment<'g> {
    pub class: Id,
    pub term: &'g Term,
    pub children: Vec<Child<'g>>,
    /// How many terms it has, counting a shared one each time.
    pub size: usize,
}

/// A fragment as a kernel.
pub struct Built {
    pub kernel: Rc<Kernel>,
    /// The class behind each read.
    pub reads: Vec<Id>,
    pub inlined: Vec<Id>,
    /// As in [`Draft::terms`](super::recipe::Draft::terms).
    pub terms: Rc<[(Id, usize)]>,
}

impl<'g> Fragment<'g> {
    pub fn new(class: Id, term: &'g Term, children: Vec<Child<'g>>) -> Fragment<'g> {
        let size = |child: &Child| if let Child::Inline(fragment) = child { fragment.size } else { 1 };
        Fragment { class, term, size: 1 + children.iter().map(size).sum::<usize>(), children }
    }

    /// Each child, at any depth.
    pub fn descendants(&self) -> Vec<&Child<'g>> {
        let mut all: Vec<&Child> = self.children.iter().collect();
        let mut next = 0;
        while let Some(&child) = all.get(next) {
            if let Child::Inline(inner) = child {
                all.extend(&inner.children);
            }
            next += 1;
        }
        all
    }

    /// The same fragment with each use of one class replaced.
    pub fn with(&self, class: Id, replacement: &Child<'g>) -> Fragment<'g> {
        let replace = |child: &Child<'g>| match child {
            _ if child.class() == class && !matches!(self.term.head, Head::Window(_)) => replacement.clone(),
            Child::Inline(inner) => Child::Inline(Rc::new(inner.with(class, replacement))),
            Child::Stored(_) => child.clone(),
        };
        Fragment::new(self.class, self.term, self.children.iter().map(replace).collect())
    }

    /// The kernel, unless it needs more labels than one can have.
    pub fn build(&self, graph: &Graph) -> Option<Built> {
        let kernel = Kernel {
            extents: self.term.extents[..self.term.rank].to_vec(),
            rank: self.term.rank,
            ..Kernel::default()
        };
        let mut builder =
            Builder { graph, kernel, reads: Vec::new(), done: FxHashMap::default(), terms: Vec::new() };
        builder.kernel.root = builder.fragment(self, (0..self.term.rank).collect())?;
        let inlined = builder.terms.iter().map(|&(class, _)| class).collect();
        builder.record(self);
        Some(Built {
            kernel: Rc::new(builder.kernel),
            reads: builder.reads,
            inlined,
            terms: builder.terms.into(),
        })
    }
}

impl Child<'_> {
    pub fn class(&self) -> Id {
        match self {
            Child::Stored(class) => *class,
            Child::Inline(fragment) => fragment.class,
        }
    }
}

struct Builder<'g> {
    graph: &'g Graph,
    kernel: Kernel,
    reads: Vec<Id>,
    /// The node of each class inlined so far, at these labels.
    done: FxHashMap<(Id, Axes), NodeId>,
    terms: Vec<(Id, usize)>,
}

impl Builder<'_> {
    fn record(&mut self, fragment: &Fragment) {
        self.terms.push((fragment.class, self.graph.index_of(fragment.class, fragment.term)));
    }

    fn read(&mut self, class: Id, subscripts: Subscripts) -> NodeId {
        let known = self.reads.iter().zip(&self.kernel.reads).position(|read| read == (&class, &subscripts));
        let read = known.unwrap_or_else(|| {
            self.reads.push(class);
            self.kernel.reads.push(subscripts);
            self.reads.len() - 1
        });
        self.kernel.push(Kind::Read(read), self.graph.facts(class).dtype)
    }

    fn child(&mut self, child: &Child, axes: Axes) -> Option<NodeId> {
        let fragment = match child {
            Child::Stored(class) => {
                return Some(self.read(*class, axes.into_iter().map(Subscript::Label).collect()));
            }
            Child::Inline(fragment) => fragment,
        };
        let key = (fragment.class, axes);
        if let Some(&node) = self.done.get(&key) {
            return Some(node);
        }
        let node = self.fragment(fragment, key.1.clone())?;
        self.record(fragment);
        self.done.insert(key, node);
        Some(node)
    }

    fn constant(&mut self, value: Scalar) -> NodeId {
        self.kernel.push(Kind::Const(value), value.dtype())
    }

    fn fragment(&mut self, fragment: &Fragment, mut labels: Axes) -> Option<NodeId> {
        let (term, dtype) = (fragment.term, self.graph.facts(fragment.class).dtype);
        for &extent in &term.extents[term.rank..] {
            labels.push(self.kernel.extents.len());
            self.kernel.extents.push(extent);
        }
        if self.kernel.extents.len() > Labels::CAPACITY {
            return None;
        }
        let own = |position: usize| labels[term.own[position]];
        if let Head::Window(subscripts) = &term.head {
            let class = fragment.children[0].class();
            let subscripts =
                subscripts.iter().zip(&self.graph.facts(class).shape).map(|(subscript, &extent)| {
                    let affine = renamed(subscript, own);
                    spanning(&affine, &self.kernel.extents, extent)
                        .map_or_else(|| Subscript::Affine(Box::new(affine)), Subscript::Label)
                });
            return Some(self.read(class, subscripts.collect()));
        }
        let mut operands = Vec::with_capacity(fragment.children.len());
        for (child, (axes, _)) in fragment.children.iter().zip(&term.uses) {
            operands.push(self.child(child, axes.iter().map(|&label| labels[label]).collect())?);
        }
        let (combine, fold) = match &term.head {
            Head::Const(value) => return Some(self.constant(*value)),
            Head::Index => return Some(self.kernel.push(Kind::Index(own(0)), dtype)),
            Head::Constraint(Constraint { affine, equality }) => {
                return Some(self.kernel.push(
                    Kind::Constraint(Constraint { affine: renamed(affine, own), equality: *equality }),
                    dtype,
                ));
            }
            Head::View | Head::Expanded | Head::Rare(_) => return Some(operands[0]),
            Head::Apply(op) => return Some(self.kernel.apply(*op, &operands)),
            Head::Join { combine, fold } => (*combine, *fold),
            Head::Call(routine) => {
                if *routine == Routine::SddmmMask {
                    let zero = self.constant(Scalar::zero(dtype));
                    let is_stored = self.kernel.apply(Op::Ne, &[operands[0], zero]);
                    operands[0] = self.kernel.apply(Op::Cast(dtype), &[is_stored]);
                }
                (Op::Mul, Some(Reduction::Sum))
            }
            Head::Input(_) | Head::Window(_) | Head::Store(_) => {
                unreachable!("{:?} is never inlined", term.head)
            }
        };
        let body = self.combine(term, combine, &operands, dtype);
        let Some(reduction) = fold else { return Some(body) };
        let is_floored = reduction == Reduction::Max && self.graph.facts(fragment.class).nonnegative;
        let identity = if is_floored { Scalar::zero(dtype) } else { reduction.identity(dtype) };
        let fold = Fold { reduction, identity, labels: labels[term.rank..].iter().copied().collect() };
        Some(self.kernel.push(Kind::Reduce(fold, body), dtype))
    }

    fn is_mask(&self, node: NodeId) -> bool {
        matches!(&self.kernel.nodes[node].kind, Kind::Apply(Op::Cast(_), from) if self.kernel.nodes[from[0]].dtype == DType::Bool)
    }

    fn combine(&mut self, term: &Term, combine: Op, nodes: &[NodeId], dtype: DType) -> NodeId {
        let mut operands: Vec<(NodeId, bool)> =
            nodes.iter().zip(&term.uses).map(|(&node, &(_, inverted))| (node, inverted)).collect();
        let keeps_order = self.graph.egraph.analysis.keeps_order(&term.head, dtype);
        // Few labels first, so that partial results can leave inner loops. Masks last, to cover all the rest.
        let commuting = operands.len().min(if keeps_order { 2 } else { usize::MAX });
        operands[..commuting].sort_by_key(|&(node, inverted)| {
            (
                combine == Op::Mul && !inverted && self.is_mask(node),
                self.kernel.nodes[node].labels.len(),
                inverted,
            )
        });
        if let Some(plain) = operands[..commuting].iter().position(|&(_, inverted)| !inverted) {
            operands[..=plain].rotate_right(1);
        } else {
            operands.insert(0, (self.constant(unit(combine, dtype)), false));
        }
        let absorbs = self.graph.egraph.analysis.absorbs(
            &term.head,
            dtype,
            operands.iter().any(|&(_, inverted)| inverted),
        );
        operands[1..].iter().fold(operands[0].0, |all, &(next, inverted)| match absorbs {
            Some(reduction) => self.kernel.push(Kind::Absorb(reduction, [all, next]), dtype),
            None => self.kernel.apply(if inverted { inverse(combine) } else { combine }, &[all, next]),
        })
    }
}
