//! What compiled code knows of a tensor.

use std::fmt;

use itertools::Itertools;

use super::MAX_RANK;
use super::error::{FormatError, Result, TensorError, show_shape};
use super::format::{Format, PerAxis, per_axis};
use super::level::Role;
use crate::element::{DType, Scalar, Width};

/// A tensor's shape, element type, format and fill: everything that compiled code depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub(crate) shape: PerAxis,
    pub(crate) dtype: DType,
    /// With its widths resolved.
    pub(crate) format: Format,
    /// Of type `dtype`.
    pub(crate) fill: Scalar,
}

impl TensorType {
    /// The type of tensors with at most `entries` entries, which decides the widths that `format` leaves open.
    /// The fill is cast to `dtype`.
    pub fn new(
        shape: &[usize],
        dtype: DType,
        format: &Format,
        fill: Scalar,
        entries: u64,
    ) -> crate::Result<TensorType> {
        Ok(TensorType::resolve(shape, format, fill.cast(dtype), entries.try_into().unwrap_or(usize::MAX))?)
    }

    /// A dense, row-major type with a fill of zero.
    #[inline(always)]
    pub fn dense(shape: &[usize], dtype: DType) -> TensorType {
        TensorType {
            shape: per_axis(shape.len(), |axis| shape.get(axis).copied().unwrap_or(0)),
            dtype,
            format: Format::dense(shape.len()),
            fill: Scalar::zero(dtype),
        }
    }

    pub(super) fn resolve(
        shape: &[usize],
        format: &Format,
        fill: Scalar,
        entries: usize,
    ) -> Result<TensorType> {
        check_format(shape, format)?;
        let mut ty = TensorType { shape: shape.into(), dtype: fill.dtype(), format: format.clone(), fill };
        let (position, coordinate) = ty.largest_indices(entries);
        let choose = if format.narrow { Width::narrowest_for } else { Width::default_for };
        let positions = position.map(|largest| format.position_width.unwrap_or(choose(largest)));
        let coordinates = coordinate.map(|largest| format.coordinate_width.unwrap_or(choose(largest)));
        if let Some((largest, width)) =
            coordinate.zip(coordinates).filter(|(largest, width)| *largest > width.largest())
        {
            return Err(TensorError::Overflow { what: "coordinates", largest, width });
        }
        ty.format = ty.format.with_widths(positions, coordinates);
        Ok(ty)
    }

    /// Bounds on the positions and on the coordinates that it stores, if it has any.
    pub(super) fn largest_indices(&self, entries: usize) -> (Option<usize>, Option<usize>) {
        let extents = self.level_extents();
        let entries = entries.min(self.volume().unwrap_or(usize::MAX));
        let (mut position, mut coordinate) = (None, None);
        for (at, _, role) in self.format.arrays() {
            let (kind, extent, outer) = (self.format.levels[at].kind, extents[at], &extents[..at]);
            match role {
                Role::Positions => {
                    position = position.max(Some(kind.largest_position(extent, outer, entries)))
                }
                Role::Coordinates => {
                    coordinate = coordinate.max(Some(kind.largest_coordinate(extent, outer)))
                }
                Role::Fixed(_) => {}
            }
        }
        (position, coordinate)
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// How the tensor is stored.
    pub fn format(&self) -> &Format {
        &self.format
    }

    /// The value of absent entries.
    pub fn fill(&self) -> Scalar {
        self.fill
    }

    /// The extent of each level, from the outermost in.
    pub(crate) fn level_extents(&self) -> PerAxis {
        self.format.axes().map(|axis| self.shape[axis]).collect()
    }

    /// The product of the extents, unless it overflows.
    pub(crate) fn volume(&self) -> Option<usize> {
        volume(&self.shape)
    }

    /// How many elements apart successive coordinates of each axis lie in a dense tensor.
    pub(crate) fn strides(&self) -> PerAxis {
        let (mut strides, mut stride) = (self.shape.clone(), 1usize);
        for axis in self.format.axes().rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(self.shape[axis]);
        }
        strides
    }

    /// The type whose axis `k` is this one's axis `axes[k]`. `axes` must be a permutation.
    pub(crate) fn permuted(&self, axes: &[usize]) -> TensorType {
        let mut ty = self.clone();
        for (new, &old) in axes.iter().enumerate() {
            ty.shape[new] = self.shape[old];
            let level = self.format.axes().position(|axis| axis == old).expect("a permutation of the axes");
            ty.format.levels[level].axis = new;
        }
        ty
    }

    /// A fill in the element type. It may be rounded, but not changed into another number.
    pub(super) fn fit_fill(&self, fill: Scalar) -> Result<Scalar> {
        let (cast, dtype) = (fill.cast(self.dtype), self.dtype);
        let (wanted, held) = (fill.to_complex(), cast.to_complex());
        let rounded = wanted.is_finite() == held.is_finite() && (dtype.is_complex() || wanted.im == 0.0);
        if if dtype.is_inexact() { rounded } else { wanted == held } {
            return Ok(cast);
        }
        Err(TensorError::Unsuitable(format!("a tensor of {dtype} cannot have the fill value {fill}")))
    }

    /// The order of axes that [relabels](Self::permuted) it as `other`, which has the same levels.
    pub(crate) fn axes_for(&self, other: &TensorType) -> Vec<usize> {
        other.format.axes().zip(self.format.axes()).sorted().map(|(_, own)| own).collect()
    }

    /// The type of other values on the same pattern.
    pub(crate) fn with_values(&self, fill: Scalar) -> TensorType {
        TensorType {
            shape: self.shape.clone(),
            dtype: fill.dtype(),
            format: self.format.clone().with_uniform(false),
            fill,
        }
    }

    /// The words for it in a message.
    pub(crate) fn describe(&self) -> String {
        format!("a {} tensor of {} in the format `{}`", show_shape(&self.shape), self.dtype, self.format)
    }
}

/// The product of some extents, unless it overflows.
pub(crate) fn volume(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        Some(0)
    } else {
        shape.iter().try_fold(1usize, |all, &extent| all.checked_mul(extent))
    }
}

pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    let fits = shape.len() <= MAX_RANK && shape.iter().all(|&extent| i64::try_from(extent).is_ok());
    if fits { Ok(()) } else { Err(TensorError::ShapeLimit) }
}

/// Checks that a tensor of this shape can have this format.
pub(super) fn check_format(shape: &[usize], format: &Format) -> Result<()> {
    check_shape(shape)?;
    if format.rank() != shape.len() {
        let (wanted, rank) = (format.rank().to_string(), shape.len());
        return Err(FormatError::Rank { format: format.to_string(), wanted, rank }.into());
    }
    Ok(format.verify()?)
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}] {}", self.dtype, self.shape.iter().format(", "), self.format)?;
        if self.fill.is_zero() { Ok(()) } else { write!(f, " fill={}", self.fill) }
    }
}
