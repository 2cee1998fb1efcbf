//! Builds the loops for a kernel in a given order.
//!
//! Every order works for every mix of formats: a level that cannot be iterated in its turn is
//! searched once its subscripts are known. Whether a conversion is cheaper is the extractor's call.

use super::nest::*;
use super::support::{Region, Support};
use super::{Fold, Kernel, Kind, Label, Labels, Lattice, NodeId, Subscript, order};
use crate::element::Scalar;
use crate::ir::Listing;

/// The longest axis that gets a dense workspace. Longer ones are merged or sorted instead.
const LONGEST_WORKSPACE: usize = 1 << 27;

/// A kernel with its operands' formats.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kernel: &'a Kernel,
    pub operands: &'a [Operand<'a>],
    /// The result's fill, if it has one.
    pub fill: Option<Scalar>,
    /// Whether each of the device's workers takes a long range of rows, and can have dense rows of its own.
    pub workspaces: bool,
}

impl Request<'_> {
    fn walkers(&self) -> Vec<usize> {
        let path = |read: usize| self.operands[read].path(self.kernel, read);
        let alike =
            |a: usize, b: usize| self.operands[a].pattern == self.operands[b].pattern && path(a) == path(b);
        (0..self.operands.len())
            .map(|read| (0..read).find(|&first| alike(first, read)).unwrap_or(read))
            .collect()
    }

    /// The result's labels in the order of `read`'s levels, if its pattern covers the result's entries.
    pub fn pattern_order(&self, read: usize) -> Option<order::Order> {
        let (kernel, operand) = (self.kernel, &self.operands[read]);
        let labels = operand.path(kernel, read).into_iter().map(|subscript| match subscript {
            Subscript::Label(label) => Some(*label),
            Subscript::Affine(_) => None,
        });
        let labels: order::Order = labels.collect::<Option<_>>()?;
        let spans_result =
            labels.len() == kernel.rank && kernel.labels_read(read) == Labels::below(kernel.rank);
        if !spans_result || !operand.is_sparse() || operand.ty.format.is_padded() {
            return None;
        }
        let walkers = self.walkers();
        let support = Lattice::of(kernel, kernel.root, |id| match kernel.nodes[id].kind {
            Kind::Read(other) if walkers[other] == read => {
                Some(Support { fill: self.operands[other].ty.fill, region: Lattice::Stored(read) })
            }
            _ => None,
        })?;
        support.fill.same_as(self.fill?).then_some(labels)
    }

    /// The nest for these outer loops, unless they cannot produce this target.
    pub fn schedule(&self, order: &[Label], target: Target) -> Option<Nest> {
        let kernel = self.kernel;
        let (fold, body) = kernel.outer_fold();
        let writes = order.iter().rposition(|&label| label < kernel.rank).map_or(0, |last| last + 1);
        // A scalar result is folded into, so that its outermost loop can be divided.
        let scattering = fold.filter(|_| writes > kernel.rank || kernel.rank == 0);
        let blank = scattering.map(|fold| fold.identity).or(self.fill);
        let writing = match &target {
            Target::Dense(_) | Target::Pattern(_) if scattering.is_none() => Writing::Store,
            Target::Dense(_) => Writing::Fold,
            Target::Pattern(_) => return None,
            Target::Assembled(_) if !blank?.same_as(self.fill?) => return None,
            Target::Assembled(axes) => match axes.split_last()? {
                _ if order.starts_with(axes) => Writing::Append,
                (&last, outer) if order.starts_with(outer) && self.has_workspace(last) => {
                    Writing::Workspace(Listing::Marked)
                }
                _ => Writing::Unordered,
            },
        };
        let mut scheduler = Scheduler {
            request: self,
            walkers: self.walkers(),
            depths: vec![0; self.operands.len()],
            entered: vec![0; self.operands.len()],
            computed: vec![false; kernel.nodes.len()],
            bound: Labels::NONE,
            spreads: Vec::new(),
            driver: if let Target::Pattern(read) = target { Some(read) } else { None },
            blank,
            skips: false,
        };
        let mut entry = Scope { descents: scheduler.descend(None), ..Scope::default() };
        scheduler.fill(&mut entry, Chain { order, writes, fold, body });
        let needs_blank = writing != Writing::Store || scheduler.skips;
        let blank = blank.filter(|_| needs_blank);
        Some(Nest { walkers: scheduler.walkers, target, writing, blank, entry, flat: Labels::NONE })
    }

    /// A nest, and the others that have the same loops.
    pub fn variants(&self, nest: Nest) -> Vec<Nest> {
        if let Writing::Workspace(_) = nest.writing {
            return Listing::ALL
                .map(|listing| Nest { writing: Writing::Workspace(listing), ..nest.clone() })
                .into();
        }
        self.flattened(&nest).into_iter().chain([nest]).collect()
    }

    fn has_workspace(&self, label: Label) -> bool {
        self.workspaces && self.kernel.extents[label] <= LONGEST_WORKSPACE
    }
}

