//! Every coordinate under every parent, with no arrays.
//!
//! ```text
//! parent      0           1
//! coordinate  0  1  2     0  1  2
//! position    0  1  2     3  4  5      = parent * extent + coordinate
//! ```

use std::fmt;

use super::*;
use crate::interrupt;
use crate::tensor::index::IndexArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Dense;

impl fmt::Display for Dense {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Dense {
    const NAME: &'static str = "dense";

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Dense, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Dense]
    }
}

impl LevelFormat for Dense {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        &[]
    }

    fn properties(&self) -> Properties {
        Properties { full: true, contiguous: true, ..Properties::default() }
    }

    fn locate(&self, site: &Site, coordinate: Expr) -> Option<Expr> {
        Some(site.parent.clone() * site.extent as i64 + coordinate)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        let start = site.parent.clone() * site.extent as i64;
        (start.clone(), start + site.extent as i64)
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        cursor - site.parent.clone() * site.extent as i64
    }

    fn validate(&self, place: &Place, _: &mut [IndexBuffer]) -> Result<Validated> {
        Ok(Validated { cells: place.cells(place.extent)?, canonical: true, hides_cells: false })
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, _: Widths) -> Result<Packed<'a>> {
        let cells = place.cells(place.extent)?;
        let mut placement = IndexArray::with_capacity(Width::default_for(cells), children.len())?;
        for parent in 0..place.parents {
            interrupt::check_turn(parent)?;
            for child in children.range(parent) {
                placement.push(parent * place.extent + children.coordinates.get(child));
            }
        }
        Ok(Packed { arrays: Vec::new(), cells, placement: Some(placement.finish()) })
    }

    fn unpack<'a>(&self, place: &Place, _: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        let (cells, extent) = (place.cells(place.extent)?, place.extent);
        let bounds = IndexBuffer::generate(Width::default_for(cells), place.parents + 1, |at| at * extent)?;
        let coordinates = IndexBuffer::generate(Width::default_for(extent), cells, |at| at % extent)?;
        Ok(Unpacked { children: Children::new(bounds, coordinates), placement: None })
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        Size { cells: outlook.parents * outlook.extent as f64, lengths: Vec::new() }
    }
}
