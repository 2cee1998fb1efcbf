//! Sparse results, built by generated code in sinks.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::*;
use crate::backend::cpu::sink::{Piece, Size, Whole};
use crate::element::Op;
use crate::ir::{Assembly, Listing};
use crate::tensor::{Format, Tensor, TensorType};

const ROWS: usize = 90;
const WORKSPACES: [Option<Listing>; 4] =
    [None, Some(Listing::Marked), Some(Listing::Sorted), Some(Listing::Scanned)];

type Entries = BTreeMap<(usize, usize), Scalar>;

fn assembly(columns: usize, fill: Scalar, fold: Reduction, workspace: Option<Listing>) -> Assembly {
    let width = Width::narrowest_for(columns - 1);
    Assembly { extents: vec![ROWS, columns], fill, width, fold, workspace, ordered: true }
}

/// Copies rows of entries to a result, through the workspace if there is one.
fn copying(assembly: &Assembly) -> Function {
    let mut function = Function { assembly: Some(assembly.clone()), ..blank() };
    let ([positions, columns], [i, p]) = (indices(&mut function), variables(&mut function, DType::I64));
    let [numbers] = values(&mut function, assembly.fill.dtype().working());
    let (coordinate, value) = (columns.at(p), numbers.at(p));
    let entries = |statement| each_in_row(p, positions, i, false, vec![statement]);
    let mut body = if assembly.workspace.is_some() {
        vec![entries(Stmt::Scatter { coordinate, value }), Stmt::Drain]
    } else {
        vec![
            Stmt::Reserve(positions.at(Expr::from(i) + 1) - positions.at(i)),
            entries(Stmt::Append { coordinate, value }),
        ]
    };
    body.push(Stmt::CloseFibre(vec![i.into()]));
    function.body = vec![each(i, Var::START, Var::END, false, body)];
    function
}

/// Random rows for [`copying`], and the result that they should give.
fn rows(assembly: &Assembly, random: &mut TestRng) -> ([Memory; 3], Entries) {
    let (dtype, extent) = (assembly.fill.dtype(), assembly.extents[1]);
    let (mut positions, mut columns, mut numbers, mut expected) =
        (vec![0], Vec::new(), Vec::new(), Entries::new());
    for row in 0..ROWS {
        let reach = [extent, extent.min(70)][below(random, 2)];
        let mut drawn = (0..[0, 1, 5, 20, 100][below(random, 5)])
            .map(|_| extent - 1 - below(random, reach))
            .collect_vec();
        if assembly.workspace.is_none() {
            drawn = drawn.into_iter().sorted().dedup().collect();
        }
        for column in drawn {
            let value = [
                assembly.fill.cast(dtype.working()),
                Scalar::integer(dtype.working(), below(random, 5) as i64 - 2),
            ][below(random, 4).min(1)];
            expected
                .entry((row, column))
                .and_modify(|held| *held = assembly.fold.op().apply(&[*held, value]))
                .or_insert(value);
            columns.push(column);
            numbers.push(value);
        }
        positions.push(columns.len());
    }
    let kept = expected
        .into_iter()
        .map(|(at, value)| (at, value.cast(dtype)))
        .filter(|(_, value)| !value.same_as(assembly.fill));
    ([Memory::indices(positions), Memory::indices(columns), Memory::of(numbers)], kept.collect())
}

fn tensor(piece: &mut Piece, assembly: &Assembly, axes: &[usize]) -> Tensor<'static> {
    let shape = axes.iter().map(|&level| assembly.extents[level]).collect_vec();
    let target =
        TensorType::new(&shape, assembly.fill.dtype(), &Format::csf(axes.len()), assembly.fill, 1 << 20);
    // SAFETY: the tests' functions keep their assemblies' promises.
    unsafe { piece.finish(assembly, axes, &target.unwrap()) }.unwrap()
}

fn entries(tensor: &Tensor) -> Vec<((usize, usize), Scalar)> {
    let (coordinates, values) = tensor.to_coordinates().unwrap();
    let places = coordinates[0].iter().zip(coordinates[coordinates.len() - 1].iter());
    places.enumerate().map(|(at, place)| (place, values.get(at))).collect()
}

/// Deals the ranges out to the sinks, of which the last runs first, so that its pieces have to wait.
fn joined(
    sinks: &mut [Sink],
    assembly: &Assembly,
    ranges: &[Range<usize>],
    mut run: impl FnMut(Range<usize>, &mut Sink),
) -> Piece {
    let (whole, count) = (Whole::new(assembly, ranges.len(), Size::default()), sinks.len());
    for (first, sink) in sinks.iter_mut().enumerate().rev() {
        for part in (first..ranges.len()).step_by(count) {
            run(ranges[part].clone(), sink);
            // SAFETY: all are made for this assembly, and each part has one sink.
            unsafe { sink.hand_in(assembly, part, &whole) }.unwrap();
        }
    }
    // SAFETY: they were handed in above.
    sinks.iter_mut().for_each(|sink| unsafe { sink.place(&whole) }.unwrap());
    whole.into_piece()
}

