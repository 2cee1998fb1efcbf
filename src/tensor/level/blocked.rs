//! Dense `R`×`C` blocks over the last two levels, with the arrays of SciPy's BSR.
//!
//! ```text
//! a b | . . | e      blocked(2,2)
//! . c | . . | .      positions    0                   2         3     per row of blocks
//! ----+-----+--      coordinates  0         2         1               per block
//! . . | d . | .      values       a b . c   e _ . _   d . _ _
//! ```
//!
//! Blocks on the last row or column may reach past the matrix (`_`), where cursors never go.
//! A cursor is `block * C + column in the block`. With `col`, each block is stored column by column.

use std::fmt;
use std::ops::Range;

use super::*;
use crate::element::Op;
use crate::interrupt;
use crate::tensor::index::IndexArray;
use crate::tensor::scan::check_ranges;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Blocked {
    pub rows: u32,
    pub columns: u32,
    pub column_major: bool,
}

/// How blocks tile a stack of matrices. A *band* is a row of blocks.
struct Tiling {
    height: usize,
    breadth: usize,
    /// The rows of one matrix, but at least 1.
    rows: usize,
    /// The bands of one matrix.
    bands: usize,
}

impl Tiling {
    fn band_count(&self, parents: usize) -> usize {
        parents / self.rows * self.bands
    }

    /// The parents in a band.
    fn band(&self, band: usize) -> Range<usize> {
        let (matrix, first) = (band / self.bands * self.rows, band % self.bands * self.height);
        matrix + first..matrix + self.rows.min(first + self.height)
    }

    /// Sets `blocks` to the block columns that a band occupies.
    fn occupied(&self, band: usize, children: &Children, blocks: &mut Vec<usize>) {
        let band = self.band(band);
        blocks.clear();
        let mut current = 0..0;
        for child in children.start(band.start)..children.start(band.end) {
            let column = children.coordinates.get(child);
            if !current.contains(&column) {
                let block = column / self.breadth;
                current = block * self.breadth..(block + 1) * self.breadth;
                blocks.push(block);
            }
        }
        // This sort merges the rows' runs.
        blocks.sort();
        blocks.dedup();
    }
}

impl Blocked {
    fn tiling(&self, outer_extents: &[usize]) -> Tiling {
        let (height, rows) = (self.rows as usize, outer_extents[outer_extents.len() - 1].max(1));
        Tiling { height, breadth: self.columns as usize, rows, bands: rows.div_ceil(height) }
    }

    fn area(&self) -> usize {
        self.rows as usize * self.columns as usize
    }

    /// How far apart a block's rows and columns lie.
    pub fn strides(&self) -> (usize, usize) {
        if self.column_major { (1, self.rows as usize) } else { (self.columns as usize, 1) }
    }

    fn cells(&self, place: &Place, blocks: usize) -> Result<usize> {
        Place { parents: blocks, ..*place }.cells(self.area())
    }

    /// The parent's band, and its row in that band.
    fn split_parent(&self, site: &Site) -> (Expr, Expr) {
        let (tiling, height) = (self.tiling(site.outer_extents), i64::from(self.rows));
        let parent = site.parent.clone();
        if site.outer_extents.len() == 1 || tiling.rows.is_multiple_of(tiling.height) {
            return (parent.clone() / height, parent % height);
        }
        let (matrix, row) = (parent.clone() / tiling.rows as i64, parent % tiling.rows as i64);
        (matrix * tiling.bands as i64 + row.clone() / height, row % height)
    }

    /// `cursors` of a ragged matrix loads a coordinate even for an empty band, so there has to be one.
    fn never_empty<'a>(&self, place: &Place, coordinates: IndexBuffer<'a>) -> Result<IndexBuffer<'a>> {
        if coordinates.is_empty() && !place.extent.is_multiple_of(self.columns as usize) {
            return Ok(IndexArray::zeroed(coordinates.width(), 1)?.finish());
        }
        Ok(coordinates)
    }

    fn arguments(&self) -> String {
        format!("({},{}{})", self.rows, self.columns, if self.column_major { ",col" } else { "" })
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::NAME, self.arguments())
    }
}

impl Registered for Blocked {
    const NAME: &'static str = "blocked";
    const SHORTHAND: Option<&'static str> = Some("bsr(R,C)");

    fn new(arguments: &[&str]) -> Result<Self, String> {
        let side = |text: &str| text.parse::<i32>().ok().filter(|&side| side > 0).map(i32::unsigned_abs);
        if let [rows, columns, order @ ..] = arguments
            && let (Some(rows), Some(columns), [] | ["row" | "col"]) = (side(rows), side(columns), order)
        {
            return Ok(Blocked { rows, columns, column_major: order == ["col"] });
        }
        Err("blocks need a positive number of rows and of columns, and then optionally `row` or `col`, \
             as in `bsr(2,3)` or `blocked(2,3,col)`"
            .into())
    }

    fn samples() -> Vec<Self> {
        [(2, 2, false), (2, 3, false), (3, 2, true)]
            .map(|(rows, columns, column_major)| Blocked { rows, columns, column_major })
            .into()
    }
}

