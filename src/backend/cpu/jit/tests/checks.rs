//! What checked code catches, and the life of compiled code.

use itertools::iproduct;

use super::*;
use crate::element::Op;

/// `y[i] = op(x[i], x[0])`, or `op(x[i])`.
fn map(op: Op, independent: bool) -> Function {
    let mut function = blank();
    let ([i], [x, y]) = (variables(&mut function, DType::I64), values(&mut function, DType::F64));
    let value = Expr::Apply(op, [x.at(i), x.at(0)][..op.arity()].to_vec());
    function.body = vec![each(i, Var::START, Var::END, independent, vec![store(y, i, value)])];
    function
}

#[test]
fn an_overrun_is_reported_on_every_path() {
    for (op, independent) in iproduct!([Op::Add, Op::Mul, Op::Exp], [false, true]) {
        let code = build(&map(op, independent), true);
        for (length, short) in iproduct!([1, 16, 101], 0..2) {
            let mut arrays = [(); 2].map(|()| Memory(vec![0; 8 * length]));
            run(&code, &mut arrays, 0..length).unwrap();
            arrays[short].0.pop();
            let error = run(&code, &mut arrays, 0..length).unwrap_err();
            assert_eq!(error.to_string(), format!("generated code went outside its array number {short}"));
        }
    }
}

#[test]
fn a_shifted_base_is_valid_only_within_its_tile() {
    let (code, mut sink) = (build(&map(Op::Neg, true), true), Sink::default());
    let (mut x, mut tile) = ([1.0f64; 40], [0.0f64; 10]);
    let ranges = [x.as_mut_ptr_range(), tile.as_mut_ptr_range()];
    let table = [ranges[0].start.cast(), ranges[1].start.wrapping_sub(30).cast()];
    let attempt = |sink: &mut Sink, start| {
        // SAFETY: the code is checked.
        unsafe { code.entry(0)(table.as_ptr(), start, 40, sink) };
        sink.check().is_ok()
    };
    assert!(!attempt(&mut sink, 30), "no bounds were given");
    sink.set_bounds(ranges.map(|range| range.start.cast_const().cast()..range.end.cast()));
    assert!(!attempt(&mut sink, 29) && attempt(&mut sink, 30));
    assert_eq!(tile, [-1.0; 10]);
}

#[test]
fn functions_share_a_module_and_cross_threads() {
    let code =
        compile(&[Op::Neg, Op::Add].map(|op| Source { function: map(op, true), polling: None }), false)
            .unwrap();
    let apply = |index| {
        let mut cells = [3.0f64, 0.0];
        let table = [0, 8].map(|offset| cells.as_mut_ptr().cast::<u8>().wrapping_add(offset));
        // SAFETY: each array has one cell, and unchecked code without an assembly needs no sink.
        unsafe { code.entry(index)(table.as_ptr(), 0, 1, std::ptr::null_mut()) };
        cells[1]
    };
    assert_eq!(
        std::thread::scope(|scope| [0, 1].map(|k| scope.spawn(move || apply(k)).join().unwrap())),
        [-3.0, 6.0]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn dropped_code_gives_back_its_pages() {
    // SAFETY: this only asks about the page, and fails if it is not mapped.
    let is_mapped = |page: usize| unsafe { libc::msync(page as *mut _, 1, libc::MS_ASYNC) } == 0;
    // Another test may map the same page at any time, so one try proves nothing.
    assert!((0..50).any(|_| {
        let code = compile(&[Source { function: blank(), polling: None }], false).unwrap();
        let page = code.entry(0) as usize;
        assert!(is_mapped(page));
        drop(code);
        !is_mapped(page)
    }));
}
