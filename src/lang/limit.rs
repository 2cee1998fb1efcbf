//! The sizes past which a program is refused.

use super::error::{Outcome, Problem};
use super::syntax::Span;

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub most: usize,
    pub what: &'static str,
    pub advice: &'static str,
}

const SPLIT: &str = "give a part of it a statement of its own";
const SHORTEN: &str = "split it into several programs";

pub const BYTES: Limit = Limit { most: 1 << 22, what: "bytes in a program", advice: SHORTEN };
pub const NAME: Limit = Limit { most: 256, what: "bytes in a name", advice: "shorten it" };
pub const STATEMENTS: Limit = Limit { most: 10_000, what: "statements in a program", advice: SHORTEN };
pub const OPERANDS: Limit = Limit { most: 200_000, what: "operands in a program", advice: SHORTEN };
pub const GRADIENT: Limit = Limit { what: "operands in a gradient", advice: SPLIT, ..OPERANDS };
pub const NESTING: Limit = Limit { most: 200, what: "levels of nesting", advice: SPLIT };
/// The height of a checked expression, which later stages walk by recursion.
pub const HEIGHT: Limit = Limit { most: 512, what: "operations applied one to another", advice: SPLIT };
pub const INDICES: Limit = Limit { most: 128, what: "indices in a statement", advice: SPLIT };
pub const RANK: Limit = Limit { most: 32, what: "axes in a tensor", advice: "merge some of the axes" };

impl Limit {
    pub fn check(self, count: usize, span: Span) -> Outcome<()> {
        if count > self.most { Err(Problem::PastLimit(self).at(span)) } else { Ok(()) }
    }
}