/// Builds two results with the same sinks, each sink taking several calls.
fn check(assembly: &Assembly, threads: usize, random: &mut TestRng) {
    let mut sinks = (0..threads).map(|_| Sink::new(assembly).unwrap()).collect_vec();
    for checked in [true, false] {
        let (code, (mut arrays, expected)) = (build(&copying(assembly), checked), rows(assembly, random));
        let ranges = (0..ROWS).step_by(10).map(|start| start..start + 10).collect_vec();
        let mut piece = joined(&mut sinks, assembly, &ranges, |range, sink| {
            run_into(&code, &mut arrays, range, sink).unwrap()
        });
        assert_eq!(
            entries(&tensor(&mut piece, assembly, &[0, 1])),
            expected.into_iter().collect_vec(),
            "{assembly:?}"
        );
    }
}

#[test]
fn every_type_is_appended_and_scattered() {
    let mut random = seeded();
    for (dtype, workspace) in iproduct!(DType::ALL, WORKSPACES) {
        let fold = if dtype == DType::Bool { Reduction::Any } else { Reduction::Sum };
        check(&assembly(200, Scalar::zero(dtype), fold, workspace), 1 + below(&mut random, 3), &mut random);
    }
}

#[test]
fn only_the_fill_is_left_out() {
    let mut random = seeded();
    let cases = [
        (f64::INFINITY, Reduction::Min),
        (0.0, Reduction::Max),
        (f64::NAN, Reduction::Max),
        (1.0, Reduction::Sum),
    ];
    for ((fill, fold), dtype, workspace) in iproduct!(cases, [DType::F32, DType::I16], WORKSPACES) {
        let fill = Scalar::float(dtype, fill);
        if workspace != Some(Listing::Scanned) || fill == fold.identity(dtype) {
            check(&assembly(3000, fill, fold, workspace), 2, &mut random);
        }
    }
}

#[test]
fn workspaces_of_any_depth_drain_in_order() {
    let mut random = seeded();
    let listed = iproduct!([1, 64, 1024, 1025, 65_536, 65_537], Listing::ALL);
    for (extent, listing) in listed.chain([(5_000_000, Listing::Marked)]) {
        check(&assembly(extent, 0f32.into(), Reduction::Sum, Some(listing)), 1, &mut random);
    }
}

#[test]
fn a_single_sink_is_handed_on_without_a_copy() {
    let assembly = assembly(100_000, 0f64.into(), Reduction::Sum, None);
    let ((mut arrays, expected), mut sink) = (rows(&assembly, &mut seeded()), Sink::new(&assembly).unwrap());
    sink.expect(Size { entries: expected.len() + 100, fibres: 0 });
    let addresses = [sink.piece.coordinates.start, sink.piece.values.start].map(<*mut u8>::cast_const);
    run_into(&build(&copying(&assembly), false), &mut arrays, 0..ROWS, &mut sink).unwrap();
    let tensor = tensor(sink.piece(), &assembly, &[0, 1]);
    assert_eq!([tensor.index_arrays().last().unwrap().as_ptr(), tensor.values().as_ptr()], addresses);
}

/// Each `i` of three ranges appends a one, at the coordinates that `place` gives.
fn ones(assembly: &Assembly, axes: &[usize], place: fn(Expr) -> Vec<Expr>) -> Vec<((usize, usize), Scalar)> {
    let mut function = Function { assembly: Some(assembly.clone()), ..blank() };
    let [i] = variables(&mut function, DType::I64);
    let mut prefix = place(i.into());
    let append = Stmt::Append { coordinate: prefix.pop().unwrap(), value: number(DType::F64, 1.0) };
    let body = vec![Stmt::Reserve(1.into()), append, Stmt::CloseFibre(prefix)];
    function.body = vec![each(i, Var::START, Var::END, false, body)];
    let (code, mut sinks) = (build(&function, true), [(); 3].map(|()| Sink::new(assembly).unwrap()));
    let run = |range, sink: &mut Sink| run_into(&code, &mut [], range, sink).unwrap();
    entries(&tensor(&mut joined(&mut sinks, assembly, &[0..0, 0..100, 100..240], run), assembly, axes))
}

