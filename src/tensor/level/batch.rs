//! A leading axis that numbers independent tensors.
//!
//! ```text
//!              given                     stored
//! batch        0       1
//! positions    0 1 2 | 0 2 2             0 1 2 4 4
//! coordinates  1 0   | 0 1               1 0 0 1
//! ```
//!
//! It is stored as a dense level is. What it adds is `Tensor::from_batches`, which takes the later arrays
//! as equal pieces, one per batch, each counting from zero, which is how PyTorch and MLIR lay them out.

use std::fmt;

use super::dense::Dense;
use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Batch;

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

impl Registered for Batch {
    const NAME: &'static str = "batch";

    fn new(arguments: &[&str]) -> Result<Self, String> {
        without_arguments(Batch, arguments)
    }

    fn samples() -> Vec<Self> {
        vec![Batch]
    }
}

impl LevelFormat for Batch {
    fn arrays(&self) -> &'static [(&'static str, Role)] {
        Dense.arrays()
    }

    fn properties(&self) -> Properties {
        Properties { batched: true, ..Dense.properties() }
    }

    fn check_placement(&self, above: &[Level], _: &[Level]) -> Result<(), String> {
        let first = above.iter().all(|level| level.properties().batched);
        if first { Ok(()) } else { Err("must come before all other kinds of level".into()) }
    }

    fn locate(&self, site: &Site, coordinate: Expr) -> Option<Expr> {
        Dense.locate(site, coordinate)
    }

    fn cursors(&self, site: &Site) -> (Expr, Expr) {
        Dense.cursors(site)
    }

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        Dense.coordinate(site, cursor)
    }

    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated> {
        Dense.validate(place, arrays)
    }

    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>> {
        Dense.pack(place, children, widths)
    }

    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>> {
        Dense.unpack(place, arrays)
    }

    fn estimate(&self, outlook: &Outlook) -> Size {
        Dense.estimate(outlook)
    }
}
