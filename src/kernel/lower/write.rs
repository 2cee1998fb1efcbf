//! Getting values into the result.

use super::Emitter;
use crate::element::{Reduction, Width};
use crate::ir::{Assembly, Expr, Stmt};
use crate::kernel::{Kernel, Nest, Target, Writing};
use crate::tensor::TensorType;

pub fn assembly(kernel: &Kernel, nest: &Nest, result: &TensorType) -> Option<Assembly> {
    let Target::Assembled(axes) = &nest.target else { return None };
    Some(Assembly {
        extents: axes.iter().map(|&axis| kernel.extents[axis]).collect(),
        fill: result.fill,
        width: result.format.coordinate_width().unwrap_or(Width::U64),
        fold: kernel.outer_fold().0.map_or(Reduction::Sum, |fold| fold.reduction),
        workspace: if let Writing::Workspace(listing) = nest.writing { Some(listing) } else { None },
        ordered: nest.writing != Writing::Unordered,
    })
}

impl Emitter<'_> {
    /// How many loops stand around the scope that builds one fibre of a sorted sparse result.
    pub(super) fn fibre_depth(&self) -> Option<usize> {
        matches!(self.nest.writing, Writing::Append | Writing::Workspace(_)).then(|| self.kernel.rank - 1)
    }

    /// Whether the loop inside `depth` others appends an entry each turn.
    pub(super) fn appends_in(&self, depth: usize) -> bool {
        self.nest.writing == Writing::Append && self.fibre_depth() == Some(depth)
    }

    pub(super) fn write(&mut self, value: Expr) {
        let at = match &self.nest.target {
            Target::Pattern(read) => self.places[*read].position.clone(),
            Target::Dense(axes) => axes.iter().fold(0.into(), |at: Expr, &axis| {
                at * self.kernel.extents[axis] as i64 + self.coordinate_of(axis)
            }),
            Target::Assembled(axes) => self.coordinate_of(axes[axes.len() - 1]),
        };
        match self.nest.writing {
            Writing::Store | Writing::Fold => {
                let fold = self
                    .kernel
                    .outer_fold()
                    .0
                    .filter(|_| self.nest.writing == Writing::Fold)
                    .map(|fold| fold.reduction);
                let (array, dtype) = self.result.expect("a stored result has an array");
                self.push(Stmt::Store { array, at, value: self.function.cast(value, dtype), fold });
            }
            Writing::Append => self.push(Stmt::Append { coordinate: at, value }),
            Writing::Workspace(_) => self.push(Stmt::Scatter { coordinate: at, value }),
            Writing::Unordered => {
                self.push(Stmt::Reserve(1.into()));
                self.push(Stmt::Append { coordinate: at, value });
                self.close_fibre();
            }
        }
    }

    pub(super) fn close_fibre(&mut self) {
        let Target::Assembled(axes) = &self.nest.target else {
            unreachable!("only an assembled result has fibres")
        };
        if let Writing::Workspace(_) = self.nest.writing {
            self.push(Stmt::Drain);
        }
        self.push(Stmt::CloseFibre(
            axes[..axes.len() - 1].iter().map(|&axis| self.coordinate_of(axis)).collect(),
        ));
    }
}
