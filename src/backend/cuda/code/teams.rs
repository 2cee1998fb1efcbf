//! How threads divide loops. `teams.cuh` says what a team is.

use super::piece::{FEW_ROWS, Piece};
use super::shape::{Counted, contains, is_loop, loads, stores};
use super::{Argument, tile};
use crate::ir::{Array, Cell, Expr, Stmt};

/// Some adjacent bits of a thread's number in its block.
pub type Bits = u32;

pub const BLOCK: Bits = 255;
const BLOCK_BITS: u32 = BLOCK.count_ones();
const WARP_BITS: u32 = 5;
/// A row is left to a whole block if it is longer than this, and this many times the mean.
const LONG_ROW: (f64, f64) = (256.0, 8.0);

/// How a team takes a loop's turns.
#[derive(Clone, Copy)]
pub struct Division {
    /// The bits that tell the smaller teams apart.
    pub bits: Bits,
    /// How many successive turns each takes at a time.
    pub run: i64,
}

impl Division {
    pub fn ways(self) -> i64 {
        1 << self.bits.count_ones()
    }

    /// How many turns each smaller team takes, of a loop with this many.
    pub fn turns(self, extent: i64) -> i64 {
        (extent + self.ways() * self.run - 1) / (self.ways() * self.run) * self.run
    }
}

pub struct LongRows {
    /// The array whose differences are the rows' lengths.
    pub bounds: Array,
    /// The longest row that is not long.
    pub longest: u64,
    pub hunters: Argument,
    /// The same piece, expecting long rows.
    pub piece: Piece,
}

fn lowest(count: u32, of: Bits) -> Bits {
    of & !of.unbounded_shl(count)
}

fn highest(count: u32, of: Bits) -> Bits {
    of & !of.unbounded_shr(count)
}

impl Piece {
    /// The turns of a short innermost loop that one thread can cover with a 16-byte load.
    fn run(&self, counted: Counted) -> i64 {
        let Some(extent) =
            counted.extent().filter(|&extent| extent <= tile::LONGEST && !contains(counted.body, is_loop))
        else {
            return 1;
        };
        let sizes =
            self.function.arrays.iter().zip((0..).map(Array)).filter_map(|((_, cell), array)| match cell {
                Cell::Value(dtype) if loads(counted.body, array) || stores(counted.body, array) => {
                    Some(dtype.size())
                }
                _ => None,
            });
        let most = 16 / sizes.max().unwrap_or(16).max(4) as i64;
        [most, 2, 1].into_iter().find(|&run| run <= most && extent % run == 0).unwrap_or(1)
    }

    /// The number of bits that a loop's own turns can keep busy.
    fn own_bits(&self, counted: Counted) -> u32 {
        let runs = (self.turns(counted) / self.run(counted) as f64).max(1.0).log2();
        // Fibres vary, so they get too few threads rather than too many.
        (if counted.extent().is_some() { runs.ceil() } else { runs.floor() } as u32).min(BLOCK_BITS)
    }

    /// The number of bits that a block's loops can keep busy.
    fn wanted_bits(&self, block: &[Stmt]) -> u32 {
        let of = |statement: &Stmt| match (statement, Counted::of(statement)) {
            (_, Some(counted)) if counted.is_parallel() => {
                self.own_bits(counted) + self.wanted_bits(counted.body)
            }
            (_, Some(counted)) if counted.is_filter() => self.own_bits(counted),
            (Stmt::For { body, .. } | Stmt::Loop(body), _) => self.wanted_bits(body),
            (Stmt::If { then, otherwise, .. }, _) => self.wanted_bits(then).max(self.wanted_bits(otherwise)),
            _ => 0,
        };
        block.iter().map(of).max().unwrap_or(0)
    }

    /// The team that takes each turn of the shared loop.
    pub fn row_team(&self) -> Bits {
        let wanted = self.wanted_bits(&self.body);
        if self.rows < FEW_ROWS && wanted >= BLOCK_BITS && self.sink.is_none() {
            BLOCK
        } else if self.shared().is_contiguous_within() && self.rows >= FEW_ROWS {
            0
        } else {
            lowest(wanted.min(WARP_BITS), BLOCK)
        }
    }

    /// Divides a parallel loop. Neighbouring threads go to the loop whose turns read neighbouring cells.
    pub fn divide(&self, counted: Counted, team: Bits) -> Division {
        let (own, inner, all) = (self.own_bits(counted), self.wanted_bits(counted.body), team.count_ones());
        let bits = if team == BLOCK {
            highest(all - inner.min(WARP_BITS), team)
        } else if counted.is_contiguous_within() || inner == 0 && counted.extent().is_some() {
            lowest(own, team)
        } else {
            highest(all.saturating_sub(inner), team)
        };
        Division { bits, run: self.run(counted) }
    }

    /// How to tell the shared loop's long rows, if whole blocks would take them faster.
    pub fn long_rows(&self) -> Option<LongRows> {
        fn is_loaded(block: &[Stmt], load: &Expr) -> bool {
            block.iter().any(|statement| match (statement, Counted::of(statement)) {
                (_, Some(inner)) => {
                    inner.extent().is_some_and(|extent| extent > 0) && is_loaded(inner.body, load)
                }
                (other, _) => matches!(other, Stmt::Let(_, value) if value == load),
            })
        }
        let is_loaded = |array: Array, at: Expr| is_loaded(&self.body, &array.at(at));
        let gains = |statement: &Stmt| {
            Counted::of(statement).is_some_and(|inner| inner.is_parallel() && inner.extent().is_none())
        };
        let guides = self.known.iter().zip((0..).map(Array)).filter(|&(known, array)| {
            known.has_bounds
                && is_loaded(array, self.var.into())
                && is_loaded(array, Expr::from(self.var) + 1)
        });
        let (known, array) =
            guides.max_by(|a, b| a.0.fibre.total_cmp(&b.0.fibre)).filter(|_| contains(&self.body, gains))?;
        let Argument::Indices(slot, number) = known.argument else { return None };
        let longest = LONG_ROW.0.max(LONG_ROW.1 * known.fibre.log2().round().exp2()) as u64;
        let mut piece = self.clone();
        for other in &mut piece.known {
            if matches!(other.argument, Argument::Indices(own, _) if own == slot)
                && other.fibre == known.fibre
            {
                other.fibre = longest as f64;
            }
        }
        Some(LongRows {
            bounds: array,
            longest,
            hunters: Argument::Hunters { slot, array: number, longest },
            piece,
        })
    }
}