impl LevelFormat for Blocked {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("positions", Role::Positions), ("coordinates", Role::Coordinates)]
    }

    fn properties(&self) -> Properties {
        Properties { padded: true, ..Properties::default() }
    }

    fn shorthand(&self) -> Option<String> {
        Some(format!("bsr{}", self.arguments()))
    }

    fn check_placement(&self, above: &[Level], below: &[Level]) -> Result<(), String> {
        last_after_dense(above, below, 1)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let (band, breadth) = (self.split_parent(site).0, i64::from(self.columns));
        let start = site.arrays[0].at(band.clone()) * breadth;
        let after = site.arrays[0].at(band + 1);
        let extent = site.extent as i64;
        if extent % breadth == 0 {
            return (start, after * breadth);
        }
        let last = site.arrays[1].at((after.clone() - 1).binary(Op::Max, 0));
        let overhang = last.binary(Op::Eq, extent / breadth).select(breadth - extent % breadth, 0);
        (start.clone(), (after * breadth - overhang).binary(Op::Max, start))
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        let breadth = i64::from(self.columns);
        site.arrays[1].at(cursor.clone() / breadth) * breadth + cursor % breadth
    }

    fn position(&self, site: &Site, cursor: Expr) -> Expr {
        let (breadth, (down, across)) = (i64::from(self.columns), self.strides());
        let block = cursor.clone() / breadth * self.area() as i64;
        block + self.split_parent(site).1 * down as i64 + cursor % breadth * across as i64
    }

    fn largest_coordinate(&self, extent: usize, _: &[usize]) -> usize {
        extent.saturating_sub(1) / self.columns as usize
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let [positions, coordinates] = arrays else { unreachable!("the arrays were counted") };
        let tiling = self.tiling(place.outer_extents);
        let (bands, block_columns) =
            (tiling.band_count(place.parents), place.extent.div_ceil(tiling.breadth));
        let canonical = check_ranges(positions, coordinates, bands, block_columns)?;
        let cells = self.cells(place, coordinates.len())?;
        *coordinates = self.never_empty(place, coordinates.clone())?;
        let whole = tiling.rows.is_multiple_of(tiling.height) && place.extent.is_multiple_of(tiling.breadth);
        Ok(Validated { cells, canonical, hides_cells: !whole })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>> {
        let (tiling, (down, across)) = (self.tiling(place.outer_extents), self.strides());
        let bands = tiling.band_count(place.parents);
        let mut positions = IndexArray::zeroed(widths.positions, bands + 1)?;
        let mut coordinates = IndexArray::with_capacity(widths.coordinates, children.len())?;
        let width = Width::default_for(self.cells(place, children.len())?);
        let mut placement = IndexArray::with_capacity(width, children.len())?;
        let mut blocks = Vec::new();
        for band in 0..bands {
            interrupt::check_turn(band)?;
            tiling.occupied(band, children, &mut blocks);
            for (row, parent) in tiling.band(band).enumerate() {
                let mut at = 0;
                for column in children.range(parent).map(|child| children.coordinates.get(child)) {
                    while (blocks[at] + 1) * tiling.breadth <= column {
                        at += 1;
                    }
                    let within = row * down + (column - blocks[at] * tiling.breadth) * across;
                    placement.push((coordinates.len() + at) * self.area() + within);
                }
            }
            blocks.iter().for_each(|&block| coordinates.push(block));
            positions.set(band + 1, coordinates.len());
        }
        let cells = self.cells(place, coordinates.len())?;
        let arrays = vec![positions.finish(), self.never_empty(place, coordinates.finish())?];
        Ok(Packed { arrays, cells, placement: Some(placement.finish()) })
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let (tiling, (down, across)) = (self.tiling(place.outer_extents), self.strides());
        let bands = tiling.band_count(place.parents);
        let cells = self.cells(place, arrays[0].get(bands))?;
        let mut bounds = IndexArray::zeroed(Width::default_for(cells), place.parents + 1)?;
        let mut coordinates = IndexArray::with_capacity(Width::default_for(place.extent), cells)?;
        let mut placement = IndexArray::with_capacity(Width::default_for(cells), cells)?;
        for band in 0..bands {
            interrupt::check_turn(band)?;
            for (row, parent) in tiling.band(band).enumerate() {
                for block in arrays[0].get(band)..arrays[0].get(band + 1) {
                    let first = arrays[1].get(block) * tiling.breadth;
                    for column in 0..tiling.breadth.min(place.extent - first) {
                        coordinates.push(first + column);
                        placement.push(block * self.area() + row * down + column * across);
                    }
                }
                bounds.set(parent + 1, coordinates.len());
            }
        }
        let children = Children::new(bounds.finish(), coordinates.finish());
        Ok(Unpacked { children, placement: Some(placement.finish()) })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        let tiling = self.tiling(outlook.outer_extents);
        let bands = outlook.parents / tiling.rows as f64 * tiling.bands as f64;
        let blocks = if let Some(children) = outlook.pattern {
            let mut blocks = Vec::new();
            let count = |band| {
                tiling.occupied(band, children, &mut blocks);
                blocks.len()
            };
            (0..tiling.band_count(children.parents())).map(count).sum::<usize>() as f64
        } else {
            let possible = bands * outlook.extent.div_ceil(tiling.breadth) as f64;
            let cells = outlook.parents * outlook.extent as f64;
            crate::tensor::statistics::occupied_groups(possible, cells, outlook.children)
        };
        Size { cells: blocks * self.area() as f64, lengths: vec![bands + 1.0, blocks] }
    }
}
