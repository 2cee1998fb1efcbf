//! A dense accumulator for one fibre, which can list its entries in order.
//!
//! ```text
//! marks[2]  x . .                   a mark for each 4,096 coordinates
//! marks[1]  . x . . x . . …         a mark for each 64
//! marks[0]  . . . x . x . . . …     a mark for each coordinate
//! values    0 0 0 7 0 2 0 0 0 …
//! ```
//!
//! A mark is a byte and not a bit, so that setting one is a store that waits for no earlier one.
//! Listing goes down level by level, and looks only under the marks that it finds. A [sorted](Listing::Sorted)
//! workspace has only the lowest level, and a [scanned](Listing::Scanned) one sets its marks when it is listed.

use std::ptr;

use smallvec::SmallVec;

use super::listing::Lister;
use crate::element::Scalar;
use crate::ir::{Assembly, Listing};
use crate::tensor::memory::{Block, check_size};
use crate::tensor::{Buffer, TensorError};

/// Where the parts of a workspace lie, in bytes from its start.
pub struct Layout {
    pub listing: Listing,
    /// From the level with a mark for each coordinate upwards.
    pub marks: SmallVec<usize, 4>,
    /// The listed coordinates, as `u32`.
    pub list: usize,
    pub values: usize,
    /// What each value is while unmarked. It has the assembly's accumulator type.
    pub identity: Scalar,
    /// A second list, for the level above.
    pub(super) spare: usize,
    pub(super) top_groups: usize,
    pub(super) extent: usize,
    bytes: usize,
}

impl Layout {
    /// How many marks of one level lie under a mark of the next.
    pub const GROUP: usize = 64;
    /// A set mark. Only its top bit is read.
    pub const MARK: u8 = 0x80;
    /// Reading this many groups for each fibre costs less than one more store for each entry.
    pub(super) const MOST_TOP_GROUPS: usize = 16;
    /// Listed coordinates have 32 bits.
    pub const LONGEST: usize = 1 << 32;

    pub fn of(assembly: &Assembly) -> Layout {
        let extent = assembly.extents.last().map_or(0, |&extent| extent.min(Self::LONGEST));
        let identity = assembly.fold.identity(assembly.accumulator());
        let (listing, mut bytes) = (assembly.workspace.unwrap_or(Listing::Marked), 0);
        let mut claim = |size: usize| {
            let start = bytes;
            bytes += size.next_multiple_of(Self::GROUP);
            start
        };
        let mut marks = SmallVec::from_iter([claim(extent)]);
        let mut top_groups = extent.div_ceil(Self::GROUP);
        while top_groups > Self::MOST_TOP_GROUPS && listing != Listing::Sorted {
            marks.push(claim(top_groups));
            top_groups = top_groups.div_ceil(Self::GROUP);
        }
        // Listing a group may write a whole group's worth.
        let [list, spare] =
            [extent, extent.div_ceil(Self::GROUP)].map(|longest| claim(4 * (longest + Self::GROUP)));
        let values = claim(extent * identity.dtype().size());
        Layout { listing, marks, list, values, identity, spare, top_groups, extent, bytes }
    }
}

pub struct Workspace {
    /// Null if there is no workspace.
    pub start: *mut u8,
    memory: Option<(Block<u8>, Layout, Lister)>,
}

// SAFETY: the pointer is into the block, which this owns.
unsafe impl Send for Workspace {}

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace { start: ptr::null_mut(), memory: None }
    }
}

impl Workspace {
    /// The last extent must be at most [`Layout::LONGEST`].
    pub fn new(assembly: &Assembly, lister: Lister) -> Result<Workspace, TensorError> {
        let layout = Layout::of(assembly);
        check_size(layout.bytes as f64, || "the workspace for one fibre of a sparse result".to_owned())?;
        let mut workspace = Workspace {
            start: ptr::null_mut(),
            memory: Some((Block::zeroed(layout.bytes)?, layout, lister)),
        };
        workspace.fill_values()?;
        Ok(workspace)
    }

    /// Forgets what was scattered and not drained.
    pub fn clear(&mut self) -> Result<(), TensorError> {
        if let Some((block, ..)) = &mut self.memory {
            block.fill(0);
        }
        self.fill_values()
    }

    /// Turns zeros into the identity. Pages that can stay zero are not touched.
    fn fill_values(&mut self) -> Result<(), TensorError> {
        let Some((block, layout, _)) = &mut self.memory else { return Ok(()) };
        if !layout.identity.is_zero() {
            let line = Buffer::filled(layout.identity, Layout::GROUP / layout.identity.dtype().size())?;
            block[layout.values..]
                .as_chunks_mut::<{ Layout::GROUP }>()
                .0
                .iter_mut()
                .for_each(|part| part.copy_from_slice(line.as_bytes()));
        }
        self.start = block.as_mut_ptr();
        Ok(())
    }

    /// Puts the scattered coordinates in the list, in order, and counts them. A sorted workspace has `noted` there already.
    pub fn list(&mut self, noted: usize) -> usize {
        let (_, layout, lister) = self.memory.as_ref().expect("the assembly has a workspace");
        // SAFETY: `start` has this layout, and `listers` offers only what the processor can run.
        unsafe { lister(self.start, layout, noted) }
    }
}
