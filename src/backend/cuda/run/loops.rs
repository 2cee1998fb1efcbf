//! Runs a stage of generated kernels.

use itertools::Itertools;
use smallvec::SmallVec;

use super::pack::Entries;
use super::support::Support;
use super::{Held, Prepared, held};
use crate::Result;
use crate::backend::cuda::api::Memory;
use crate::backend::cuda::code::{Argument, Generated, Launch, Listing, Source, generate};
use crate::backend::cuda::nests::as_loops;
use crate::backend::cuda::tensor::{DeviceTensor, Indices};
use crate::backend::{Action, Schedule, SlotId, Step};
use crate::element::Scalar;

/// The blocks that look for long rows: about those that start first.
const MOST_HUNTERS: u32 = 1024;

pub struct Loops {
    generated: Generated,
    /// Each step's result, and what it must hold beforehand.
    results: Vec<(SlotId, Option<Scalar>)>,
    /// The axis of each column of listed entries.
    axes: Vec<usize>,
    /// For entries that are listed in no order.
    folding: Option<Source>,
}

/// The arrays that a kernel lists entries with.
struct Lists<'a> {
    offsets: &'a Memory,
    counts: &'a Memory,
    /// Missing while entries are counted.
    entries: Option<(&'a [Indices], &'a Memory)>,
}

impl Loops {
    pub fn new(schedule: &Schedule, steps: &[Step]) -> Loops {
        let (steps, mut axes): (Vec<Step>, Vec<_>) =
            steps.iter().map(|step| as_loops(schedule, step)).unzip();
        let generated = generate(schedule, &steps);
        let blank = |step: &Step| step.sweep.blank.filter(|_| !generated.covered.contains(&step.result));
        let Action::Loops(lowered) = &steps[0].action else { unreachable!("it was just lowered") };
        let unordered = lowered.function.assembly.as_ref().filter(|assembly| !assembly.ordered);
        Loops {
            results: steps.iter().map(|step| (step.result, blank(step))).collect(),
            axes: axes.swap_remove(0),
            folding: unordered.map(Source::folding),
            generated,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.generated.launches.iter().map(|launch| &launch.source).chain(&self.folding)
    }

    /// The cells of scratch that it needs.
    pub fn scratch(&self) -> usize {
        self.generated.launches.iter().map(|launch| launch.scratch).max().unwrap_or(0)
    }

    /// `range_flag` must be given if one of its steps has a range guard.
    pub fn run(&self, prepared: &Prepared, slots: &mut Held, range_flag: Option<&Memory>) -> Result<()> {
        let saved =
            (0..self.generated.saved).map(|_| prepared.gpu.allocate(1, 16)).collect::<Result<Vec<_>, _>>()?;
        let (last, earlier) = self.generated.launches.split_last().expect("a stage has a kernel");
        earlier.iter().try_for_each(|kernel| launch(prepared, kernel, slots, &saved, range_flag, None))?;
        if let Some(listing) = &self.generated.listing {
            let assembled = self.assemble(prepared, listing, |lists| {
                launch(prepared, last, slots, &saved, range_flag, Some(lists))
            })?;
            slots[self.results[0].0] = Some(assembled);
            return Ok(());
        }
        for &(slot, blank) in &self.results {
            let result = prepared.allocate(slot, slots)?;
            blank.map_or(Ok(()), |blank| Support::fill(prepared.gpu, &result.values, blank))?;
            slots[slot] = Some(result);
        }
        launch(prepared, last, slots, &saved, range_flag, None)
    }

    /// Counts each chunk's entries, scans the counts, and has the same kernel write the entries.
    fn assemble(
        &self,
        prepared: &Prepared,
        listing: &Listing,
        list: impl Fn(Lists) -> Result<()>,
    ) -> Result<DeviceTensor> {
        let (gpu, ty) = (prepared.gpu, &prepared.schedule.slots[self.results[0].0].ty);
        let (support, counts) = (Support::get(gpu)?, gpu.allocate(listing.chunks, 8)?);
        list(Lists { offsets: &gpu.zeroed(listing.chunks + 1, 8)?, counts: &counts, entries: None })?;
        let offsets = support.scan(&counts)?;
        let count = offsets.word(listing.chunks)?;
        let columns =
            listing.widths.iter().map(|&width| Ok(Indices::new(gpu.allocate(count, width.size())?, width)));
        let (columns, values) =
            (columns.collect::<Result<Vec<_>>>()?, gpu.allocate(count, ty.dtype().size())?);
        list(Lists { offsets: &offsets, counts: &counts, entries: Some((&columns, &values)) })?;

        let columns = self
            .axes
            .iter()
            .zip(columns)
            .sorted_by_key(|&(axis, _)| axis)
            .map(|(_, column)| column)
            .collect();
        let mut entries = Entries { support, ty, columns, values };
        entries.sort(self.folding.is_none().then_some(&self.axes))?;
        if let Some(folding) = &self.folding {
            // SAFETY: it was generated for the type of these entries.
            unsafe { entries.fold(prepared.kernel(folding)?) }?;
        }
        entries.pack()
    }
}

fn launch(
    prepared: &Prepared,
    launch: &Launch,
    slots: &Held,
    saved: &[Memory],
    range_flag: Option<&Memory>,
    lists: Option<Lists>,
) -> Result<()> {
    let lists = || lists.as_ref().expect("a kernel that lists is given lists");
    let value = |argument: &Argument| match *argument {
        Argument::Indices(slot, array) => held(slots, slot).arrays[array].memory.address(),
        Argument::Values(slot) => held(slots, slot).address(),
        Argument::Saved(cell) => saved[cell].address(),
        Argument::Offsets => lists().offsets.address(),
        Argument::Counts => lists().counts.address(),
        Argument::Column(level) => lists().entries.map_or(0, |(columns, _)| columns[level].memory.address()),
        Argument::Entries => lists().entries.map_or(0, |(_, values)| values.address()),
        Argument::RangeFlag => range_flag.expect("a guarded stage is given a flag").address(),
        Argument::Scratch => prepared.scratch.address(),
        Argument::Hunters { slot, array, longest } if held(slots, slot).arrays[array].longest <= longest => 0,
        Argument::Hunters { .. } => launch.blocks.min(MOST_HUNTERS).into(),
    };
    let arguments: SmallVec<u64, 16> = launch.arguments.iter().map(value).collect();
    // SAFETY: the slots hold valid tensors of the types that the code was generated for, and results of their full size.
    Ok(unsafe { prepared.kernel(&launch.source)?.launch(launch.blocks, &arguments) }?)
}
