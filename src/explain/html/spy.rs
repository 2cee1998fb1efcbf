//! Pictures of where a tensor's entries lie.

use itertools::Itertools;

use super::markup::{Markup, markup};
use crate::Result;
use crate::tensor::Tensor;

/// The most cells along each side.
const CELLS: usize = 80;
const SHADES: usize = 5;
/// In pixels. A side is drawn at least a tenth as long.
const LONGER_SIDE: f64 = 160.0;

/// The first two axes of a sparse tensor. A cell's shade follows the square root of its entries.
pub fn spy(tensor: &Tensor) -> Result<Markup> {
    let (coordinates, values) = tensor.to_coordinates()?;
    // A vector is drawn as one row.
    let axes = if tensor.rank() == 1 { [None, Some(0)] } else { [Some(0), Some(1)] };
    let extents = axes.map(|axis| axis.map_or(1, |axis| tensor.shape()[axis].max(1)));
    let longer = extents[0].max(extents[1]) as f64;
    let sides = extents.map(|extent| LONGER_SIDE * (extent as f64 / longer).max(0.1));
    let cells = [0, 1].map(|side| extents[side].min((CELLS as f64 * sides[side] / LONGER_SIDE) as usize));
    let mut counts = vec![0usize; cells[0] * cells[1]];
    for entry in 0..values.len() {
        let [row, column] = [0, 1].map(|side| {
            let coordinate = axes[side].map_or(0, |axis| coordinates[axis].get(entry));
            (coordinate as u128 * cells[side] as u128 / extents[side] as u128) as usize
        });
        counts[row * cells[1] + column] += 1;
    }
    let most = counts.iter().copied().fold(1, usize::max) as f64;
    let shade = |count: usize| ((count as f64 / most).sqrt() * SHADES as f64).ceil() as usize;
    let mut paths = vec![String::new(); SHADES + 1];
    for (row, counts) in counts.chunks(cells[1]).enumerate() {
        let mut column = 0;
        for (run, shade) in counts.iter().map(|&count| shade(count)).dedup_with_count() {
            paths[shade] += &format!("M{column} {row}h{run}v1h-{run}z");
            column += run;
        }
    }
    let path =
        |shade: usize| markup!(r#"<path opacity="{}" d="{}"/>"#, shade as f64 / SHADES as f64, paths[shade]);
    Ok(markup!(
        r#"<svg class="spy" role="img" aria-label="pattern" width="{}" height="{}" viewBox="0 0 {} {}" preserveAspectRatio="none">{}</svg>"#,
        sides[1],
        sides[0],
        cells[1],
        cells[0],
        (1..=SHADES).map(path).collect::<Markup>(),
    ))
}
