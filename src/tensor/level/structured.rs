//! `n` cells for each group of `m` coordinates, as in the 2:4 sparsity of pruned networks.
//!
//! ```text
//! row      . a . b | . . c . | d        structured(2,4), extent 9
//! offsets    1   3 | 0   2   | 0        within the group
//! values     a   b | .   c   | d
//! ```
//!
//! A group with fewer than `n` entries is padded at its lowest free offsets. A last group narrower
//! than `n` has one cell per coordinate.

use std::fmt;

use super::*;
use crate::interrupt;
use crate::tensor::TensorError;
use crate::tensor::error::require;
use crate::tensor::index::IndexArray;
use crate::tensor::memory::Block;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Structured {
    pub n: u16,
    pub m: u16,
}

impl Structured {
    fn sizes(&self) -> (usize, usize) {
        (self.n.into(), self.m.into())
    }

    fn cells_per_parent(&self, extent: usize) -> usize {
        let (n, m) = self.sizes();
        extent / m * n + n.min(extent % m)
    }

    /// The first coordinate of the group that a cell belongs to.
    fn group_start(&self, cell: usize, extent: usize) -> usize {
        let (n, m) = self.sizes();
        cell % self.cells_per_parent(extent) / n * m
    }
}

impl fmt::Display for Structured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({},{})", Self::NAME, self.n, self.m)
    }
}

impl Registered for Structured {
    const NAME: &'static str = "structured";
    const SHORTHAND: Option<&'static str> = Some("2:4");

    fn new(arguments: &[&str]) -> Result<Self, String> {
        match arguments.iter().map(|number| number.parse().ok()).collect::<Vec<_>>()[..] {
            [Some(n), Some(m)] if 1 <= n && n <= m && m <= 256 => Ok(Structured { n, m }),
            _ => Err("n:m sparsity needs two numbers with 1 ≤ n ≤ m ≤ 256, as in `structured(2,4)`".into()),
        }
    }

    fn samples() -> Vec<Self> {
        vec![Structured { n: 2, m: 4 }, Structured { n: 3, m: 3 }]
    }

    fn from_shorthand(word: &str, arguments: &[&str]) -> Parsed<Self> {
        let (n, m) = word.split_once(':')?;
        Some(Self::new(&[&[n, m], arguments].concat()))
    }
}

impl LevelFormat for Structured {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("offsets", Role::Fixed(Width::U8))]
    }

    fn properties(&self) -> Properties {
        Properties { padded: true, contiguous: true, ..Properties::default() }
    }

    fn shorthand(&self) -> Option<String> {
        Some(format!("{}:{}", self.n, self.m))
    }

    fn check_placement(&self, above: &[Level], below: &[Level]) -> Result<(), String> {
        last_after_dense(above, below, 0)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let each = self.cells_per_parent(site.extent) as i64;
        (site.parent.clone() * each, site.parent_end.clone() * each)
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        let group = (cursor.clone() - self.cursors(site).0) / i64::from(self.n);
        group * i64::from(self.m) + site.arrays[0].at(cursor)
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let (offsets, cells) = (&arrays[0], place.cells(self.cells_per_parent(place.extent))?);
        require!(offsets.len() == cells, "{cells} offsets are needed, but there are {}", offsets.len());
        let (n, m) = self.sizes();
        let mut canonical = true;
        for (cell, offset) in offsets.iter().enumerate() {
            interrupt::check_turn(cell)?;
            let span = m.min(place.extent - self.group_start(cell, place.extent));
            require!(
                offset < span && offset <= offsets.ceiling(),
                "offsets[{cell}] is {}, but its group has {span} coordinates",
                offsets.get_signed(cell)
            );
            let opens_group = (cell % self.cells_per_parent(place.extent)).is_multiple_of(n);
            canonical &= opens_group || offsets.get(cell - 1) < offset;
        }
        Ok(Validated { cells, canonical, hides_cells: false })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, _: Widths) -> Result<Packed<'a>> {
        let (n, m) = self.sizes();
        let cells = place.cells(self.cells_per_parent(place.extent))?;
        let mut offsets = Block::<u8>::zeroed(cells)?;
        let mut placement = IndexArray::with_capacity(Width::default_for(cells), children.len())?;
        let mut cell = 0;
        for parent in 0..place.parents {
            interrupt::check_turn(parent)?;
            let mut row = children.range(parent);
            for first in (0..place.extent).step_by(m) {
                let span = m.min(place.extent - first);
                let count =
                    row.clone().take_while(|&child| children.coordinates.get(child) < first + span).count();
                let Some(mut spare) = n.min(span).checked_sub(count) else {
                    let last = first + span - 1;
                    let cause = format!("row {parent} has {count} entries in columns {first} to {last}");
                    return Err(TensorError::DoesNotFit { format: format!("{n}:{m}"), cause });
                };
                for offset in 0..span {
                    if !row.is_empty() && children.coordinates.get(row.start) == first + offset {
                        placement.push(cell);
                        row.start += 1;
                    } else if spare > 0 {
                        spare -= 1;
                    } else {
                        continue;
                    }
                    offsets[cell] = offset as u8;
                    cell += 1;
                }
            }
        }
        Ok(Packed { arrays: vec![offsets.into_indices()], cells, placement: Some(placement.finish()) })
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let (offsets, each) = (&arrays[0], self.cells_per_parent(place.extent));
        let bounds =
            IndexBuffer::generate(Width::default_for(offsets.len()), place.parents + 1, |at| at * each)?;
        let coordinate = |cell| self.group_start(cell, place.extent) + offsets.get(cell);
        let coordinates = IndexBuffer::generate(Width::default_for(place.extent), offsets.len(), coordinate)?;
        Ok(Unpacked { children: Children::new(bounds, coordinates), placement: None })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        let cells = outlook.parents * self.cells_per_parent(outlook.extent) as f64;
        Size { cells, lengths: vec![cells] }
    }
}
