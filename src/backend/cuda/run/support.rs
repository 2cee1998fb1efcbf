//! Launches the kernels of `support.cu`: filling, gathering, scanning and sorting.

use std::sync::OnceLock;

use crate::backend::cuda::api::{Gpu, Kernel, Memory, Module, Result};
use crate::backend::cuda::code::PRELUDE;
use crate::backend::cuda::tensor::Indices;
use crate::element::{DType, Scalar, Width};
use crate::tensor::Buffer;

/// The items that a block scans, and that a warp sorts.
const TILE: usize = 2048;
const MOST_BLOCKS: usize = 1 << 14;
/// Each block of `summarize` ends in atomic operations on the same words.
const MAX_SUMMARY_BLOCKS: u32 = 2048;

/// Enough blocks for a kernel in which each thread takes every so-manyth item.
pub fn blocks_for(items: usize) -> u32 {
    items.div_ceil(Kernel::THREADS as usize).clamp(1, MOST_BLOCKS) as u32
}

/// The address of `count` indices and the size of each. A missing array is all zeros.
fn sized(indices: Option<&Indices>, count: usize) -> [u64; 2] {
    indices.map_or([0, 0], |indices| {
        assert_eq!(indices.len(), count);
        [indices.memory.address(), indices.width.size() as u64]
    })
}

/// Places in an array, as 64-bit integers. Only this module makes them, so they are in bounds.
pub struct Places {
    memory: Memory,
    count: usize,
    /// The length of that array.
    among: usize,
}

impl Places {
    pub fn count(&self) -> usize {
        self.count
    }
}

/// Runs of entries that agree in some columns.
pub struct Runs {
    /// Where each starts. Where the last ends follows them in memory.
    pub starts: Places,
    /// The run of each entry.
    pub of_entries: Indices,
}

pub struct Support {
    gpu: &'static Gpu,
    module: Module,
}

