//! The coordinates that are present, in one range per parent.
//!
//! ```text
//! . a . b      positions    0     2  2     4
//! . . . .                   |     |__|     |
//! c . d .      coordinates  1  3     0  2
//!              values       a  b     c  d
//! ```
//!
//! Before a singleton level it is not unique: it repeats a coordinate for each entry under it.

use std::fmt;

use super::*;
use crate::tensor::scan::check_ranges;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Compressed;

impl fmt::Display for Compressed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Compressed {
    const NAME: &'static str = "compressed";

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Compressed, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Compressed]
    }
}

impl LevelFormat for Compressed {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[("positions", Role::Positions), ("coordinates", Role::Coordinates)]
    }

    fn properties(&self) -> Properties {
        Properties { contiguous: true, repeatable: true, ..Properties::default() }
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        (site.arrays[0].at(site.parent.clone()), site.arrays[0].at(site.parent_end.clone()))
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        site.arrays[1].at(cursor)
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        let [positions, coordinates] = arrays else { unreachable!("the arrays were counted") };
        let ascending = check_ranges(positions, coordinates, place.parents, place.extent)?;
        Ok(Validated { cells: coordinates.len(), canonical: ascending || !place.unique, hides_cells: false })
    }

    fn pack<'a>(&self, _: &Place, children: &Children<'a>, _: Widths) -> Result<Packed<'a>> {
        let arrays = vec![children.starts()?, children.coordinates.clone()];
        Ok(Packed { arrays, cells: children.len(), placement: None })
    }

    fn unpack<'a>(&self, _: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        Ok(Unpacked { children: Children::new(arrays[0].clone(), arrays[1].clone()), placement: None })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        Size { cells: outlook.children, lengths: vec![outlook.parents + 1.0, outlook.children] }
    }
}
