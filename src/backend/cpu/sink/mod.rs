//! Where a generated function puts a sparse result, and reports why it stopped.

mod growable;
mod listing;
mod piece;
#[cfg(test)]
mod tests;
mod whole;
mod workspace;

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;

use self::listing::listers;
pub use self::piece::{Piece, Size};
pub use self::whole::Whole;
pub use self::workspace::Layout;
use self::workspace::Workspace;
use crate::ir::Assembly;
use crate::tensor::TensorError;
use crate::{Error, Result};

/// Why generated code cannot run to its end. Only checked code finds the last three, which are our bugs.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Memory(#[from] TensorError),
    #[error("a workspace covers at most {longest} coordinates, not {0}", longest = Layout::LONGEST)]
    LongWorkspace(usize),
    #[error("generated code went outside its array number {array}")]
    Overrun { array: usize },
    #[error("generated code appended more entries than it reserved")]
    Unreserved,
    #[error("generated code gave the coordinate {coordinate} on a level of extent {extent}")]
    Coordinate { coordinate: i64, extent: usize },
}

/// One thread's share of a sparse result. Calls for consecutive ranges add to it, until its piece is taken.
///
/// The default has no room for a result and allocates nothing. It serves checked code that has no assembly.
#[derive(Default)]
pub struct Sink {
    pub(super) piece: Piece,
    /// How much generated code may write before it has to ask for more.
    pub(super) capacity: Size,
    /// Pieces that are handed in but not yet placed, with their parts; and those that can be used again.
    waiting: BTreeMap<usize, Piece>,
    spares: Vec<Piece>,
    /// How many entries are in closed fibres.
    pub(super) closed: usize,
    pub(super) workspace: Workspace,
    /// The address and length of `ranges`.
    pub(super) bounds: usize,
    pub(super) bounded: usize,
    ranges: Vec<[usize; 2]>,
    fault: Option<Fault>,
    /// Nonzero once a poll has told the function to return, with the payload if the poll panicked.
    pub(super) interrupted: usize,
    pub(super) panic: Option<Box<dyn Any + Send>>,
}

impl Sink {
    /// An empty sink for functions with this assembly.
    pub fn new(assembly: &Assembly) -> Result<Sink> {
        let workspace = match assembly.extents.last() {
            _ if assembly.workspace.is_none() => Workspace::default(),
            Some(&extent) if extent > Layout::LONGEST => return Err(Fault::LongWorkspace(extent).into()),
            _ => Workspace::new(assembly, listers().next().expect("one lister is portable"))?,
        };
        Ok(Sink { piece: Piece::new(assembly), workspace, ..Sink::default() })
    }

    /// Makes room for about this much in all, if there is memory for it.
    pub fn expect(&mut self, size: Size) {
        // It was only a guess, and growing finds out later whether the memory is needed.
        _ = self.piece.make_room(size);
        self.capacity = self.piece.capacity();
    }

    /// What it holds, to [finish](Piece::finish). After that it can be used again.
    pub fn piece(&mut self) -> &mut Piece {
        (self.capacity, self.closed) = (Size::default(), 0);
        &mut self.piece
    }

    /// Tells checked code which bytes it may touch through each of its arrays, in their order.
    pub fn set_bounds(&mut self, arrays: impl IntoIterator<Item = Range<*const u8>>) {
        self.ranges.clear();
        self.ranges.extend(arrays.into_iter().map(|bytes| [bytes.start.addr(), bytes.end.addr()]));
        (self.bounds, self.bounded) = (self.ranges.as_ptr().expose_provenance(), self.ranges.len());
    }

    /// Reports why a function stopped early, if one has since the last check.
    ///
    /// After a fault the sink is emptied. After an interruption it must be dropped, since clearing a workspace is slow.
    pub fn check(&mut self) -> Result<()> {
        if self.interrupted != 0 {
            if let Some(payload) = self.panic.take() {
                std::panic::resume_unwind(payload);
            }
            return Err(Error::Interrupted);
        }
        let Some(fault) = self.fault.take() else { return Ok(()) };
        self.clear();
        self.workspace.clear()?;
        Err(match fault {
            Fault::Memory(error) => error.into(),
            other => other.into(),
        })
    }

    /// Drops the entries, and keeps the memory.
    fn clear(&mut self) {
        (self.piece.size, self.capacity, self.closed) = (Size::default(), self.piece.capacity(), 0);
    }

    pub(super) fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    /// On failure the capacity stays short, which is how generated code notices.
    pub(super) fn grow(&mut self, more: Size) {
        let Size { entries, fibres } = self.piece.size;
        let grown = self
            .piece
            .grow(Size { entries: entries.saturating_add(more.entries), fibres: fibres + more.fibres });
        self.capacity = self.piece.capacity();
        grown.unwrap_or_else(|error| self.fail(error.into()));
    }
}
