//! Formats: one level per axis, and the widths of their arrays.

use smallvec::SmallVec;

use super::IndexBuffer;
use super::error::{FormatError, TensorError};
use super::level::{Level, LevelKind, Role};
use crate::element::Width;

/// One `usize` per axis.
pub(crate) type PerAxis = SmallVec<usize, 4>;

/// An item for each axis, built in place for the usual ranks, as each call does for each array.
/// `item` may be asked for more axes than there are.
#[inline(always)]
pub(super) fn per_axis<T>(rank: usize, item: impl Fn(usize) -> T) -> SmallVec<T, 4> {
    if rank <= 4 {
        let mut items = SmallVec::inline([item(0), item(1), item(2), item(3)]);
        items.truncate(rank);
        items
    } else {
        (0..rank).map(item).collect()
    }
}

/// How a tensor of some rank is stored. [`FormatSpec`](super::FormatSpec) parses one from text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Format {
    pub(crate) levels: SmallVec<Level, 4>,
    /// In a tensor's type, each width is set just if some array has it.
    pub(crate) position_width: Option<Width>,
    pub(crate) coordinate_width: Option<Width>,
    /// Whether unset widths become as narrow as they can. Never so in a tensor's type.
    pub(crate) narrow: bool,
    /// Whether one value serves all entries.
    pub(crate) uniform: bool,
}

impl Format {
    /// A format from each level's axis and kind, not yet verified.
    pub(crate) fn of(levels: impl IntoIterator<Item = (usize, LevelKind)>) -> Format {
        let mut levels: SmallVec<Level, 4> =
            levels.into_iter().map(|(axis, kind)| Level { axis, kind, unique: true, stride: 1 }).collect();
        for at in 1..levels.len() {
            levels[at - 1].unique = !levels[at].properties().branchless;
        }
        Format::with_levels(levels)
    }

    #[inline(always)]
    fn with_levels(levels: SmallVec<Level, 4>) -> Format {
        Format { levels, position_width: None, coordinate_width: None, narrow: false, uniform: false }
    }

    /// Dense levels and then `last`.
    pub(crate) fn ending_in(rank: usize, last: LevelKind) -> Format {
        Format::of((0..rank).map(|axis| (axis, if axis + 1 == rank { last } else { LevelKind::DENSE })))
    }

    /// Dense and row-major.
    #[inline(always)]
    pub fn dense(rank: usize) -> Format {
        Format::with_levels(per_axis(rank, |axis| Level {
            axis,
            kind: LevelKind::DENSE,
            unique: true,
            stride: 1,
        }))
    }

    /// Compressed sparse rows.
    pub fn csr() -> Format {
        Format::ending_in(2, LevelKind::COMPRESSED)
    }

    /// Compressed sparse columns.
    pub fn csc() -> Format {
        Format::csr().ordered(&[1, 0])
    }

    /// Every level compressed: a sparse vector at rank 1, and `dcsr` at rank 2.
    pub fn csf(rank: usize) -> Format {
        Format::of((0..rank).map(|axis| (axis, LevelKind::COMPRESSED)))
    }

    /// A sorted list of coordinates.
    pub fn coo(rank: usize) -> Format {
        let kind = |axis| if axis == 0 { LevelKind::COMPRESSED } else { LevelKind::SINGLETON };
        Format::of((0..rank).map(|axis| (axis, kind(axis))))
    }

    /// Parses a name or a level list for tensors of this rank.
    pub fn parse(text: &str, rank: usize) -> crate::Result<Format> {
        text.parse::<super::FormatSpec>()?.for_rank(rank)
    }

    /// The same levels, storing these axes from the outermost in.
    pub(crate) fn ordered(mut self, axes: &[usize]) -> Format {
        self.levels.iter_mut().zip(axes).for_each(|(level, &axis)| level.axis = axis);
        self
    }

    /// The same format with these widths. `None` means 32 bits, or 64 where a tensor needs them.
    pub fn with_widths(self, positions: Option<Width>, coordinates: Option<Width>) -> Format {
        Format { position_width: positions, coordinate_width: coordinates, narrow: false, ..self }
    }

    /// The same format with the narrowest widths that a tensor's shape and number of entries allow.
    pub fn narrowest(self) -> Format {
        Format { narrow: true, ..self.with_widths(None, None) }
    }

    /// The same format, storing one value for all entries or one for each.
    pub fn with_uniform(self, uniform: bool) -> Format {
        Format { uniform, ..self }
    }

    /// The same format with the coordinates of its coordinate list in one array, entry by entry.
    pub(crate) fn interleaved(mut self) -> Format {
        let first = self.list_start().unwrap_or(self.rank());
        let stride = (self.rank() - first) as u8;
        self.levels[first..].iter_mut().for_each(|level| level.stride = stride);
        self
    }