/// The loops still to be opened around `body`. The first `writes` stand outside the result's write.
#[derive(Clone, Copy)]
struct Chain<'a> {
    order: &'a [Label],
    writes: usize,
    fold: Option<Fold>,
    body: NodeId,
}

struct Scheduler<'a> {
    request: &'a Request<'a>,
    walkers: Vec<usize>,
    /// How many levels each walker has entered, and inside how many loops it entered the last.
    depths: Vec<usize>,
    entered: Vec<usize>,
    computed: Vec<bool>,
    bound: Labels,
    /// Walkers to spread, each with the number of loops around the scope that does it.
    spreads: Vec<(usize, usize)>,
    /// The read whose pattern the result takes.
    driver: Option<usize>,
    blank: Option<Scalar>,
    /// Whether some cell of the result may go unwritten.
    skips: bool,
}

impl Scheduler<'_> {
    /// Takes every walker as deep as the bound labels allow.
    fn descend(&mut self, label: Option<Label>) -> smallvec::SmallVec<Descent, 4> {
        let mut descents = smallvec::SmallVec::new();
        for (walker, operand) in
            self.request.operands.iter().enumerate().filter(|&(read, _)| self.walkers[read] == read)
        {
            let first = self.depths[walker];
            for (level, stored) in operand.ty.format.levels().iter().enumerate().skip(first) {
                let subscript = &self.request.kernel.reads[walker][stored.axis];
                if !subscript.labels().within(self.bound) {
                    break;
                }
                let entry = match subscript {
                    _ if operand.is_full(level) => Entry::Locate,
                    Subscript::Label(own) if level == first && Some(*own) == label => Entry::Iterate,
                    _ => Entry::Search,
                };
                descents.push(Descent { walker, level, entry });
                self.depths[walker] = level + 1;
            }
        }
        descents
    }

    /// Computes what can be computed in `scope`, and opens the chain's next loop inside it.
    fn fill(&mut self, scope: &mut Scope, chain: Chain) {
        let depth = self.bound.len();
        scope.descents.iter().for_each(|descent| self.entered[descent.walker] = depth);
        self.hoist(chain.body, &mut scope.values);
        if !chain.order.is_empty() {
            scope.next = Some(Box::new(self.open(chain)));
        }
        scope
            .spreads
            .extend(self.spreads.extract_if(.., |&mut (_, at)| at == depth).map(|(walker, _)| walker));
    }

    /// Schedules each node under `body` whose labels are all bound.
    fn hoist(&mut self, body: NodeId, values: &mut Vec<Value>) {
        let Request { kernel, operands, .. } = *self.request;
        let mut needed: smallvec::SmallVec<bool, 64> = std::iter::repeat_n(false, body + 1).collect();
        needed[body] = true;
        for id in (0..=body).rev() {
            if needed[id] && !self.computed[id] {
                kernel.nodes[id].kind.children().iter().for_each(|&child| needed[child] = true);
            }
        }
        for (id, node) in kernel.nodes[..=body].iter().enumerate() {
            if !needed[id] || self.computed[id] || !node.labels.within(self.bound) {
                continue;
            }
            let loops = if let Kind::Reduce(fold, body) = node.kind {
                let (mut order, mut bound) = (order::Order::new(), self.bound);
                while let Some(label) = order::next_label(kernel, operands, bound, fold.labels - bound) {
                    order.push(label);
                    bound |= Labels::of(label);
                }
                Some(Box::new(self.open(Chain { order: &order, writes: 0, fold: Some(fold), body })))
            } else {
                None
            };
            self.computed[id] = true;
            values.push(Value { node: id, loops });
        }
    }

    fn open(&mut self, chain: Chain) -> Loop {
        let (kernel, label) = (self.request.kernel, chain.order[0]);
        let inner = Chain { order: &chain.order[1..], writes: chain.writes.saturating_sub(1), ..chain };
        let outside = self.bound;
        self.bound |= Labels::of(label);
        let mut scope = Scope { descents: self.descend(Some(label)), ..Scope::default() };

        // What one coordinate outside the support amounts to, after the folds inside this loop.
        let folded: Labels = inner.order[inner.writes..].iter().copied().collect();
        let support =
            self.support(chain.body, label, &scope.descents).map(|Support { fill, region }| Support {
                fill: chain.fold.map_or(fill, |fold| kernel.repeat(fold.reduction, fill, folded)),
                region,
            });
        let (role, visited) = match (chain.fold, self.driver) {
            (Some(fold), _) if chain.writes == 0 => {
                let skipped =
                    support.as_ref().map(|support| support.fill).filter(|fill| !fill.same_as(fold.identity));
                (Role::Fold { fold, skipped }, support.map(|support| support.region))
            }
            (_, Some(driver)) => {
                let iterated =
                    scope.descents.iter().any(|step| step.walker == driver && step.entry == Entry::Iterate);
                (Role::Write, iterated.then_some(Lattice::Stored(driver)))
            }
            _ => {
                let skippable =
                    support.filter(|support| self.blank.is_some_and(|blank| blank.same_as(support.fill)));
                self.skips |= skippable.is_some();
                (Role::Write, skippable.map(|support| support.region))
            }
        };
        let visited = visited.unwrap_or(Lattice::FULL);
        let lattice = visited.iterable();
        let mut bounds = Vec::new();
        for conjunct in visited.conjuncts() {
            match *conjunct {
                Lattice::Found(walker) => scope.required.push(walker),
                // Searching a sparse level for a one-sided bound costs more than it saves.
                Lattice::Within(node) if lattice.is_full() || is_equation(&kernel.nodes[node].kind) => {
                    bounds.push(node)
                }
                _ => {}
            }
        }
        let probe = self.probe(&lattice, label, outside.len());
        self.fill(&mut scope, inner);
        self.bound = outside;

        let is_plain = scope.loops().next().is_none();
        let counts = !matches!(role, Role::Fold { skipped: None, .. });
        let probe = probe.filter(|_| is_plain && !counts && bounds.is_empty());
        self.spreads.extend(probe);
        Loop {
            label,
            role,
            body: chain.body,
            lattice,
            bounds,
            probed: probe.map(|(walker, _)| walker),
            scope,
        }
    }

    /// Where along `label` the node may differ from its fill.
    fn support(&self, body: NodeId, label: Label, descents: &[Descent]) -> Option<Support<Lattice>> {
        let kernel = self.request.kernel;
        Lattice::of(kernel, body, |id| match kernel.nodes[id].kind {
            Kind::Read(read) => {
                let own = descents.iter().filter(|descent| descent.walker == self.walkers[read]);
                let sets = own.filter_map(|descent| match descent.entry {
                    Entry::Locate => None,
                    Entry::Iterate => Some(Lattice::Stored(descent.walker)),
                    Entry::Search => Some(Lattice::Found(descent.walker)),
                });
                Some(Support {
                    fill: self.request.operands[read].ty.fill,
                    region: sets.reduce(|a, b| a.meet(&b))?,
                })
            }
            _ if kernel.nodes[id].labels.contains(label) => {
                Some(Support { fill: Scalar::truth(false), region: Lattice::Within(id) })
            }
            _ => None,
        })
    }

    /// The side of a two-way intersection that stays the same while an enclosing loop turns.
    fn probe(&self, lattice: &Lattice, label: Label, loops_outside: usize) -> Option<(usize, usize)> {
        let &[Lattice::Stored(a), Lattice::Stored(b)] = lattice.conjuncts() else { return None };
        let is_leaf = |walker: usize| self.depths[walker] == self.request.operands[walker].depth();
        let ends_here = |walker: usize| {
            let path = self.request.operands[walker].path(self.request.kernel, walker);
            is_leaf(walker)
                && path.iter().filter(|subscript| subscript.labels().contains(label)).count() == 1
                && path.last() == Some(&&Subscript::Label(label))
        };
        let steady = if self.entered[a] <= self.entered[b] { a } else { b };
        let pays = (1..loops_outside).contains(&self.entered[steady]);
        (pays && ends_here(a) && ends_here(b) && self.request.has_workspace(label))
            .then_some((steady, self.entered[steady]))
    }
}

fn is_equation(kind: &Kind) -> bool {
    matches!(kind, Kind::Constraint(constraint) if constraint.equality)
}
