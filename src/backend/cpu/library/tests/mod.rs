//! Every kernel against plain loops, on each instruction set that this processor has.

mod case;
mod choice;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use self::case::Case;
use crate::backend::routine::Routine::{self, *};

const INDEX_OPTIONS: [&str; 5] = ["", "crd=16", "pos=64 crd=64", "pos=16", "uniform"];

fn rng() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::XorShift)
}

/// Every tile size and tail, with whole cache lines often.
fn width(rng: &mut TestRng) -> usize {
    match rng.random_range(0..4) {
        0 => 16 * rng.random_range(0..=10),
        1 => rng.random_range(0..=160),
        _ => rng.random_range(0..=20),
    }
}

fn extent(rng: &mut TestRng, most: usize) -> usize {
    if rng.random_ratio(1, 8) { rng.random_range(0..=2) } else { rng.random_range(0..=most) }
}

/// Checks `rounds` random sparse operands in each format, with each of the index options that it allows.
fn check_sparse(routine: Routine, formats: &[&str], most: &[usize], rounds: usize) {
    let rng = &mut rng();
    for (levels, options) in itertools::iproduct!(formats, INDEX_OPTIONS) {
        if options == "uniform" && (levels.starts_with("bsr") || *levels == "dia") {
            continue;
        }
        for _ in 0..rounds {
            let shape: Vec<usize> = most.iter().map(|&most| extent(rng, most)).collect();
            let width = (routine != Spmv).then(|| width(rng));
            Case::random(rng, routine, &format!("{levels} {options}"), &shape, width).check(rng);
        }
    }
}

#[test]
fn spmv() {
    let formats = ["csr", "csc", "sell", "sell(16)", "dia", "bsr(2,2)", "bsr(3,3)", "bsr(4,4)"];
    check_sparse(Spmv, &formats, &[150, 90], 12);
}

#[test]
fn spmm() {
    check_sparse(Spmm, &["csr", "csc", "sell(16)"], &[24, 12], 24);
}

#[test]
fn blocked_spmm() {
    check_sparse(Spmm, &["bsr(2,2)", "bsr(3,2,col)", "bsr(7,5)"], &[20, 12], 8);
}

#[test]
fn sddmm() {
    check_sparse(Sddmm, &["csr"], &[30, 20], 24);
    check_sparse(SddmmMask, &["csr"], &[30, 20], 8);
}

#[test]
fn mttkrp() {
    let formats = ["[dense, compressed, singleton]", "[dense, compressed, compressed]", "csf"];
    check_sparse(Mttkrp, &formats, &[12, 4, 6], 12);
}

#[test]
fn gathers_that_look_ahead() {
    let rng = &mut rng();
    let (long, width) = (70_000, Some(32));
    for (routine, format, shape) in [
        (Spmm, "csr", &[300, long][..]),
        (Spmm, "sell(16)", &[300, long]),
        (Sddmm, "csr", &[300, long]),
        (Mttkrp, "[dense, compressed, singleton]", &[300, 2, long]),
        (Mttkrp, "csf", &[300, 2, long]),
    ] {
        Case::random(rng, routine, format, shape, width).check(rng);
    }
}

#[test]
fn dense_products() {
    let rng = &mut rng();
    let orders = ["dense", "[1: dense, 0: dense]"];
    for (order, round) in itertools::iproduct!(orders, 0..40) {
        let shape = [extent(rng, 80), extent(rng, 80)];
        Case::random(rng, Gemv, order, &shape, None).check(rng);
        let (shape, width) = match round {
            0..4 => ([extent(rng, 14), 1025 + extent(rng, 50)], extent(rng, 36)),
            4..8 => ([130 + extent(rng, 20), extent(rng, 6)], extent(rng, 20)),
            _ => ([extent(rng, 24), extent(rng, 12)], width(rng)),
        };
        let case = Case::random(rng, Gemm, order, &shape, Some(width));
        case.check(rng);
        case.with_column_major_partner().check(rng);
    }
}
