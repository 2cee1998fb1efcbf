//! Calls the primitives that go between a matrix's rows and its entries.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

use super::emitter::Emitter;
use crate::backend::cpu::simd::{self, Call, Entry, InstructionSet, Problem};
use crate::element::{Reduction, Width};
use crate::ir::{Array, Cell, Expr, Var};
use crate::kernel::Scratch;

const WIDTHS: [Width; 4] = [Width::U8, Width::U16, Width::U32, Width::U64];

/// # Safety
///
/// As for [`simd::FoldRows`] or [`simd::SpreadRows`], whichever the entry is.
#[expect(improper_ctypes_definitions, reason = "the entry is only carried, as an address")]
unsafe extern "C" fn run(
    entry: Entry,
    width: usize,
    positions: *mut u8,
    rows: *mut u8,
    entries: *mut u8,
    start: usize,
    end: usize,
) {
    let (problem, arrays) =
        (Problem { indices: [WIDTHS[width]; 6], ..Problem::NONE }, [positions, rows, entries]);
    // SAFETY: the caller's promise.
    unsafe { entry(&Call { problem: &problem, arrays: arrays.as_ptr(), rows: start..end }) }
}

impl Emitter<'_> {
    pub fn segments(&mut self, positions: Array, rows: Array, entries: Array, fold: Option<Reduction>) {
        let (Cell::Index(width), Cell::Value(dtype)) = (self.cell(positions), self.cell(rows)) else {
            unreachable!("the function was verified")
        };
        let set = InstructionSet::best();
        let entry = match fold {
            None => set.entry::<simd::SpreadRows>(dtype),
            Some(Reduction::Min) => set.entry::<simd::FoldRows<simd::Least>>(dtype),
            Some(Reduction::Max) => set.entry::<simd::FoldRows<simd::Greatest>>(dtype),
            Some(_) => set.entry::<simd::FoldRows<simd::Sum>>(dtype),
        };
        let [start, end] = [Var::START, Var::END].map(Expr::from);
        if self.checked {
            let slack = if fold.is_none() { Scratch::SLACK / dtype.size() } else { 0 };
            let cells = (entries, positions.at(start.clone()), positions.at(end.clone()) + slack as i64);
            for (array, first, end) in [(rows, start.clone(), end.clone()), cells] {
                let (low, high) = (self.scalar(&first), self.scalar(&end));
                let count = self.ins().isub(high, low);
                self.run(array, &first, count);
            }
        }
        let width = WIDTHS.iter().position(|&listed| listed == width).expect("every width is listed");
        let mut arguments = vec![self.pointer(entry as *const ()), self.integer(I64, width as i64)];
        arguments.extend([positions, rows, entries].map(|array| self.bases[array.0 as usize]));
        arguments.extend([self.scalar(&start), self.scalar(&end)]);
        self.call(run as *const (), &arguments, &[]);
    }
}
