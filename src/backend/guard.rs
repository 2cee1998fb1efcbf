//! Run-time guards: checks on a step's result for the ways in which an optimized plan can be wrong.
//!
//! A plan takes a fast form on the assumption that some [`Hazard`] does not occur, and a [`Guard`] tests the assumption
//! on every call. If it fails, the call is repeated on a fallback plan that is made to avoid that hazard.

/// Something in the data for which a fast form gives a result that the written program does not.
///
/// If several occur in one stage, the first in this order is handled, since it can cause the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    /// A regrouped sum or product overflows or underflows. The fallback has the written grouping or a wider type.
    Range,
    /// A library kernel multiplies padding or a structural zero by NaN or infinity, or cannot take the operands.
    /// The fallback has only generated loops.
    Library,
    /// A product that was multiplied out subtracts infinities. The fallback adds the infinite terms separately.
    Infinity,
    /// Elements of an expansion lose digits by cancellation. The fallback recomputes those elements as written.
    Cancellation,
    /// That recomputation would take too long. The fallback expands in quadruple precision.
    Precision,
    /// Elements cancel even in quadruple precision. The fallback recomputes them as written, however many they are.
    TotalCancellation,
}

impl Hazard {
    /// Every hazard, in order.
    pub const ALL: [Hazard; 6] = [
        Self::Range,
        Self::Library,
        Self::Infinity,
        Self::Cancellation,
        Self::Precision,
        Self::TotalCancellation,
    ];

    /// The name that explanations show.
    pub fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::Library => "library",
            Self::Infinity => "infinity",
            Self::Cancellation => "cancellation",
            Self::Precision => "precision",
            Self::TotalCancellation => "total-cancellation",
        }
    }
}

/// A set of hazards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hazards(u8);

impl Hazards {
    pub fn with(self, hazard: Hazard) -> Hazards {
        Hazards(self.0 | 1 << hazard as u8)
    }

    pub fn contains(self, hazard: Hazard) -> bool {
        self.with(hazard) == self
    }
}

/// What a guard requires of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    /// None of its operations overflows or underflows.
    InRange,
    /// Its result holds no NaN.
    NoNan,
    /// Its `bool` result has at most this many true elements.
    MaxTrue(usize),
}

/// A check, and the hazard that its failure indicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard {
    pub check: Check,
    pub hazard: Hazard,
}

impl Guard {
    pub const RANGE: Guard = Guard { check: Check::InRange, hazard: Hazard::Range };
    pub const LIBRARY: Guard = Guard { check: Check::NoNan, hazard: Hazard::Library };
    pub const INFINITY: Guard = Guard { check: Check::NoNan, hazard: Hazard::Infinity };
}
