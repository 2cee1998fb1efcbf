//! Sliced ELL: rows stored eight at a time, side by side, so that each fills one lane of a vector.
//!
//! ```text
//! . a . .      sliced(8), drawn with slices of two rows
//! b . c d      rows         1 2 | 0 3          the row in each slot, within its window
//! . e f .      slots        2 0   1 3          the slot of each row, within its window
//! . . . .      lengths      3 2 | 1 0          per slot
//!              starts       0             3      4     the first stripe of each slice
//!              coordinates  0 1 2 2 3 3 | 1 1
//!              values       b e c f d _ | a _
//! ```
//!
//! Each window of rows is sorted by falling length and cut into slices. A slice has a *stripe* of
//! eight cells for each entry of its longest row, whose coordinate the padding (`_`) repeats.
//! A cursor is a stripe, and never reaches padding.

use std::cmp::Reverse;
use std::fmt;

use super::*;
use crate::interrupt;
use crate::tensor::TensorError;
use crate::tensor::error::require;
use crate::tensor::index::IndexArray;
use crate::tensor::scan::check_coordinates;

/// The rows of a slice.
pub(crate) const SLICE: usize = 8;

/// Kernels compare lengths as signed 32-bit integers.
const LONGEST_ROW: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Sliced {
    /// How many rows are sorted together: a multiple of [`SLICE`], at most 65,536.
    pub window: u32,
}

impl Sliced {
    pub const DEFAULT: Sliced = Sliced { window: 1024 };

    /// The first row or slot of the window that this one is in.
    fn window_start(&self, row: usize) -> usize {
        row - row % self.window as usize
    }

    fn spelled(&self, name: &str) -> String {
        if *self == Sliced::DEFAULT { name.into() } else { format!("{name}({})", self.window) }
    }
}

/// The cells in so many stripes.
pub(super) fn stripe_cells(place: &Place, stripes: usize) -> Result<usize> {
    Place { parents: stripes, ..*place }.cells(SLICE)
}

/// Checks where each slice's stripes start, and returns their number.
pub(super) fn check_starts(place: &Place, starts: &IndexBuffer) -> Result<usize> {
    let slices = place.parents.div_ceil(SLICE);
    require!(starts.len() == slices + 1, "{} starts are needed, but there are {}", slices + 1, starts.len());
    let ascending = starts.get(0) == 0 && starts.iter().is_sorted() && starts.get(slices) <= starts.ceiling();
    require!(ascending, "the starts must ascend from 0");
    Ok(starts.get(slices))
}

impl fmt::Display for Sliced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(Self::NAME))
    }
}

impl Registered for Sliced {
    const NAME: &'static str = "sliced";
    const SHORTHAND: Option<&'static str> = Some("sell");

    fn new(arguments: &[&str]) -> Result<Self, String> {
        match arguments.iter().map(|number| number.parse::<u32>().ok()).collect::<Vec<_>>()[..] {
            [] => Ok(Sliced::DEFAULT),
            [Some(window @ 1..=65536)] if window.is_multiple_of(SLICE as u32) => Ok(Sliced { window }),
            _ => Err("the window of sorted rows is a multiple of 8 up to 65536, as in `sell(256)`".into()),
        }
    }

    fn samples() -> Vec<Self> {
        vec![Sliced::DEFAULT, Sliced { window: 8 }]
    }
}

