//! CUDA C from the loop IR. Nothing here needs a GPU.
//!
//! A stage's steps become [pieces](piece::Piece), each with one outer loop for the grid to share.
//! [`teams`] decides how threads divide the loops inside that one, and [`print`] writes it all out.

mod build;
mod expr;
mod piece;
mod print;
mod shape;
mod teams;
mod tile;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use build::{generate, is_fusible};
use itertools::Itertools;

use crate::backend::SlotId;
use crate::element::{DType, Width};
use crate::ir::Assembly;

/// One kernel.
#[derive(Clone, Debug)]
pub struct Source {
    /// Ends in a hash of the text, so that equal kernels are compiled once.
    pub name: String,
    text: String,
}

impl Source {
    /// `rest` is the parameter list and the body.
    fn new(stem: &str, rest: &str) -> Source {
        let mut hasher = DefaultHasher::new();
        rest.hash(&mut hasher);
        let name = format!("{stem}_{:016x}", hasher.finish());
        Source { text: format!("KERNEL {name}{rest}\n"), name }
    }

    /// Takes the folded values, the values, the starts of their runs, and the number of runs.
    pub fn folding(assembly: &Assembly) -> Source {
        let (dtype, total, fold) = (assembly.fill.dtype(), assembly.accumulator(), assembly.fold);
        let call = format!("sg::fold_runs<sg::{fold:?}, {total}>(folded, values, starts, runs);");
        Source::new(
            "fold",
            &format!(
                "({dtype}* folded, const {dtype}* values, const u64* starts, i64 runs) {{\n  {call}\n}}"
            ),
        )
    }

    /// Takes the samples of a product, the sparse operand's values, and their number.
    pub fn weighing(dtype: DType, masks: bool) -> Source {
        let call = format!("sg::weigh<{masks}>(samples, weights, count);");
        Source::new(
            "weigh",
            &format!("({dtype}* samples, const {dtype}* weights, i64 count) {{\n  {call}\n}}"),
        )
    }
}

/// What stands before the kernels in every module.
pub const PRELUDE: &str = concat!(include_str!("prelude.cuh"), "\n", include_str!("teams.cuh"), "\n");

/// The text of each distinct kernel.
pub fn listing<'s>(sources: impl Iterator<Item = &'s Source>) -> String {
    sources.unique_by(|source| &source.name).map(|source| &source.text).join("\n")
}

/// What a kernel is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// One of a slot's index arrays.
    Indices(SlotId, usize),
    Values(SlotId),
    /// A cell that one of a stage's kernels leaves for the later ones.
    Saved(usize),
    /// Where each chunk's entries go, and then their number. With all 0, the kernel only counts.
    Offsets,
    /// How many entries each chunk has.
    Counts,
    /// The entries' coordinates on one level.
    Column(usize),
    /// The entries' values.
    Entries,
    /// Zeroed cells in which blocks meet to make totals.
    Scratch,
    /// The word that a product sets when it overflows or underflows.
    RangeFlag,
    /// How many blocks look for rows that are longer than `longest` in one of a slot's index arrays.
    Hunters {
        slot: SlotId,
        array: usize,
        longest: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub source: Source,
    pub arguments: Vec<Argument>,
    pub blocks: u32,
    /// The 16-byte cells of [`Argument::Scratch`].
    pub scratch: usize,
}

/// How a kernel lists the entries of a sparse result. It runs twice: to count them, and to write them.
#[derive(Clone, Debug)]
pub struct Listing {
    pub chunks: usize,
    /// Of each column.
    pub widths: Vec<Width>,
}

/// The code for a stage.
#[derive(Clone, Debug)]
pub struct Generated {
    /// In order. Only the last writes results.
    pub launches: Vec<Launch>,
    /// The number of [`Argument::Saved`] cells.
    pub saved: usize,
    /// The results whose every cell gets written, so that they need no blank.
    pub covered: Vec<SlotId>,
    pub listing: Option<Listing>,
}
