//! Putting entries in order, and folding repeats.
//!
//! Entries are counted into buckets by their first coordinate, or in a hypersparse tensor by the top bits of
//! all coordinates. The other coordinates travel as one packed key, and a bucket is sorted by it only if need be.

use itertools::Itertools;

use super::bucket::{Keys, distribute};
use super::{Entries, Selection};
use crate::element::{DType, Reduction, Width};
use crate::tensor::error::Result;
use crate::tensor::level::Children;
use crate::tensor::memory::Block;
use crate::tensor::scan::{is_ascending, ranges_ascend};
use crate::tensor::{Buffer, Element, IndexBuffer, parallel, with_element};

/// Whether an array over `extent` coordinates is small beside `entries`.
pub(crate) fn is_countable(extent: usize, entries: usize) -> bool {
    extent <= entries.saturating_mul(4).saturating_add(if cfg!(test) { 4 } else { 1024 })
}

/// How the coordinates on some axes share a 64-bit key: the shift and the bits of each.
struct Packing(Vec<(u32, u32)>);

impl Packing {
    fn new(shape: &[usize], axes: &[usize]) -> Option<Packing> {
        let bits = axes.iter().map(|&axis| shape[axis].saturating_sub(1).bit_width()).collect_vec();
        let field = |at: usize| (bits[at + 1..].iter().sum(), bits[at]);
        (bits.iter().sum::<u32>() < usize::BITS).then(|| Packing((0..bits.len()).map(field).collect()))
    }

    fn bits(&self) -> u32 {
        self.0[0].0 + self.0[0].1
    }

    fn pack<'a>(&self, columns: &[IndexBuffer<'a>], width: Width) -> Result<IndexBuffer<'a>> {
        if let [column] = columns {
            return column.resized(width);
        }
        let key = |at| columns.iter().zip(&self.0).map(|(column, (shift, _))| column.get(at) << shift).sum();
        IndexBuffer::generate(width, columns[0].len(), key)
    }

    fn unpack(&self, keys: &IndexBuffer<'static>) -> Result<Vec<IndexBuffer<'static>>> {
        if self.0.len() == 1 {
            return Ok(vec![keys.clone()]);
        }
        let column = |&(shift, bits): &(u32, u32)| {
            let mask = (1 << bits) - 1;
            IndexBuffer::generate(Width::default_for(mask), keys.len(), |at| keys.get(at) >> shift & mask)
        };
        self.0.iter().map(column).collect()
    }
}

impl<'a> Entries<'a> {
    /// The entries sorted by `axes`, without repeats. With no `fold` they must be sorted and distinct already,
    /// in their own order of axes.
    pub fn sorted(self, axes: &[usize], fold: Option<Reduction>) -> Result<Entries<'a>> {
        if fold.is_none() && self.axes[..] == *axes {
            return Ok(self);
        }
        if fold.is_some() && self.prefixes.is_some() && self.fibres.bounds.is_none() {
            let columns = self.columns(axes)?;
            if is_ascending(&columns) {
                return Ok(Entries::listed(&self.shape, axes, columns, self.values));
            }
        }
        let by_first = axes.len() > 1 && is_countable(self.shape[axes[0]], self.len());
        let keyed = &axes[usize::from(by_first)..];
        let Some(packing) = Packing::new(&self.shape, keyed) else {
            return self.sorted_by_comparing(axes, fold);
        };
        let buckets = if by_first { self.shape[axes[0]] } else { (self.len() / 16).next_power_of_two() };
        let width = Width::default_for(self.len().max(buckets).max((1 << packing.bits()) - 1));

