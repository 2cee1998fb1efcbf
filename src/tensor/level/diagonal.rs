//! Diagonals, listed afresh for every eight rows, so that one which fades out costs nothing further on.
//!
//! ```text
//! a . b .      diagonal, drawn with slices of two rows
//! c d . .      starts   0             3     4      the first stripe of each slice
//! . . . e      columns  0   1   3   | 4            where each stripe crosses its slice's last row
//! . . . .      skips    1 0  0 0      0 0  0 1     per row, how many first and last stripes miss it
//!              values   _ c a d b . | e _
//! ```
//!
//! A *stripe* is eight cells of one diagonal. Near the edges it may reach outside the matrix (`_`),
//! where cursors never go. A cursor is a stripe.

use std::fmt;
use std::ops::Range;

use super::sliced::{SLICE, check_starts, stripe_cells};
use super::*;
use crate::interrupt;
use crate::tensor::error::require;
use crate::tensor::index::IndexArray;
use crate::tensor::scan::check_coordinates;
use crate::tensor::statistics::occupied_groups;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Diagonal;

/// How far a stripe's cell in this row lies to the left of its listed column.
fn lag(row: usize) -> usize {
    SLICE - 1 - row % SLICE
}

fn rows_of(slice: usize, parents: usize) -> Range<usize> {
    slice * SLICE..parents.min((slice + 1) * SLICE)
}

/// Sets `columns` to the stripes that a slice occupies.
fn occupied(slice: usize, children: &Children, columns: &mut Vec<usize>) {
    columns.clear();
    for row in rows_of(slice, children.parents()) {
        columns.extend(children.range(row).map(|child| children.coordinates.get(child) + lag(row)));
    }
    columns.sort();
    columns.dedup();
}

/// How many stripes miss each row on the left, and then on the right.
fn skips(place: &Place, starts: &IndexBuffer, columns: &IndexBuffer) -> Result<IndexBuffer<'static>> {
    IndexBuffer::generate(Width::U8, place.cells(2)?, |at| {
        let row = at / 2;
        let stripes =
            (starts.get(row / SLICE)..starts.get(row / SLICE + 1)).map(|stripe| columns.get(stripe));
        match at % 2 {
            0 => stripes.take_while(|&column| column < lag(row)).count(),
            _ => stripes.rev().take_while(|&column| column >= place.extent + lag(row)).count(),
        }
    })
}

impl fmt::Display for Diagonal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Diagonal {
    const NAME: &'static str = "diagonal";
    const SHORTHAND: Option<&'static str> = Some("dia");

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Diagonal, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Diagonal]
    }
}

impl LevelFormat for Diagonal {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("starts", Role::Positions), ("columns", Role::Coordinates), ("skips", Role::Fixed(Width::U8))]
    }

    fn properties(&self) -> Properties {
        Properties { padded: true, ..Properties::default() }
    }

    fn shorthand(&self) -> Option<String> {
        Self::SHORTHAND.map(String::from)
    }

    fn check_placement(&self, above: &[Level], below: &[Level]) -> Result<(), String> {
        last_after_dense(above, below, 1)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let (starts, skips) = (site.arrays[0], site.arrays[2]);
        let (slice, pair) = (site.parent.clone() / SLICE as i64, site.parent.clone() * 2);
        (starts.at(slice.clone()) + skips.at(pair.clone()), starts.at(slice + 1) - skips.at(pair + 1))
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        site.arrays[1].at(cursor) + (site.parent.clone() % SLICE as i64 - lag(0) as i64)
    }

    fn position(&self, site: &Site, cursor: Expr) -> Expr {
        cursor * SLICE as i64 + site.parent.clone() % SLICE as i64
    }

    fn largest_coordinate(&self, extent: usize, _: &[usize]) -> usize {
        extent + lag(0) - 1
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let [starts, columns, given] = arrays else { unreachable!("the arrays were counted") };
        let stripes = check_starts(place, starts)?;
        require!(columns.len() == stripes, "{stripes} columns are needed, but there are {}", columns.len());
        check_coordinates(columns, place.extent + lag(0))?;
        for slice in 0..place.parents.div_ceil(SLICE) {
            interrupt::check_turn(slice)?;
            let listed = (starts.get(slice)..starts.get(slice + 1)).map(|stripe| columns.get(stripe));
            require!(
                listed.is_sorted_by(|earlier, later| earlier < later),
                "the columns of slice {slice} must ascend"
            );
        }
        let wanted = skips(place, starts, columns)?;
        require!(given.iter().eq(wanted.iter()), "the skips must count the stripes that miss each row");
        Ok(Validated { cells: stripe_cells(place, stripes)?, canonical: true, hides_cells: true })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>> {
        let slices = place.parents.div_ceil(SLICE);
        let mut starts = IndexArray::zeroed(widths.positions, slices + 1)?;
        let mut columns = IndexArray::with_capacity(widths.coordinates, children.len())?;
        let width = Width::default_for(stripe_cells(place, children.len())?);
        let mut placement = IndexArray::with_capacity(width, children.len())?;
        let mut listed = Vec::new();
        for slice in 0..slices {
            interrupt::check_turn(slice)?;
            occupied(slice, children, &mut listed);
            for row in rows_of(slice, place.parents) {
                let mut at = 0;
                for child in children.range(row) {
                    while listed[at] < children.coordinates.get(child) + lag(row) {
                        at += 1;
                    }
                    placement.push((columns.len() + at) * SLICE + row % SLICE);
                }
            }
            listed.iter().for_each(|&column| columns.push(column));
            starts.set(slice + 1, columns.len());
        }
        let (starts, columns) = (starts.finish(), columns.finish());
        let (cells, skips) = (stripe_cells(place, columns.len())?, skips(place, &starts, &columns)?);
        Ok(Packed { arrays: vec![starts, columns, skips], cells, placement: Some(placement.finish()) })
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let [starts, columns, skips] = arrays else { unreachable!("the arrays were counted") };
        let cells = stripe_cells(place, columns.len())?;
        let mut bounds = IndexArray::zeroed(Width::default_for(cells), place.parents + 1)?;
        let mut coordinates = IndexArray::with_capacity(Width::default_for(place.extent), cells)?;
        let mut placement = IndexArray::with_capacity(Width::default_for(cells), cells)?;
        for row in 0..place.parents {
            interrupt::check_turn(row)?;
            let slice = row / SLICE;
            for stripe in
                starts.get(slice) + skips.get(2 * row)..starts.get(slice + 1) - skips.get(2 * row + 1)
            {
                coordinates.push(columns.get(stripe) - lag(row));
                placement.push(stripe * SLICE + row % SLICE);
            }
            bounds.set(row + 1, coordinates.len());
        }
        let children = Children::new(bounds.finish(), coordinates.finish());
        Ok(Unpacked { children, placement: Some(placement.finish()) })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        let slices = (outlook.parents / SLICE as f64).ceil();
        let stripes = if let Some(children) = outlook.pattern {
            let mut listed = Vec::new();
            let count = |slice| {
                occupied(slice, children, &mut listed);
                listed.len()
            };
            (0..children.parents().div_ceil(SLICE)).map(count).sum::<usize>() as f64
        } else {
            let possible = slices * (outlook.extent + lag(0)) as f64;
            occupied_groups(possible, outlook.parents * outlook.extent as f64, outlook.children)
        };
        Size { cells: stripes * SLICE as f64, lengths: vec![slices + 1.0, stripes, 2.0 * outlook.parents] }
    }
}
