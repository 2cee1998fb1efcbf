//! A compressed level whose ranges may have gaps between them.
//!
//! ```text
//! . a . b      positions    (0 2) (3 3) (4 6)      a start and an end per parent
//! . . . .      coordinates  1  3  _  _  0  2
//! c . d .      values       a  b  .  .  c  d
//! ```

use std::fmt;

use super::*;
use crate::interrupt;
use crate::tensor::error::require;
use crate::tensor::index::IndexArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Loose;

impl fmt::Display for Loose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Loose {
    const NAME: &'static str = "loose_compressed";

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Loose, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Loose]
    }
}

fn ranges<'a>(
    place: &Place,
    positions: &'a IndexBuffer,
) -> impl Iterator<Item = std::ops::Range<usize>> + 'a {
    (0..place.parents).map(|parent| positions.get(2 * parent)..positions.get(2 * parent + 1))
}

impl LevelFormat for Loose {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("positions", Role::Positions), ("coordinates", Role::Coordinates)]
    }

    fn properties(&self) -> Properties {
        Properties { padded: true, skips_padding: true, repeatable: true, ..Properties::default() }
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let pair = site.parent.clone() * 2;
        (site.arrays[0].at(pair.clone()), site.arrays[0].at(pair + 1))
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        site.arrays[1].at(cursor)
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let [positions, coordinates] = arrays else { unreachable!("the arrays were counted") };
        let (wanted, cells) = (place.cells(2)?, coordinates.len());
        // MLIR's buffers end in one unused position.
        let given = positions.len();
        require!(
            given == wanted || given == wanted + 1,
            "{wanted} positions are needed, but there are {given}"
        );
        *positions = positions.slice(0..wanted);
        let (mut canonical, mut reached, mut previous_end) = (true, 0, 0);
        for (parent, range) in ranges(place, positions).enumerate() {
            interrupt::check_turn(parent)?;
            require!(
                range.start <= range.end && range.end <= cells.min(positions.ceiling()),
                "range {parent} runs from {} to {}, but there are {cells} coordinates",
                positions.get_signed(2 * parent),
                positions.get_signed(2 * parent + 1)
            );
            reached += range.len();
            require!(reached <= cells, "the ranges overlap");
            canonical &= range.start >= previous_end;
            previous_end = range.end;
            for at in range.clone() {
                let coordinate = coordinates.get(at);
                require!(
                    coordinate < place.extent && coordinate <= coordinates.ceiling(),
                    "coordinates[{at}] is {}, but must be at least 0 and below {}",
                    coordinates.get_signed(at),
                    place.extent
                );
                canonical &= at == range.start || !place.unique || coordinates.get(at - 1) < coordinate;
            }
        }
        Ok(Validated { cells, canonical, hides_cells: reached < cells })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>> {
        let positions =
            IndexBuffer::generate(widths.positions, place.cells(2)?, |at| children.start(at.div_ceil(2)))?;
        Ok(Packed {
            arrays: vec![positions, children.coordinates.clone()],
            cells: children.len(),
            placement: None,
        })
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let width = Width::default_for(arrays[1].len());
        let mut bounds = IndexArray::with_capacity(width, place.parents + 1)?;
        let mut placement = IndexArray::with_capacity(width, arrays[1].len())?;
        bounds.push(0);
        for range in ranges(place, &arrays[0]) {
            interrupt::check_turn(bounds.len())?;
            range.for_each(|cell| placement.push(cell));
            bounds.push(placement.len());
        }
        let placement = placement.finish();
        let children = Children::new(bounds.finish(), arrays[1].gather(&placement)?);
        Ok(Unpacked { children, placement: Some(placement) })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        Size { cells: outlook.children, lengths: vec![2.0 * outlook.parents, outlook.children] }
    }
}
