//! Fill values through operations: the one mechanism behind both merge lattices and size estimates.

use smallvec::SmallVec;

use crate::element::{Op, Scalar};

/// A set of coordinates, known exactly or by its size.
pub trait Region: Clone {
    fn nowhere() -> Self;
    fn is_nowhere(&self) -> bool;
    fn meet(&self, other: &Self) -> Self;
    fn join(&self, other: &Self) -> Self;
}

/// Says that a value equals `fill` outside `region`.
#[derive(Clone, Debug, PartialEq)]
pub struct Support<R> {
    pub fill: Scalar,
    pub region: R,
}

impl<R: Region> Support<R> {
    pub fn constant(fill: Scalar) -> Self {
        Support { fill, region: R::nowhere() }
    }

    /// The support of `op`'s result. `None`, here and in `operands`, stands for a value with no fill.
    pub fn through(op: Op, operands: &[Option<&Self>]) -> Option<Self> {
        let zero = |support: &Self| support.fill.is_zero();
        let decided = match op {
            Op::Mul | Op::And => Self::absorbed(operands, zero),
            Op::Div => Self::absorbed(&operands[..1], zero),
            Op::Or => Self::absorbed(operands, |support| !zero(support)),
            Op::Where => return Self::selected(operands[0], operands[1], operands[2]),
            _ => None,
        };
        decided.or_else(|| {
            let known: SmallVec<&Self, 2> = operands.iter().copied().collect::<Option<_>>()?;
            let fills: SmallVec<Scalar, 2> = known.iter().map(|support| support.fill).collect();
            let region =
                known[1..].iter().fold(known[0].region.clone(), |all, next| either(&all, &next.region));
            Some(Support { fill: op.apply(&fills), region })
        })
    }

    /// The support of an addition in which `infinity` absorbs the other addend.
    pub fn absorbing(infinity: Scalar, operands: &[Option<&Self>]) -> Option<Self> {
        Self::absorbed(operands, |support| support.fill == infinity)
            .or_else(|| Self::through(Op::Add, operands))
    }

    /// The intersection of the operands whose fill decides the result alone.
    fn absorbed(operands: &[Option<&Self>], decides: impl Fn(&Self) -> bool) -> Option<Self> {
        let mut deciding = operands.iter().flatten().filter(|support| decides(support));
        let first = (*deciding.next()?).clone();
        Some(
            deciding
                .fold(first, |all, next| Support { fill: all.fill, region: both(&all.region, &next.region) }),
        )
    }

    fn selected(condition: Option<&Self>, then: Option<&Self>, otherwise: Option<&Self>) -> Option<Self> {
        let (usual, unusual) = match condition {
            Some(condition) if condition.fill.is_zero() => (otherwise?, then),
            _ => (then?, otherwise),
        };
        let agreeing = unusual.filter(|unusual| unusual.fill.same_as(usual.fill));
        let exceptions = match (condition, agreeing) {
            (Some(condition), Some(unusual)) => both(&condition.region, &unusual.region),
            (Some(only), None) | (None, Some(only)) => only.region.clone(),
            (None, None) => return None,
        };
        Some(Support { fill: usual.fill, region: either(&usual.region, &exceptions) })
    }
}

fn both<R: Region>(a: &R, b: &R) -> R {
    if a.is_nowhere() || b.is_nowhere() { R::nowhere() } else { a.meet(b) }
}

fn either<R: Region>(a: &R, b: &R) -> R {
    match (a.is_nowhere(), b.is_nowhere()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.join(b),
    }
}