impl Support {
    pub fn get(gpu: &'static Gpu) -> Result<&'static Support> {
        static SUPPORT: OnceLock<Support> = OnceLock::new();
        if let Some(support) = SUPPORT.get() {
            return Ok(support);
        }
        let module = Module::new(gpu, &[PRELUDE, include_str!("support.cu")].concat())?;
        Ok(SUPPORT.get_or_init(|| Support { gpu, module }))
    }

    fn launch(&self, name: &str, blocks: u32, arguments: &[u64]) -> Result<()> {
        // SAFETY: each caller below passes what `support.cu` declares, allocates what the kernel writes, and
        // takes or checks its counts from the arrays that it reads. The only indirect reads are at `Places`.
        unsafe { self.module.kernel(name)?.launch(blocks, arguments) }
    }

    pub fn fill(gpu: &'static Gpu, memory: &Memory, value: Scalar) -> crate::Result<()> {
        let pattern = Buffer::filled(value, 16 / value.dtype().size())?;
        let [low, high]: [u64; 2] = bytemuck::pod_read_unaligned(pattern.as_bytes());
        if [low, high] == [0, 0] {
            return Ok(memory.clear()?);
        }
        // The last word may reach into the padding.
        let words = memory.bytes().div_ceil(8);
        Ok(Support::get(gpu)?.launch(
            "fill",
            blocks_for(words),
            &[memory.address(), words as u64, low, high],
        )?)
    }

    /// Describes `values`, which are `bool` or made of `f32` or `f64`, in the zeroed words of `summary`.
    pub fn summarize(&self, summary: &Memory, values: &Memory, dtype: DType) -> Result<()> {
        assert!(matches!(dtype.real(), DType::Bool | DType::F32 | DType::F64), "no guard reads {dtype}");
        let size = dtype.real().size();
        let count = values.bytes() / size;
        let blocks = blocks_for(count).min(MAX_SUMMARY_BLOCKS);
        self.launch("summarize", blocks, &[summary.address(), values.address(), size as u64, count as u64])
    }

    /// The cells at some places, or all of them. `sizes` is that of a cell before and after.
    pub fn gather(&self, from: &Memory, sizes: [usize; 2], places: Option<&Places>) -> Result<Memory> {
        let cells = from.bytes() / sizes[0];
        assert!(places.is_none_or(|places| places.among == cells));
        let (places, count) = places.map_or((0, cells), |places| (places.memory.address(), places.count));
        let to = self.gpu.allocate(count, sizes[1])?;
        let arguments =
            [to.address(), sizes[1] as u64, from.address(), sizes[0] as u64, places, count as u64];
        self.launch("gather", blocks_for(count), &arguments)?;
        Ok(to)
    }

    /// The same for integers, into this width.
    pub fn pick(&self, from: &Indices, width: Width, places: Option<&Places>) -> Result<Indices> {
        match places {
            None if from.width == width => Ok(from.clone()),
            _ => {
                Ok(Indices::new(self.gather(&from.memory, [from.width.size(), width.size()], places)?, width))
            }
        }
    }

    /// Folds each run of values into one.
    ///
    /// # Safety
    /// The kernel must be a [folding](crate::backend::cuda::code::Source::folding) one for values of this size.
    pub unsafe fn fold(&self, kernel: Kernel, values: &Memory, size: usize, runs: &Runs) -> Result<Memory> {
        let Places { memory: starts, count, among } = &runs.starts;
        assert_eq!(values.bytes(), among * size);
        let folded = self.gpu.allocate(*count, size)?;
        let arguments = [folded.address(), values.address(), starts.address(), *count as u64];
        // SAFETY: the caller's promise. The runs cover the values, and each has a cell to fold into.
        unsafe { kernel.launch(blocks_for(*count), &arguments) }?;
        Ok(folded)
    }

    /// The sum of the 64-bit items before each, and then the sum of all.
    pub fn scan(&self, items: &Memory) -> Result<Memory> {
        let count = items.bytes() / 8;
        let tiles = (count + 1).div_ceil(TILE);
        let (sums, totals) = (self.gpu.allocate(count + 1, 8)?, self.gpu.allocate(tiles, 8)?);
        self.launch(
            "scan_tiles",
            tiles as u32,
            &[sums.address(), totals.address(), items.address(), count as u64],
        )?;
        if tiles > 1 {
            let bases = self.scan(&totals)?;
            self.launch(
                "scan_join",
                blocks_for(count),
                &[sums.address(), bases.address(), count as u64 + 1],
            )?;
        }
        Ok(sums)
    }

    /// The places of `count` entries in a stable order by these columns, each with its extent. `None` if they stay.
    pub fn sort(&self, columns: &[(&Indices, usize)], count: usize) -> Result<Option<Places>> {
        let (tiles, mut order) = (count.div_ceil(TILE), None);
        for &(column, extent) in columns.iter().rev().filter(|&&(_, extent)| extent > 1 && count > 1) {
            assert_eq!(column.len(), count);
            let mut keys = self.gather(&column.memory, [column.width.size(), 8], order.as_ref())?;
            for shift in (0..=(extent - 1).ilog2()).step_by(8) {
                let pass = |table: &Memory, sorted: u64, moved: u64| {
                    let order = order.as_ref().map_or(0, |order: &Places| order.memory.address());
                    let arguments =
                        [table.address(), sorted, moved, keys.address(), order, count as u64, shift.into()];
                    self.launch("sort_pass", tiles.div_ceil(8) as u32, &arguments)
                };
                let counts = self.gpu.allocate(256 * tiles, 8)?;
                let (sorted, moved) = (self.gpu.allocate(count, 8)?, self.gpu.allocate(count, 8)?);
                pass(&counts, 0, 0)?;
                pass(&self.scan(&counts)?, sorted.address(), moved.address())?;
                (keys, order) = (sorted, Some(Places { memory: moved, count, among: count }));
            }
        }
        Ok(order)
    }

    pub fn runs<'c>(&self, columns: impl IntoIterator<Item = &'c Indices>, count: usize) -> Result<Runs> {
        let marks = self.gpu.zeroed(count, 8)?;
        for column in columns {
            let [address, size] = sized(Some(column), count);
            self.launch("mark_changes", blocks_for(count), &[marks.address(), address, size, count as u64])?;
        }
        let sums = self.scan(&marks)?;
        let runs = sums.word(count)?;
        let starts = self.gpu.allocate(runs + 1, 8)?;
        self.launch(
            "find_runs",
            blocks_for(count),
            &[starts.address(), marks.address(), sums.address(), count as u64],
        )?;
        Ok(Runs {
            starts: Places { memory: starts, count: runs, among: count },
            of_entries: Indices::new(marks, Width::U64),
        })
    }

    /// The cell of a dense level that each entry is under.
    pub fn locate(&self, parents: &Indices, column: &Indices, extent: usize) -> Result<Indices> {
        let count = column.len();
        let cells = self.gpu.allocate(count, 8)?;
        let arguments = [
            &[cells.address()][..],
            &sized(Some(parents), count),
            &sized(Some(column), count),
            &[extent as u64, count as u64],
        ];
        self.launch("locate", blocks_for(count), &arguments.concat())?;
        Ok(Indices::new(cells, Width::U64))
    }

    /// Where the children of each of `cells` parents start, given the ascending parents of `count` children.
    pub fn bounds(
        &self,
        parents: Option<&Indices>,
        count: usize,
        cells: usize,
        width: Width,
    ) -> Result<Indices> {
        let (bounds, [address, size]) =
            (self.gpu.allocate(cells.saturating_add(1), width.size())?, sized(parents, count));
        let arguments = [bounds.address(), width.size() as u64, cells as u64, address, size, count as u64];
        self.launch("find_bounds", blocks_for(cells), &arguments)?;
        Ok(Indices::new(bounds, width))
    }
}
