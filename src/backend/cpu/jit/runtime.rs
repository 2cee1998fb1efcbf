//! The Rust functions that generated code calls for rare operations and for its sink.

use std::mem::MaybeUninit;
use std::panic::catch_unwind;

use num_complex::Complex64;
use once_cell::race::OnceBox;

use crate::backend::cpu::sink::{Fault, Sink, Size};
use crate::element::Op;
use crate::interrupt;

/// A copy of `op` whose address code can hold.
pub(super) fn lasting(op: Op) -> &'static Op {
    static ALL: OnceBox<Vec<Op>> = OnceBox::new();
    ALL.get_or_init(|| Box::new(Op::all().collect()))
        .iter()
        .find(|&&listed| listed == op)
        .expect("every operation is listed")
}

pub(super) extern "C" fn on_integers(op: &Op, a: i64, b: i64) -> i64 {
    op.on_integers(a, b)
}

pub(super) extern "C" fn on_floats(op: &Op, a: f64, b: f64) -> f64 {
    op.on_floats(a, b)
}

pub(super) extern "C" fn on_complex(
    op: &Op,
    result: &mut MaybeUninit<Complex64>,
    a_re: f64,
    a_im: f64,
    b_re: f64,
    b_im: f64,
) {
    result.write(op.on_complex(Complex64::new(a_re, a_im), Complex64::new(b_re, b_im)));
}

pub(super) extern "C" fn grow_entries(sink: &mut Sink, more: usize) {
    sink.grow(Size { entries: more, fibres: 0 });
}

pub(super) extern "C" fn grow_fibres(sink: &mut Sink) {
    sink.grow(Size { entries: 0, fibres: 1 });
}

pub(super) extern "C" fn list_scattered(sink: &mut Sink, noted: usize) -> usize {
    sink.workspace.list(noted)
}

/// The only way from generated code to the caller's `should_stop`, which may run any code.
pub(super) extern "C" fn poll_interrupt(sink: &mut Sink) {
    // A panic cannot unwind through generated code, so the sink carries it past.
    let outcome = catch_unwind(interrupt::check);
    sink.interrupted = usize::from(!matches!(outcome, Ok(Ok(()))));
    sink.panic = outcome.err();
}

pub(super) extern "C" fn report_overrun(sink: &mut Sink, array: usize) {
    sink.fail(Fault::Overrun { array });
}

pub(super) extern "C" fn report_unreserved(sink: &mut Sink) {
    sink.fail(Fault::Unreserved);
}

pub(super) extern "C" fn report_coordinate(sink: &mut Sink, coordinate: i64, extent: usize) {
    sink.fail(Fault::Coordinate { coordinate, extent });
}
