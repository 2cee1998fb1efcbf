//! Rules that recognize library kernels.
//!
//! They match on how labels are shared, so neither the order of operands nor of axes matters.
//! Scaling, surrounding sums and statement boundaries are taken away by the algebra.

use itertools::Itertools;

use super::term::{Axes, Form, Head, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::backend::Routine;
use crate::element::{Op, Scalar};
use crate::kernel::Label;

macro_rules! recognize {
    ($name:literal, $routine:ident, $identity:literal, $conditions:literal, $example:literal) => {
        Rule {
            name: $name,
            group: "kernels",
            identity: $identity,
            conditions: $conditions,
            example: $example,
            regroups: false,
            action: Action::Rewrite(Phase::Kernels, |rewriter, form| {
                recognize(rewriter, form, Routine::$routine)
            }),
        }
    };
}

pub const RULES: &[Rule] = &[
    recognize!(
        "recognize-spmv",
        Spmv,
        "sum[j](A[i,j] * x[j]) = spmv(A, x)",
        "A is sparse",
        "y[j] = x[i] * A[i,j]"
    ),
    recognize!(
        "recognize-spmm",
        Spmm,
        "sum[j](A[i,j] * X[j,k]) = spmm(A, X)",
        "A is sparse",
        "Y[i,k] = A[i,j] * U[j,k]"
    ),
    recognize!(
        "recognize-sddmm",
        Sddmm,
        "sum[k](A[i,j] * U[i,k] * V[j,k]) = sddmm(A, U, V)",
        "A is sparse",
        "S[i,j] = A[i,j] * U[i,k] * V[j,k]"
    ),
    recognize!(
        "recognize-masked-sddmm",
        SddmmMask,
        "sum[k](mask(A[i,j] != 0) * U[i,k] * V[j,k]) = sddmm(pattern of A, U, V)",
        "A is sparse",
        "S[i,j] = where(A[i,j] != 0, sum[k](U[i,k] * V[j,k]), 0)"
    ),
    recognize!(
        "recognize-spgemm",
        Spgemm,
        "sum[j](A[i,j] * B[j,k]) = spgemm(A, B)",
        "both are sparse",
        "P[i,k] = A[i,j] * B[j,k]"
    ),
    recognize!(
        "recognize-gemm",
        Gemm,
        "sum[j](U[i,j] * V[j,k]) = gemm(U, V)",
        "both are dense",
        "G[k,l] = U[i,k] * V[i,l]"
    ),
    recognize!(
        "recognize-gemv",
        Gemv,
        "sum[j](U[i,j] * x[j]) = gemv(U, x)",
        "U is dense",
        "y[k] = U[i,k] * x[i]"
    ),
    recognize!(
        "recognize-mttkrp",
        Mttkrp,
        "sum[j,k](T[i,j,k] * U[j,r] * V[k,r]) = mttkrp(T, U, V)",
        "T is sparse",
        "T[i,j,k] = A[i,j] * B[i,k]; M[i,r] = T[i,j,k] * U[j,r] * V[k,r]"
    ),
];

/// How a contraction lines up with a routine.
pub struct Roles {
    /// For each operand, which of its axes is the routine's first, second and so on.
    pub operands: Vec<Axes>,
    /// The label on each axis of the routine's result.
    pub result: Axes,
}

/// Matches operands, in order, with a routine's. `is_free` tells the result's labels.
pub fn roles(routine: Routine, operands: &[&[Label]], is_free: impl Fn(Label) -> bool) -> Option<Roles> {
    let (wanted, result) = (routine.subscripts(), routine.result());
    if !wanted.iter().map(|indices| indices.len()).eq(operands.iter().map(|axes| axes.len())) {
        return None;
    }
    // No two indices of a routine are used by the same operands.
    let label_for = |index: char| {
        let users = || wanted.iter().map(|indices| indices.contains(index));
        let fits = |label: &Label| {
            is_free(*label) == result.contains(index)
                && users().eq(operands.iter().map(|axes| axes.contains(label)))
        };
        operands.iter().flat_map(|axes| axes.iter().copied()).find(fits)
    };
    let axes_for = |(indices, axes): (&&str, &&[Label])| -> Option<Axes> {
        indices
            .chars()
            .map(|index| label_for(index).and_then(|label| axes.iter().position(|&other| other == label)))
            .collect()
    };
    Some(Roles {
        operands: wanted.iter().zip(operands).map(axes_for).collect::<Option<_>>()?,
        result: result.chars().map(label_for).collect::<Option<_>>()?,
    })
}

/// The sparse tensor whose pattern this mask is.
fn pattern_source(rewriter: &mut Rewriter, mask: &Operand) -> Option<Operand> {
    let condition = rewriter.as_mask(mask)?;
    let [tensor, zero] = &rewriter.form(&condition, |head| *head == Head::Apply(Op::Ne))?.operands[..] else {
        return None;
    };
    let (facts, is_zero) =
        (rewriter.facts(tensor), rewriter.facts(zero).literal().is_some_and(Scalar::is_zero));
    (is_zero && facts.dtype == rewriter.facts(mask).dtype && facts.is_sparse_with_zeros())
        .then(|| tensor.clone())
}

fn recognize(rewriter: &mut Rewriter, form: &Form, routine: Routine) -> Vec<Form> {
    let wanted = routine.subscripts();
    let is_plain = form.operands.iter().all(|operand| !operand.inverted)
        && form.folded.iter().all(|label| form.labels().contains(label));
    if form.head != Head::CONTRACTION || form.operands.len() != wanted.len() || !is_plain {
        return Vec::new();
    }
    let mut calls = Vec::new();
    for mut operands in form.operands.iter().cloned().permutations(wanted.len()) {
        // A vector serves whether it is sparse or not.
        let has_kind = |(position, operand): (usize, &Operand)| {
            operand.axes.len() == 1
                || rewriter.facts(operand).is_sparse_with_zeros() == routine.takes_sparse(position)
        };
        if !operands.iter().enumerate().all(has_kind) {
            continue;
        }
        if routine == Routine::SddmmMask {
            let Some(source) = pattern_source(rewriter, &operands[0]) else { continue };
            operands[0] = source;
        }
        let axes: Vec<&[Label]> = operands.iter().map(|operand| &operand.axes[..]).collect();
        if roles(routine, &axes, |label| !form.folded.contains(&label)).is_some() {
            calls.push(Form { folded: form.folded.clone(), ..Form::new(Head::Call(routine), operands) });
        }
    }
    calls
}