        let mut sorted = if by_first && self.is_by_rows() && self.axes[0] != axes[0] {
            let keys = Keys::Parents(&self.fibres.starts()?);
            distribute(&self.fibres.coordinates.resized(width)?, buckets, keys, &self.values)?
        } else {
            let columns = self.columns(axes)?;
            let keys = packing.pack(&columns[usize::from(by_first)..], width)?;
            let shift = packing.bits().saturating_sub(buckets.trailing_zeros());
            let homes = match by_first {
                true => columns[0].resized(width)?,
                false => IndexBuffer::generate(width, keys.len(), |at| keys.get(at) >> shift)?,
            };
            distribute(&homes, buckets, Keys::Listed(&keys), &self.values)?
        };
        // Distributing is stable, so it keeps what order the other axes had.
        let in_order =
            by_first && fold.is_none() && self.axes.iter().filter(|&&axis| axis != axes[0]).eq(keyed);
        let repeats = !in_order && !ranges_ascend(&sorted.bounds, &sorted.keys()) && sorted.sort_each()?;
        let (mut fibres, mut values) = sorted.finish()?;
        if let Some(fold) = fold.filter(|_| repeats) {
            let (keys, starts) = (&fibres.coordinates, (0..=buckets).map(|bucket| fibres.start(bucket)));
            let firsts =
                Selection::including(keys.len(), starts, |at| at > 0 && keys.get(at) != keys.get(at - 1))?;
            let places = firsts.places()?;
            values = fold_runs(&values, &places, fold)?;
            fibres = Children::new(
                firsts.ranks(buckets + 1, |bucket| fibres.start(bucket))?,
                keys.gather(&places)?,
            );
        }

        if by_first && keyed.len() == 1 {
            return Ok(Entries { shape: self.shape, axes: axes.into(), prefixes: None, fibres, values });
        }
        let mut columns =
            if by_first { Vec::from_iter(super::entries::owners(&fibres)?) } else { Vec::new() };
        columns.extend(packing.unpack(&fibres.coordinates)?);
        Ok(Entries::listed(&self.shape, axes, columns, values))
    }

    /// For coordinates too wide to share a key.
    fn sorted_by_comparing(self, axes: &[usize], fold: Option<Reduction>) -> Result<Entries<'a>> {
        let columns = self.columns(axes)?;
        let mut order = Block::<u64>::zeroed(self.len())?;
        order.iter_mut().zip(0..).for_each(|(place, entry)| *place = entry);
        let key = |entry: u64| columns.iter().map(move |column| column.get(entry as usize));
        parallel::sort_by(&mut order, &|&a, &b| key(a).cmp(key(b)).then(a.cmp(&b)))?;
        let order = order.into_indices();
        let gather = |columns: &[IndexBuffer], places| {
            columns.iter().map(|column| column.gather(places)).collect::<Result<Vec<_>>>()
        };
        let (mut columns, mut values) = (gather(&columns, &order)?, self.values.gather(&order)?);
        let places = Selection::run_starts(self.len(), &columns)?.places()?;
        if let Some(fold) = fold {
            (columns, values) = (gather(&columns, &places)?, fold_runs(&values, &places, fold)?);
        }
        Ok(Entries::listed(&self.shape, axes, columns, values))
    }
}

/// Folds each run of values, given where the runs start.
fn fold_runs(values: &Buffer, starts: &IndexBuffer, fold: Reduction) -> Result<Buffer<'static>> {
    /// `fold` combines the values of one run, which is never empty.
    fn each<T: Element>(
        values: &Buffer,
        starts: &IndexBuffer,
        fold: impl Fn(&[T]) -> T + Sync,
    ) -> Result<Buffer<'static>> {
        let values = values.typed::<T>();
        Buffer::generate(starts.len(), |run| {
            let end = if run + 1 < starts.len() { starts.get(run + 1) } else { values.len() };
            fold(&values[starts.get(run)..end])
        })
    }
    let dtype = values.dtype();
    let accumulator = if fold == Reduction::Sum { dtype.accumulator() } else { dtype.working() };
    match (dtype, fold) {
        (DType::F64, Reduction::Sum) => each::<f64>(values, starts, |run| run.iter().sum()),
        (DType::F32, Reduction::Sum) => {
            each::<f32>(values, starts, |run| run.iter().copied().map(f64::from).sum::<f64>() as f32)
        }
        _ => with_element!(dtype, T => each::<T>(values, starts, |run| {
            let terms = run.iter().map(|value| value.to_scalar().cast(accumulator));
            T::from_scalar(terms.reduce(|a, b| fold.op().apply(&[a, b])).expect("a run is never empty"))
        })),
    }
}
