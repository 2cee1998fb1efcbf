//! How a stage's sweep is divided: into parts, which threads claim, and each part into tiles.

use itertools::Itertools;

use crate::backend::cpu::device::{PRICES, useful_threads};
use crate::backend::threads::{Claims, Team};
use crate::backend::{Check, LAST_CACHE_BYTES, Schedule, Settings, SlotId, Step, Writes};
use crate::tensor::IndexBuffer;
use crate::tensor::parallel::first_reaching;

/// The bytes of a tile that its steps pass through more than once. They should stay in the second-level cache.
const TILE_BYTES: f64 = 128e3;
/// The longest that a tile should take, in nanoseconds, so that an interruption is soon noticed.
const LONGEST_TILE: f64 = 2e6;
/// More parts than threads even out the load, as long as each takes this many nanoseconds.
const PARTS_PER_THREAD: f64 = 8.0;
const SHORTEST_PART: f64 = 8e3;
/// A part with a private copy of a result larger than this is too dear to have several of.
const SMALL_RESULT: f64 = 8e3;
/// A part's piece of a sparse result should still be in the cache when it is copied to its place.
const PIECE_BYTES: f64 = 256e3;
const MOST_PIECES: f64 = 65_536.0;
/// A row counts as this many entries when rows are shared out.
const ROW_WEIGHT: usize = 3;

pub struct Division {
    pub team: Team,
    pub parts: usize,
    /// For each part.
    pub tiles: usize,
    /// Whether it runs long enough to be worth interrupting.
    pub is_long: bool,
    /// The sparse operand whose entries weigh each row.
    pub guide: Option<SlotId>,
    /// Of the results that each part has a copy of.
    pub private_bytes: f64,
    assembled_bytes: f64,
    /// Ranges start at multiples of this.
    granule: usize,
    extent: usize,
}

impl Division {
    pub fn new(schedule: &Schedule, steps: &[Step], granule: usize, settings: Settings) -> Division {
        let nanoseconds: f64 = steps.iter().map(|step| step.about.work.nanoseconds(&PRICES)).sum();
        let (extent, divisible) = (steps[0].sweep.extent, steps[0].sweep.divisible);
        let threads = match (divisible, settings.checked) {
            (false, _) => 1,
            (true, true) => settings.threads,
            (true, false) => useful_threads(nanoseconds, settings.threads),
        };
        let bytes_of = |is_wanted: fn(Writes) -> bool| -> f64 {
            let wanted = steps.iter().filter(|step| is_wanted(step.sweep.writes));
            wanted.map(|step| schedule.slots[step.result].bytes).sum()
        };
        let private_bytes = bytes_of(|writes| matches!(writes, Writes::Folded(_)));
        let assembled_bytes = bytes_of(|writes| writes == Writes::Assembled);
        let pieces = (assembled_bytes / PIECE_BYTES).min(MOST_PIECES).min(extent as f64);
        let even = (nanoseconds / SHORTEST_PART / threads as f64)
            .clamp(1.0 + f64::from(settings.checked), PARTS_PER_THREAD) as usize
            * threads;
        let parts = match private_bytes {
            _ if threads == 1 => 1,
            ..=0.0 => even.max(pieces as usize),
            ..=SMALL_RESULT => even,
            _ => threads,
        };

        let by_rows = || steps.iter().flat_map(Step::row_operands);
        let written = steps.iter().filter(|step| step.sweep.writes == Writes::Rows).map(|step| step.result);
        let streamed = by_rows().chain(written).unique().map(|slot| &schedule.slots[slot]);
        let scratch: f64 = steps.iter().map(|step| scratch_bytes(schedule, step)).sum();
        let bytes = scratch + streamed.map(|slot| slot.entries * slot.ty.dtype().size() as f64).sum::<f64>();
        // Short tiles also keep a long double-precision sum accurate.
        let is_summed = steps[0].sweep.blank.is_some() && private_bytes <= SMALL_RESULT;
        let revisits =
            steps.len() > 1 || steps[0].guard(Check::NoNan).is_some() || is_summed || scratch > 0.0;
        let tiles = f64::max(if revisits { bytes / TILE_BYTES } else { 0.0 }, nanoseconds / LONGEST_TILE);
        let tiles = (tiles / parts as f64).ceil() as usize + usize::from(settings.checked);
        let is_guide = |&slot: &SlotId| {
            let format = schedule.slots[slot].ty.format();
            format.has_rows() && !format.is_dense()
        };
        Division {
            team: Team { members: threads, pool: settings.threads },
            parts,
            tiles: if divisible { tiles.clamp(1, (extent / granule / parts).max(1)) } else { 1 },
            is_long: nanoseconds > LONGEST_TILE / 2.0,
            guide: by_rows()
                .filter(is_guide)
                .max_by(|&a, &b| schedule.slots[a].entries.total_cmp(&schedule.slots[b].entries)),
            private_bytes,
            assembled_bytes,
            granule,
            extent,
        }
    }

    pub fn claims(&self) -> Claims {
        // Pieces of a sparse result wait for those before them, so they are best made in order.
        Claims::new(
            self.parts,
            if self.assembled_bytes > LAST_CACHE_BYTES { 1 } else { self.team.members },
            self.assembled_bytes > 0.0,
        )
    }

    /// The first row of a tile, with all parts' tiles numbered in turn. `guide` has the guide's row starts.
    #[inline]
    pub fn boundary(&self, tile: usize, guide: Option<&IndexBuffer>) -> usize {
        let tiles = self.parts * self.tiles;
        let share = |total: usize| (total as u128 * tile as u128 / tiles as u128) as usize;
        let row = match guide {
            _ if tile == 0 => return 0,
            _ if tile == tiles => return self.extent,
            None => share(self.extent),
            Some(starts) => {
                let weight = |row: usize| starts.get(row) + ROW_WEIGHT * row;
                first_reaching(0..self.extent, share(weight(self.extent)), &weight)
            }
        };
        ((row + self.granule / 2) / self.granule * self.granule).min(self.extent)
    }
}

/// The size of a step's scratch arrays, if all rows were one tile.
fn scratch_bytes(schedule: &Schedule, step: &Step) -> f64 {
    let cells = |entries_of: Option<usize>| {
        entries_of.map_or(step.sweep.extent as f64, |read| schedule.slots[step.operands[read].slot].entries)
    };
    step.scratch()
        .iter()
        .filter_map(|scratch| scratch.tile())
        .map(|(dtype, entries_of)| dtype.size() as f64 * cells(entries_of))
        .sum()
}
