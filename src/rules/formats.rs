//! Rules that offer other ways to hold a tensor. Each adds a term that the extractor prices.

use super::{Action, Placement, Rule};

pub const RULES: &[Rule] = &[
    Rule {
        name: "convert-to-compressed",
        group: "formats",
        identity: "A = A in compressed levels, in any order of its axes",
        conditions: "A is sparse",
        example: "S[i,j] = A[i,j] + B[j,i]",
        regroups: false,
        action: Action::Offer(Placement::Compressed, |facts| facts.is_sparse()),
    },
    Rule {
        name: "convert-to-dense",
        group: "formats",
        identity: "X = X as a dense array, in any order of its axes",
        conditions: "always; an absent zero still hides NaN and infinity",
        example: "Y[i,k] = A[i,j] * U[j,k]",
        regroups: false,
        action: Action::Offer(Placement::Dense, |facts| !facts.shape.is_empty()),
    },
    Rule {
        name: "pack-constant",
        group: "formats",
        identity: "A = A in blocks, diagonals or slices, with narrow coordinates, or with one value",
        conditions: "A is sparse and depends only on constant inputs; padding never leaks a NaN",
        example: "y[i] = A[i,j] * x[j]",
        regroups: false,
        action: Action::Offer(Placement::Packed, |facts| facts.constant && facts.is_sparse()),
    },
    Rule {
        name: "inline-statement",
        group: "fusion",
        identity: "X = X computed where it is read, and never stored",
        conditions: "always",
        example: "t[i] = exp(x[i]); s = t[i] * u[i]",
        regroups: false,
        action: Action::Offer(Placement::Inline, |_| true),
    },
    Rule {
        name: "fuse-rows",
        group: "fusion",
        identity: "X = X produced and consumed a few rows at a time",
        conditions: "the steps that write and read X share their outermost loop",
        example: "Y[i,k] = relu(sum[j](A[i,j] * U[j,k]))",
        regroups: false,
        action: Action::Offer(Placement::Tiled, |_| true),
    },
];
