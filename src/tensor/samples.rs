//! The formats that property tests cross.

use itertools::Itertools;

use super::format::Format;
use super::level::{LevelKind, REGISTRY};
use crate::element::Width;

impl Format {
    /// Every registered level in every place that it can stand, with assorted axis orders and widths.
    ///
    /// Any tensor with extents and stored cells below 256 fits each of them, except those such as `2:4`
    /// that restrict the pattern. None is uniform.
    #[doc(hidden)]
    pub fn samples(rank: usize) -> Vec<Format> {
        let kinds = REGISTRY.iter().flat_map(|level| (level.samples)()).collect_vec();
        let mut lists: Vec<Vec<LevelKind>> = vec![Vec::new()];
        for _ in 0..rank {
            let longer =
                lists.iter().cartesian_product(&kinds).map(|(list, &kind)| [&list[..], &[kind]].concat());
            let can_go_on = |list: &Vec<LevelKind>| {
                let ended_by =
                    |last| Format::of(list.iter().copied().chain(last).enumerate()).verify().is_ok();
                if list.len() == rank {
                    ended_by(None)
                } else {
                    kinds.iter().any(|&last| ended_by(Some(last)))
                }
            };
            lists = longer.filter(can_go_on).collect();
        }
        let widths = [(Width::U64, Width::U64), (Width::U16, Width::U8), (Width::U32, Width::U16)];
        let mut formats = Vec::new();
        for (at, list) in lists.into_iter().enumerate() {
            let format = Format::of(list.into_iter().enumerate());
            let mut axes = (0..rank).rev().collect_vec();
            axes.rotate_left(at % rank.saturating_sub(1).max(1));
            let (positions, coordinates) = widths[at % widths.len()];
            formats.push(format.clone());
            formats.push(format.clone().ordered(&axes));
            if format.list_start().is_some() {
                formats.push(format.clone().interleaved());
            }
            if !format.is_dense() {
                formats.push(format.with_widths(Some(positions), Some(coordinates)));
            }
        }
        formats.into_iter().unique().collect()
    }
}