#[test]
fn unordered_entries_are_sorted_and_folded() {
    let unordered = Assembly { ordered: false, ..assembly(3, 0f64.into(), Reduction::Sum, None) };
    let expected = iproduct!(0..3, 0..4).map(|place| (place, 20f64.into())).collect_vec();
    assert_eq!(ones(&unordered, &[1, 0], |i| vec![i.clone() % 4, i % 3]), expected);
}

#[test]
fn a_merge_adds_vectors_and_drops_what_cancels() {
    let vector = Assembly { extents: vec![9], ..assembly(9, 0f64.into(), Reduction::Sum, None) };
    let mut function = Function { assembly: Some(vector.clone()), ..blank() };
    let (places, numbers) = (indices::<2>(&mut function), values::<2>(&mut function, DType::F64));
    let (cursors, found) =
        (variables::<2>(&mut function, DType::I64), variables::<3>(&mut function, DType::I64));
    let is_here = |k: usize| Expr::from(found[k]).binary(Op::Eq, found[2]);
    let term = |k: usize| is_here(k).select(numbers[k].at(cursors[k]), number(DType::F64, 0.0));
    let advance =
        |k: usize| Stmt::Set(cursors[k], Expr::apply(Op::Cast(DType::I64), [is_here(k)]) + cursors[k]);
    let step = vec![
        Stmt::Let(found[0], places[0].at(cursors[0])),
        Stmt::Let(found[1], places[1].at(cursors[1])),
        Stmt::Let(found[2], Expr::from(found[0]).binary(Op::Min, found[1])),
        when(Expr::from(found[2]).binary(Op::Eq, 9), vec![Stmt::Break]),
        Stmt::Append { coordinate: found[2].into(), value: term(0) + term(1) },
        advance(0),
        advance(1),
    ];
    function.body = cursors.map(|cursor| Stmt::Let(cursor, 0.into())).into();
    function.body.extend([Stmt::Reserve(6.into()), Stmt::Loop(step)]);
    let [a, b] =
        [[1.0, 2.0, 3.0, f64::NAN], [-2.0, 4.0, 5.0, f64::NAN]].map(|v| Memory::numbers(DType::F64, v));
    let mut arrays = [Memory::indices([0, 3, 7, 9]), Memory::indices([3, 5, 7, 9]), a, b];
    let mut sink = Sink::new(&vector).unwrap();
    run_into(&build(&function, true), &mut arrays, 0..0, &mut sink).unwrap();
    let expected = [(0, 1f64), (5, 4.0), (7, 8.0)].map(|(at, value)| ((at, at), value.into()));
    assert_eq!(entries(&tensor(sink.piece(), &vector, &[0])), expected);
}

#[test]
fn a_vector_is_one_fibre_across_sinks() {
    let vector = Assembly { extents: vec![240], ..assembly(240, 0f64.into(), Reduction::Sum, None) };
    assert_eq!(ones(&vector, &[0], |i| vec![i]), (0..240).map(|i| ((i, i), 1f64.into())).collect_vec());
}

#[test]
fn a_fault_ends_the_function_and_leaves_the_sink_usable() {
    let assembly = assembly(8, 0f64.into(), Reduction::Sum, Some(Listing::Marked));
    let scatter =
        |coordinate: i64| Stmt::Scatter { coordinate: coordinate.into(), value: number(DType::F64, 1.0) };
    let append = Stmt::Append { coordinate: 0.into(), value: number(DType::F64, 1.0) };
    let mut sinks = [Sink::new(&assembly).unwrap()];
    let mut attempt = |checked, faulty: Vec<Stmt>| {
        let body = [vec![scatter(3)], faulty, vec![Stmt::Drain, Stmt::CloseFibre(vec![2.into()])]].concat();
        let function = Function { assembly: Some(assembly.clone()), body, ..blank() };
        run_into(&build(&function, checked), &mut [], 0..0, &mut sinks[0]).map_err(|error| error.to_string())
    };
    let huge = Stmt::Reserve(Expr::from(Var::END).binary(Op::Max, i64::MAX));
    assert!(attempt(false, vec![huge, append.clone()]).unwrap_err().contains("this process may use only"));
    assert!(
        attempt(true, vec![Stmt::Reserve(1.into()), append.clone(), append])
            .unwrap_err()
            .contains("than it reserved")
    );
    assert!(attempt(true, vec![scatter(-1)]).unwrap_err().contains("coordinate -1 on a level of extent 8"));
    attempt(true, Vec::new()).unwrap();
    assert_eq!(entries(&tensor(sinks[0].piece(), &assembly, &[0, 1])), [((2, 3), 1f64.into())]);
}
