//! Branch-free checks of index arrays, compiled for the vector unit found at run time.

use pulp::{Arch, Simd, WithSimd};

use super::error::{Result, TensorError, require};
use super::index::{IndexBuffer, Unsigned, with_unsigned};

/// What one pass over some integers finds.
struct Survey<I> {
    largest: I,
    /// How many are no greater than the one before.
    descents: usize,
}

struct SurveyOf<'a, I>(&'a [I]);

impl<I: Unsigned> WithSimd for SurveyOf<'_, I> {
    type Output = Survey<I>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Survey<I> {
        let Some((&first, rest)) = self.0.split_first() else {
            return Survey { largest: I::zeroed(), descents: 0 };
        };
        let mut survey = Survey { largest: first, descents: 0 };
        // Counting in 32 bits keeps twice as many lanes busy.
        for (earlier, later) in self.0.chunks(1 << 30).zip(rest.chunks(1 << 30)) {
            let mut descents = 0u32;
            for (&before, &next) in earlier.iter().zip(later) {
                survey.largest = survey.largest.max(next);
                descents += u32::from(next <= before);
            }
            survey.descents += descents as usize;
        }
        survey
    }
}

fn survey<I: Unsigned>(integers: &[I]) -> Survey<I> {
    Arch::new().dispatch(SurveyOf(integers))
}

/// Whether some integer is less than the one before, and whether some is equal to it.
struct Steps<'a, I>(&'a [I]);

impl<I: Unsigned> WithSimd for Steps<'_, I> {
    type Output = (bool, bool);

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> (bool, bool) {
        let pairs = self.0.iter().zip(&self.0[1..]);
        let (falls, stays) = pairs.fold((0u32, 0u32), |(falls, stays), (a, b)| {
            (falls | u32::from(b < a), stays | u32::from(b == a))
        });
        (falls > 0, stays > 0)
    }
}

/// Counts the descents of `coordinates` that fall where a non-empty range starts, unless `positions` decrease.
fn count_seams<P: Unsigned, C: Unsigned>(positions: &[P], coordinates: &[C]) -> Option<usize> {
    let (falls, stays) = Arch::new().dispatch(Steps(positions));
    let later = coordinates.get(1..).unwrap_or_default();
    let earlier = &coordinates[..later.len()];
    let descends = |start: &P| {
        // One test leaves out both ends, and stands for both bounds checks.
        let seam = start.get().wrapping_sub(1);
        seam < later.len() && later[seam] <= earlier[seam]
    };
    (!falls).then(|| match stays {
        false => positions.iter().filter(|start| descends(start)).count(),
        true => positions.windows(2).filter(|range| descends(&range[0]) & (range[0] < range[1])).count(),
    })
}

/// The largest integer, and how many are no greater than the one before.
pub(super) fn largest_and_descents(integers: &IndexBuffer) -> (usize, usize) {
    with_unsigned!(integers.width(), I => {
        let survey = survey(integers.typed::<I>());
        (survey.largest.get(), survey.descents)
    })
}

fn seams(positions: &IndexBuffer, coordinates: &IndexBuffer) -> Option<usize> {
    with_unsigned!(positions.width(), P => with_unsigned!(coordinates.width(), C => {
        count_seams(positions.typed::<P>(), coordinates.typed::<C>())
    }))
}

fn stray_given(largest: usize, coordinates: &IndexBuffer, extent: usize) -> Option<usize> {
    let fits = |coordinate| coordinate < extent && coordinate <= coordinates.ceiling();
    if fits(largest) { None } else { coordinates.iter().position(|coordinate| !fits(coordinate)) }
}

/// The place of the first coordinate that is negative or not below `extent`.
pub(crate) fn first_stray(coordinates: &IndexBuffer, extent: usize) -> Option<usize> {
    stray_given(coordinates.largest(), coordinates, extent)
}

/// Checks that every coordinate is below `extent`, and counts those no greater than the one before.
pub(crate) fn check_coordinates(coordinates: &IndexBuffer, extent: usize) -> Result<usize> {
    let (largest, descents) = largest_and_descents(coordinates);
    let Some(at) = stray_given(largest, coordinates, extent) else { return Ok(descents) };
    let coordinate = coordinates.get_signed(at);
    Err(TensorError::Malformed(format!(
        "coordinates[{at}] is {coordinate}, but must be at least 0 and below {extent}"
    )))
}

/// Whether the coordinates ascend strictly in each of the ranges that valid `positions` give.
pub(crate) fn ranges_ascend(positions: &IndexBuffer, coordinates: &IndexBuffer) -> bool {
    seams(positions, coordinates) == Some(largest_and_descents(coordinates).1)
}

/// Whether the rows of these columns ascend strictly, in lexicographic order.
pub(crate) fn is_ascending(columns: &[IndexBuffer]) -> bool {
    const STEP: usize = 1024;
    (1..columns[0].len()).step_by(STEP).all(|first| {
        let end = columns[0].len().min(first + STEP);
        let ascends = &mut [false; STEP][..end - first];
        for column in columns.iter().rev() {
            with_unsigned!(column.width(), I => {
                let column = column.typed::<I>();
                for ((ascends, before), next) in ascends.iter_mut().zip(&column[first - 1..]).zip(&column[first..]) {
                    *ascends = (before < next) | ((before == next) & *ascends);
                }
            });
        }
        ascends.iter().fold(true, |all, ascends| all & ascends)
    })
}

/// Checks that `positions` split a prefix of `coordinates` into `parents` ranges of coordinates below `extent`,
/// and trims `coordinates` to that prefix. Tells whether every range ascends strictly.
///
/// It does just if each descent in the whole array falls between two ranges, so no loop runs per range.
pub(crate) fn check_ranges(
    positions: &IndexBuffer,
    coordinates: &mut IndexBuffer,
    parents: usize,
    extent: usize,
) -> Result<bool> {
    let wanted = parents as u128 + 1;
    require!(
        positions.len() as u128 == wanted,
        "{wanted} positions are needed, but there are {}",
        positions.len()
    );
    require!(positions.get(0) == 0, "positions must start at 0, not {}", positions.get_signed(0));
    let used = positions.get(parents);
    require!(
        used <= coordinates.len().min(positions.ceiling()),
        "the last position is {}, but there are {} coordinates",
        positions.get_signed(parents),
        coordinates.len()
    );
    *coordinates = coordinates.slice(0..used);
    let descents = check_coordinates(coordinates, extent)?;
    let seams = seams(positions, coordinates);
    let ascending = seams.is_some();
    let falls = |&at: &usize| positions.get_signed(at) > positions.get_signed(at + 1);
    let at = if ascending { 0 } else { (0..parents).find(falls).unwrap_or(0) };
    require!(
        ascending,
        "positions must not decrease, but positions[{at}] is {} and the next is {}",
        positions.get_signed(at),
        positions.get_signed(at + 1)
    );
    Ok(seams == Some(descents))
}