    /// The same format with an array of coordinates for each level.
    pub(crate) fn separated(mut self) -> Format {
        self.levels.iter_mut().for_each(|level| level.stride = 1);
        self
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.levels.len()
    }

    pub(crate) fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// The axis that each level stores, from the outermost in.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone + '_ {
        self.levels.iter().map(|level| level.axis)
    }

    /// The width of positions, if it is set.
    pub fn position_width(&self) -> Option<Width> {
        self.position_width
    }

    /// The width of coordinates, if it is set.
    pub fn coordinate_width(&self) -> Option<Width> {
        self.coordinate_width
    }

    /// Whether one value serves all entries.
    pub fn is_uniform(&self) -> bool {
        self.uniform
    }

    /// Whether every level is dense, in any order of axes.
    pub fn is_dense(&self) -> bool {
        self.levels.iter().all(|level| level.properties().full)
    }

    /// Whether the two differ at most in widths and uniformity.
    #[doc(hidden)]
    pub fn same_levels(&self, other: &Format) -> bool {
        self.levels == other.levels
    }

    pub(crate) fn is_interleaved(&self) -> bool {
        self.levels.last().is_some_and(|level| level.stride > 1)
    }

    /// The first level that repeats coordinates. From it on, each level has one cell per entry.
    pub(crate) fn list_start(&self) -> Option<usize> {
        self.levels.iter().position(|level| !level.unique)
    }

    /// Whether cursors may reach cells that only hold the fill in place of an entry.
    pub(crate) fn shows_padding(&self) -> bool {
        let shows = |level: &Level| level.properties().padded && !level.properties().skips_padding;
        self.levels.last().is_none_or(|last| last.properties().full) || self.levels.iter().any(shows)
    }

    /// Whether a sparse tensor in this format may store cells that are not entries.
    pub(crate) fn is_padded(&self) -> bool {
        !self.is_dense()
            && (self.shows_padding() || self.levels.iter().any(|level| level.properties().padded))
    }

    /// The level, name and role of each index array, in order.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = (usize, &'static str, Role)> + '_ {
        let of =
            |(at, level): (usize, &Level)| level.arrays().iter().map(move |&(name, role)| (at, name, role));
        self.levels.iter().enumerate().flat_map(of)
    }

    /// Where a level's arrays lie among all index arrays.
    pub(crate) fn arrays_of(&self, level: usize) -> std::ops::Range<usize> {
        let start = self.levels[..level].iter().map(|level| level.arrays().len()).sum();
        start..start + self.levels[level].arrays().len()
    }

    /// The width of arrays in this role. An unset one counts as 32 bits.
    pub(crate) fn width_of(&self, role: Role) -> Width {
        match role {
            Role::Positions => self.position_width.unwrap_or(Width::U32),
            Role::Coordinates => self.coordinate_width.unwrap_or(Width::U32),
            Role::Fixed(width) => width,
        }
    }

    /// How many index arrays it has, counting an interleaved one once.
    pub(crate) fn distinct_arrays(&self) -> usize {
        self.arrays().count() + 1 - self.levels.last().map_or(1, |level| level.stride.into())
    }

    /// Its arrays in its widths, if they fit.
    pub(crate) fn fit<'a>(
        &self,
        mut arrays: Vec<IndexBuffer<'a>>,
    ) -> Result<Vec<IndexBuffer<'a>>, TensorError> {
        for (array, (_, name, role)) in arrays.iter_mut().zip(self.arrays()) {
            *array = array.fitted(self.width_of(role), name)?;
        }
        Ok(arrays)
    }

    /// Explains why no tensor can have this format.
    pub(crate) fn verify(&self) -> Result<(), FormatError> {
        let invalid = |cause| Err(FormatError::Invalid { format: self.to_string(), cause });
        for (at, level) in self.levels.iter().enumerate() {
            let (above, axis) = (&self.levels[..at], level.axis);
            if axis >= self.rank() {
                return invalid(format!("it has axes 0 to {}, so there is no axis {axis}", self.rank() - 1));
            }
            if above.iter().any(|other| other.axis == axis) {
                return invalid(format!("two levels store axis {axis}"));
            }
            if let Err(rule) = level.kind.check_placement(above, &self.levels[at + 1..]) {
                return invalid(format!("`{}` {rule}", &*level.kind));
            }
        }
        if self.uniform && self.shows_padding() {
            return invalid("`uniform` stores one value, but these levels store absent entries too".into());
        }
        Ok(())
    }
}