impl LevelFormat for Sliced {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[
            ("starts", Role::Positions),
            ("lengths", Role::Fixed(Width::U32)),
            ("rows", Role::Fixed(Width::U16)),
            ("slots", Role::Fixed(Width::U16)),
            ("coordinates", Role::Coordinates),
        ]
    }

    fn properties(&self) -> Properties {
        Properties { padded: true, skips_padding: true, ..Properties::default() }
    }

    fn shorthand(&self) -> Option<String> {
        Some(self.spelled("sell"))
    }

    fn check_placement(&self, above: &[Level], below: &[Level]) -> Result<(), String> {
        last_after_dense(above, below, 1)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let (row, window) = (site.parent.clone(), i64::from(self.window));
        let slot = row.clone() / window * window + site.arrays[3].at(row);
        let start = site.arrays[0].at(slot.clone() / SLICE as i64);
        (start.clone(), start + site.arrays[1].at(slot))
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        site.arrays[4].at(self.position(site, cursor))
    }

    fn position(&self, site: &Site, cursor: Expr) -> Expr {
        cursor * SLICE as i64 + site.arrays[3].at(site.parent.clone()) % SLICE as i64
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let [starts, lengths, rows, slots, coordinates] = arrays else {
            unreachable!("the arrays were counted")
        };
        let cells = stripe_cells(place, check_starts(place, starts)?)?;
        let padded = place.parents.next_multiple_of(SLICE);
        for (name, array, wanted) in [
            ("lengths", &*lengths, padded),
            ("rows", rows, place.parents),
            ("slots", slots, place.parents),
            ("coordinates", coordinates, cells),
        ] {
            require!(array.len() == wanted, "{wanted} {name} are needed, but there are {}", array.len());
        }
        check_coordinates(coordinates, place.extent)?;
        for row in 0..place.parents {
            interrupt::check_turn(row)?;
            let (first, slot) = (self.window_start(row), slots.get(row));
            let inside = slot < (place.parents - first).min(self.window as usize);
            require!(
                inside && rows.get(first + slot) == row - first,
                "slots[{row}] does not lead back to its row"
            );
        }
        let (mut canonical, mut reached) = (true, 0);
        for slot in 0..padded {
            interrupt::check_turn(slot)?;
            let (start, length) = (starts.get(slot / SLICE), lengths.get(slot));
            let fits = match slot % SLICE {
                0 => length == starts.get(slot / SLICE + 1) - start && length <= LONGEST_ROW,
                _ => length <= if slot < place.parents { lengths.get(slot - 1) } else { 0 },
            };
            require!(
                fits,
                "lengths[{slot}] is {length}, but a slice's lengths must fall from its number of stripes"
            );
            let row = (start..start + length).map(|stripe| coordinates.get(stripe * SLICE + slot % SLICE));
            canonical &= row.is_sorted_by(|earlier, later| earlier < later);
            reached += length;
        }
        Ok(Validated { cells, canonical, hides_cells: reached < cells })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>> {
        let slices = place.parents.div_ceil(SLICE);
        let mut lengths = IndexArray::zeroed(Width::U32, slices * SLICE)?;
        let mut rows = IndexArray::zeroed(Width::U16, place.parents)?;
        let mut slots = IndexArray::zeroed(Width::U16, place.parents)?;
        let mut order = Vec::new();
        for first in (0..place.parents).step_by(self.window as usize) {
            interrupt::check()?;
            let window = first..place.parents.min(first + self.window as usize);
            order.clear();
            order.extend(window.map(|row| (Reverse(children.range(row).len()), row - first)));
            order.sort_unstable();
            for (slot, &(Reverse(length), row)) in order.iter().enumerate() {
                if length > LONGEST_ROW {
                    let cause = format!("row {} has more than {LONGEST_ROW} entries", first + row);
                    return Err(TensorError::DoesNotFit { format: self.spelled("sell"), cause });
                }
                lengths.set(first + slot, length);
                rows.set(first + slot, row);
                slots.set(first + row, slot);
            }
        }
        let mut starts = IndexArray::zeroed(widths.positions, slices + 1)?;
        for slice in 0..slices {
            starts.set(slice + 1, starts.get(slice) + lengths.get(slice * SLICE));
        }
        let cells = stripe_cells(place, starts.get(slices))?;
        let mut coordinates = IndexArray::zeroed(widths.coordinates, cells)?;
        let mut placement = IndexArray::zeroed(Width::default_for(cells), children.len())?;
        for slot in 0..slices * SLICE {
            interrupt::check_turn(slot)?;
            let (slice, lane) = (slot / SLICE, slot % SLICE);
            let real = slot < place.parents;
            let mut row = if real { children.range(self.window_start(slot) + rows.get(slot)) } else { 0..0 };
            for first in (starts.get(slice)..starts.get(slice + 1)).map(|stripe| stripe * SLICE) {
                if let Some(child) = row.next() {
                    coordinates.set(first + lane, children.coordinates.get(child));
                    placement.set(child, first + lane);
                } else {
                    coordinates.set(first + lane, coordinates.get(first));
                }
            }
        }
        let arrays = [starts, lengths, rows, slots, coordinates].map(IndexArray::finish).into();
        Ok(Packed { arrays, cells, placement: Some(placement.finish()) })
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let [starts, lengths, _, slots, coordinates] = arrays else {
            unreachable!("the arrays were counted")
        };
        let width = Width::default_for(coordinates.len());
        let mut bounds = IndexArray::zeroed(width, place.parents + 1)?;
        let mut placement = IndexArray::with_capacity(width, lengths.iter().sum())?;
        for row in 0..place.parents {
            interrupt::check_turn(row)?;
            let slot = self.window_start(row) + slots.get(row);
            let start = starts.get(slot / SLICE);
            (start..start + lengths.get(slot))
                .for_each(|stripe| placement.push(stripe * SLICE + slot % SLICE));
            bounds.set(row + 1, placement.len());
        }
        let placement = placement.finish();
        let children = Children::new(bounds.finish(), coordinates.gather(&placement)?);
        Ok(Unpacked { children, placement: Some(placement) })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        let (rows, height) = (outlook.parents, SLICE as f64);
        let mean = outlook.children / rows.max(1.0);
        let (longest, variance) = outlook.rows.map_or((mean, mean), |degrees| {
            (degrees.longest as f64, (degrees.squares / rows.max(1.0) - mean * mean).max(0.0))
        });
        // Over a sorted window, a lane's padding adds up to at most the spread of its lengths.
        let spread = longest.min(4.0 * variance.sqrt());
        let windows = (rows / f64::from(self.window)).ceil();
        let padding = (height - 1.0) / 2.0 * (spread * windows + (longest - mean).max(0.0));
        let cells = (outlook.children + padding).max(longest * height).min(outlook.children * height);
        let slices = (rows / height).ceil();
        Size { cells, lengths: vec![slices + 1.0, slices * height, rows, rows, cells] }
    }
}
