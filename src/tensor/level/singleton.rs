//! One coordinate for each cell of the level above, which makes coordinate lists (COO).
//!
//! ```text
//! . a . b      level above  0  0  2  2
//! . . . .      coordinates  1  3  0  2
//! c . d .      values       a  b  c  d
//! ```

use std::fmt;

use super::*;
use crate::tensor::error::require;
use crate::tensor::scan::check_coordinates;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Singleton;

impl fmt::Display for Singleton {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Singleton {
    const NAME: &'static str = "singleton";

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Singleton, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Singleton]
    }
}

impl LevelFormat for Singleton {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("coordinates", Role::Coordinates)]
    }

    fn properties(&self) -> Properties {
        Properties { contiguous: true, branchless: true, repeatable: true, ..Properties::default() }
    }

    fn check_placement(&self, above: &[Level], below: &[Level]) -> Result<(), String> {
        if !above.last().is_some_and(|level| level.properties().repeatable) {
            Err("must follow a compressed, loose_compressed or singleton level".into())
        } else if !below.iter().all(|level| level.properties().branchless) {
            Err("can be followed only by singleton levels".into())
        } else {
            Ok(())
        }
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        (site.parent.clone(), site.parent_end.clone())
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        site.arrays[0].at(cursor)
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let (cells, given) = (place.parents, arrays[0].len());
        require!(given >= cells, "{cells} coordinates are needed, but there are {given}");
        arrays[0] = arrays[0].slice(0..cells);
        check_coordinates(&arrays[0], place.extent)?;
        // Order depends on the levels above too, so assembly checks it for all of them together.
        Ok(Validated { cells, canonical: true, hides_cells: false })
    }

    fn pack<'a>(&self, _: &Place, children: &Children<'a>, _: Widths) -> Result<Packed<'a>> {
        Ok(Packed { arrays: vec![children.coordinates.clone()], cells: children.len(), placement: None })
    }

    fn unpack<'a>(&self, _: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        Ok(Unpacked { children: Children { bounds: None, coordinates: arrays[0].clone() }, placement: None })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        Size { cells: outlook.parents, lengths: vec![outlook.parents] }
    }
}
