//! Which operands have a kernel, and which format the estimates favour.

use itertools::iproduct;
use proptest::prelude::*;

use super::case::stored;
use super::rng;
use crate::backend::cpu::library::{find, formats, nanoseconds, survey};
use crate::backend::routine::Routine::{self, *};
use crate::element::{DType, Scalar};
use crate::tensor::{Format, Statistics, TensorType};

const SIDE: usize = 1200;

fn ty(shape: &[usize], dtype: DType, format: &str) -> TensorType {
    let format = Format::parse(format, shape.len()).unwrap();
    TensorType::new(shape, dtype, &format, Scalar::zero(dtype), 10).unwrap()
}

/// The format with the least estimate, for a constant matrix with these entries times `width` columns.
fn favourite(routine: Routine, width: &[usize], entries: impl Iterator<Item = ([usize; 2], f64)>) -> String {
    let entries = entries.map(|(at, value)| (at.to_vec(), value)).collect();
    let matrix = stored(&[SIDE, SIDE], &entries, &Format::csr(), DType::F64);
    let mut statistics = matrix.statistics().unwrap();
    survey(&matrix, &mut statistics).unwrap();
    let partner = TensorType::dense(&[&[SIDE], width].concat(), DType::F64);
    let time = |format: &Format| {
        let converted = matrix.convert(format).unwrap();
        let (guess, cells) = (statistics.cells(converted.ty()), converted.stored() as f64);
        assert!((0.8..1.25).contains(&(guess / cells)), "{format} has {cells} cells, not {guess}");
        assert!(find(routine, &[converted.ty(), &partner]).is_some());
        nanoseconds(routine, &[(converted.ty(), &statistics), (&partner, &Statistics::dense(&partner.shape))])
            .unwrap()
    };
    let timed =
        formats(routine, 0, matrix.ty(), &statistics).into_iter().map(|format| (time(&format), format));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1.to_string()
}

fn scattered() -> impl Iterator<Item = [usize; 2]> {
    let mut rng = rng();
    (0..6 * SIDE).map(move |_| [rng.random_range(0..SIDE), rng.random_range(0..SIDE)])
}

fn varied([i, j]: [usize; 2]) -> ([usize; 2], f64) {
    ([i, j], (1 + i + 2 * j) as f64)
}

#[test]
fn scattered_entries_are_sliced() {
    assert_eq!(favourite(Spmv, &[], scattered().map(varied)), "sell crd=16");
    assert_eq!(favourite(Spmv, &[], scattered().map(|at| (at, 2.0))), "sell crd=16 uniform");
    assert_eq!(favourite(Spmm, &[6], scattered().map(varied)), "sell crd=16");
}

#[test]
fn wide_partners_keep_compressed_rows() {
    assert_eq!(favourite(Spmm, &[64], scattered().map(varied)), "csr crd=16");
}

#[test]
fn stencils_become_diagonals() {
    let stencil = iproduct!(0..SIDE, [0, 1, 40, SIDE - 40, SIDE - 1]).map(|(i, step)| [i, (i + step) % SIDE]);
    assert_eq!(favourite(Spmv, &[], stencil.map(varied)), "dia crd=16");
}

#[test]
fn full_blocks_become_blocks() {
    let cells = |[i, j]: [usize; 2]| iproduct!(0..4, 0..4).map(move |(r, c)| [i / 4 * 4 + r, j / 4 * 4 + c]);
    assert_eq!(favourite(Spmv, &[], scattered().take(3000).flat_map(cells).map(varied)), "bsr(4,4) crd=16");
}

#[test]
fn unsuitable_operands_have_no_kernel() {
    let (a, x) = (ty(&[5, 4], DType::F32, "csr"), ty(&[4, 3], DType::F32, "dense"));
    assert!(find(Spmm, &[&a, &x]).is_some());
    let filled = TensorType { fill: Scalar::float(DType::F32, 1.0), ..a.clone() };
    for (routine, operands) in [
        (Spmm, [&filled, &x]),
        (Spmm, [&ty(&[5, 4], DType::F32, "csr crd=8"), &x]),
        (Spmm, [&ty(&[5, 4], DType::F32, "coo"), &x]),
        (Spmm, [&a, &ty(&[4, 3], DType::F64, "dense")]),
        (Spmm, [&a, &ty(&[5, 3], DType::F32, "dense")]),
        (Spmm, [&a, &ty(&[4, 3], DType::F32, "[1: dense, 0: dense]")]),
        (Spmm, [&ty(&[5, 4], DType::I32, "csr"), &ty(&[4, 3], DType::I32, "dense")]),
        (Spmv, [&a, &x]),
        (Gemm, [&a, &x]),
        (Spgemm, [&a, &ty(&[4, 3], DType::F32, "csr")]),
    ] {
        let statistics = operands.map(|ty| Statistics::assume(ty.shape(), 10));
        let priced = [(operands[0], &statistics[0]), (operands[1], &statistics[1])];
        assert!(
            find(routine, &operands).is_none() && nanoseconds(routine, &priced).is_none(),
            "{operands:?}"
        );
    }
}

#[test]
fn column_major_partners_are_offered_rows() {
    let x = ty(&[4, 3], DType::F32, "[1: dense, 0: dense]");
    assert_eq!(formats(Spmm, 1, &x, &Statistics::dense(x.shape())), [Format::dense(2)]);
}
