//! Merge lattices: which coordinates a loop has to visit.
//!
//! A lattice is kept as a formula instead of a list of its points. One loop then serves all the
//! points, with absent operands reading their fill, so code grows linearly with the operands.

use super::support::{Region, Support};
use super::{Kernel, Kind, NodeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lattice {
    /// The coordinates that this walker's next level stores.
    Stored(usize),
    /// The coordinates for which a search finds an entry of this walker.
    Found(usize),
    /// The coordinates that can satisfy this constraint node.
    Within(NodeId),
    /// An intersection. That of nothing is every coordinate.
    Meet(Vec<Lattice>),
    /// A union. That of nothing is no coordinate.
    Join(Vec<Lattice>),
}

use Lattice::*;

impl Lattice {
    pub const FULL: Lattice = Meet(Vec::new());

    pub fn is_full(&self) -> bool {
        *self == Self::FULL
    }

    /// The sets that every visited coordinate is in.
    pub fn conjuncts(&self) -> &[Lattice] {
        if let Meet(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    fn disjuncts(&self) -> &[Lattice] {
        if let Join(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    /// The smallest superset that can be iterated, made of `Stored` sets alone.
    pub fn iterable(&self) -> Lattice {
        match self {
            Stored(_) => self.clone(),
            Found(_) | Within(_) => Self::FULL,
            Meet(parts) => parts.iter().fold(Self::FULL, |all, part| all.meet(&part.iterable())),
            Join(parts) => parts.iter().fold(Self::nowhere(), |all, part| all.join(&part.iterable())),
        }
    }

    pub fn is_driven_by(&self, walker: usize) -> bool {
        match self {
            Stored(driver) => *driver == walker,
            Found(_) | Within(_) => false,
            Meet(parts) | Join(parts) => parts.iter().any(|part| part.is_driven_by(walker)),
        }
    }

    /// Whether a coordinate of any one driver is always visited.
    pub fn is_plain_union(&self) -> bool {
        self.disjuncts().iter().all(|part| matches!(part, Stored(_)))
    }

    /// Evaluates an iterable lattice. `None` stands for a meet or join of nothing.
    pub fn evaluate<T>(
        &self,
        stored: &impl Fn(usize) -> T,
        meet: &impl Fn(T, T) -> T,
        join: &impl Fn(T, T) -> T,
    ) -> Option<T> {
        match self {
            Stored(walker) => Some(stored(*walker)),
            Found(_) | Within(_) => None,
            Meet(parts) => parts.iter().filter_map(|part| part.evaluate(stored, meet, join)).reduce(meet),
            Join(parts) => parts.iter().filter_map(|part| part.evaluate(stored, meet, join)).reduce(join),
        }
    }

    /// The support of node `of`, given those of the reads and constraints under it.
    pub(super) fn of(
        kernel: &Kernel,
        of: NodeId,
        leaf: impl Fn(NodeId) -> Option<Support<Lattice>>,
    ) -> Option<Support<Lattice>> {
        let mut supports: Vec<Option<Support<Lattice>>> = Vec::with_capacity(of + 1);
        for (id, node) in kernel.nodes[..=of].iter().enumerate() {
            let children = node.kind.children();
            let mut operands = [None; 3];
            for (operand, &child) in operands.iter_mut().zip(children) {
                *operand = supports[child].as_ref();
            }
            let operands = &operands[..children.len()];
            let support = match node.kind {
                Kind::Const(value) => Some(Support::constant(value)),
                Kind::Index(_) => None,
                Kind::Read(_) | Kind::Constraint(_) => leaf(id),
                _ if operands.iter().all(Option::is_none) => None,
                Kind::Apply(op, _) => Support::through(op, operands),
                Kind::Absorb(reduction, _) => Support::absorbing(reduction.identity(node.dtype), operands),
                Kind::Reduce(fold, _) => operands[0].map(|body| Support {
                    fill: kernel.repeat(fold.reduction, body.fill, fold.labels),
                    region: body.region.clone(),
                }),
            };
            supports.push(support);
        }
        supports.pop().flatten()
    }
}

/// Gathers the parts of a meet or join, dropping each one that another makes redundant.
fn gather(
    a: &[Lattice],
    b: &[Lattice],
    members: fn(&Lattice) -> &[Lattice],
    wrap: fn(Vec<Lattice>) -> Lattice,
) -> Lattice {
    let covers =
        |small: &Lattice, large: &Lattice| members(small).iter().all(|part| members(large).contains(part));
    let mut parts = a.to_vec();
    for new in b {
        if !parts.iter().any(|old| covers(old, new)) {
            parts.retain(|old| !covers(new, old));
            parts.push(new.clone());
        }
    }
    if parts.len() == 1 { parts.remove(0) } else { wrap(parts) }
}

impl Region for Lattice {
    fn nowhere() -> Lattice {
        Join(Vec::new())
    }

    fn is_nowhere(&self) -> bool {
        *self == Self::nowhere()
    }

    fn meet(&self, other: &Lattice) -> Lattice {
        gather(self.conjuncts(), other.conjuncts(), Lattice::disjuncts, Meet)
    }

    fn join(&self, other: &Lattice) -> Lattice {
        gather(self.disjuncts(), other.disjuncts(), Lattice::conjuncts, Join)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::{DType, Op, Scalar};

    fn sparse(walker: usize, fill: f64) -> Support<Lattice> {
        Support { fill: Scalar::float(DType::F64, fill), region: Stored(walker) }
    }

    #[test]
    fn products_intersect_and_sums_unite() {
        let (a, b, c) = (sparse(0, 0.0), sparse(1, 0.0), sparse(2, 0.0));
        let product = Support::through(Op::Mul, &[Some(&a), Some(&b)]);
        let sum = Support::through(Op::Add, &[product.as_ref(), Some(&c)]).unwrap();
        assert_eq!(sum.region, Join(vec![Meet(vec![Stored(0), Stored(1)]), Stored(2)]));
        assert_eq!(Support::through(Op::Add, &[product.as_ref(), Some(&a)]), Some(a));
    }

    #[test]
    fn only_a_zero_fill_survives_a_dense_factor() {
        assert_eq!(Support::through(Op::Mul, &[Some(&sparse(0, 0.0)), None]), Some(sparse(0, 0.0)));
        assert_eq!(Support::through(Op::Mul, &[Some(&sparse(0, 1.0)), None]), None);
        assert_eq!(Support::through(Op::Exp, &[Some(&sparse(0, 0.0))]), Some(sparse(0, 1.0)));
    }

    #[test]
    fn a_union_with_a_searched_operand_visits_everything() {
        assert!(Stored(0).join(&Found(1)).iterable().is_full());
        assert_eq!(Stored(0).meet(&Found(1)).iterable(), Stored(0));
    }
}
