//! The arrays that compiled steps are called with.

use std::ops::Range;

use super::held::{self, Held};
use crate::Result;
use crate::backend::cpu::jit::Entry;
use crate::backend::cpu::sink::Sink;
use crate::backend::{Schedule, SlotId, Step, Writes};
use crate::tensor::Buffer;

/// The arrays of one or more steps, one step after the other.
#[derive(Default)]
pub struct Table {
    bases: Vec<*mut u8>,
    /// The bytes that may be touched through each base.
    extents: Vec<Range<*const u8>>,
}

// SAFETY: the pointers are used only during the call that listed them, whose parts write disjoint cells.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

/// What stands at one place in a step's arrays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    /// One of a slot's index arrays.
    Indices(SlotId, usize),
    Values(SlotId),
    /// One of the function's scratch arrays.
    Scratch,
}

/// A step's arrays, in the order that its code expects them.
pub fn arguments(step: &Step) -> Vec<Argument> {
    let mut arguments = Vec::new();
    for operand in &step.operands {
        arguments.extend(
            (0..operand.ty.format().arrays().count()).map(|array| Argument::Indices(operand.slot, array)),
        );
        arguments.push(Argument::Values(operand.slot));
    }
    arguments.extend((step.sweep.writes != Writes::Assembled).then_some(Argument::Values(step.result)));
    arguments.extend(step.scratch().iter().map(|_| Argument::Scratch));
    arguments
}

impl Table {
    /// Lists the arrays that the slots hold. Those that each worker has for itself are left null.
    pub fn bind(&mut self, schedule: &Schedule, held: &[Held], arguments: &[Argument]) {
        self.bases.clear();
        self.extents.clear();
        for &argument in arguments {
            let bytes = match argument {
                Argument::Indices(slot, array) => held::pattern(schedule, held, slot)
                    .expect("a pattern is made before its values")
                    .index_arrays()[array]
                    .as_bytes()
                    .as_ptr_range(),
                Argument::Values(slot) => held[slot].whole().map_or_else(
                    || {
                        let start = held[slot].values().cast_const();
                        start
                            ..start.wrapping_add(
                                held::cells(schedule, held, slot)
                                    .wrapping_mul(schedule.slots[slot].ty.dtype().size()),
                            )
                    },
                    |tensor| tensor.values().as_bytes().as_ptr_range(),
                ),
                Argument::Scratch => std::ptr::null()..std::ptr::null(),
            };
            self.push(bytes);
        }
    }

    fn push(&mut self, bytes: Range<*const u8>) {
        self.bases.push(bytes.start.cast_mut());
        self.extents.push(bytes);
    }

    pub fn copy_from(&mut self, other: &Table) {
        self.bases.clone_from(&other.bases);
        self.extents.clone_from(&other.extents);
    }

    /// Puts a buffer at a place, as the cells from `first` on.
    pub fn set(&mut self, place: usize, buffer: &Buffer, first: usize) {
        self.extents[place] = buffer.as_bytes().as_ptr_range();
        self.bases[place] = buffer.as_ptr().cast_mut().wrapping_sub(first * buffer.dtype().size());
    }

    pub fn base(&self, place: usize) -> *mut u8 {
        self.bases[place]
    }

    pub fn bases(&self, places: Range<usize>) -> *const *mut u8 {
        self.bases[places].as_ptr()
    }

    /// Calls generated code on some of the arrays.
    ///
    /// # Safety
    /// They must be the arrays that the function expects, and the sink must be made for its assembly.
    pub unsafe fn call(
        &self,
        entry: Entry,
        places: Range<usize>,
        rows: Range<usize>,
        sink: &mut Sink,
        checked: bool,
    ) -> Result<()> {
        if checked {
            sink.set_bounds(self.extents[places.clone()].iter().cloned());
        }
        // SAFETY: the caller's promise.
        unsafe { entry(self.bases(places), rows.start as i64, rows.end as i64, sink) };
        sink.check()
    }
}
