//! A stable, parallel counting sort of keys and values, and then a sort of each bucket.

use bytemuck::{Pod, cast_slice_mut};

use super::entries::Owners;
use crate::element::{DType, Width};
use crate::interrupt;
use crate::tensor::error::Result;
use crate::tensor::level::Children;
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, IndexBuffer, Unsigned, parallel, with_bytes};

/// Entries move in batches of this many, whose destinations are all fetched first and fit the L1 cache.
const BATCH: usize = 128;

/// Fetching destinations ahead only slows down an array of values smaller than this.
const CACHED_BYTES: usize = 8 << 20;

/// The key of each entry.
#[derive(Clone, Copy)]
pub(super) enum Keys<'a> {
    Listed(&'a IndexBuffer<'a>),
    /// Its parent's number, given the parents' bounds.
    Parents(&'a IndexBuffer<'a>),
}

/// Keys and values, bucket by bucket.
pub(super) struct Buckets {
    pub bounds: IndexBuffer<'static>,
    /// Integers as wide as `bounds`.
    keys: Block<u8>,
    values: Block<u8>,
    dtype: DType,
}

/// A 32- or 64-bit key. Packed above its entry's number, it sorts as one integer.
trait Key: Unsigned {
    type Pair: Ord + Copy + Send;
    fn pair(self, entry: usize) -> Self::Pair;
    fn split(pair: Self::Pair) -> (Self, usize);
}

macro_rules! keys {
    ($($key:ty, $pair:ty;)*) => {$(
        impl Key for $key {
            type Pair = $pair;
            fn pair(self, entry: usize) -> $pair {
                <$pair>::from(self) << <$key>::BITS | entry as $pair
            }
            fn split(pair: $pair) -> ($key, usize) {
                ((pair >> <$key>::BITS) as $key, pair as $key as usize)
            }
        }
    )*};
}
keys! { u32, u64; u64, u128; }

/// Moves each entry to its bucket in `homes`, whose width of 32 or 64 bits must suit keys and counts too.
pub(super) fn distribute(
    homes: &IndexBuffer,
    buckets: usize,
    keys: Keys,
    values: &Buffer,
) -> Result<Buckets> {
    with_bytes!(values.dtype(), V => match homes.width() {
        Width::U32 => distribute_as::<u32, V>(homes.typed(), buckets, keys, values),
        _ => distribute_as::<u64, V>(homes.typed(), buckets, keys, values),
    })
}

/// An array that several threads write, each in places of its own.
struct Shared<T>(*mut T);

// SAFETY: it is only a pointer; each write through it argues that no other thread touches that place.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn at(&self, place: usize) -> *mut T {
        self.0.wrapping_add(place)
    }

    fn prefetch(&self, _place: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint, and every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(self.at(_place).cast())
        };
    }
}

fn distribute_as<I: Key, V: Pod + Send + Sync>(
    homes: &[I],
    buckets: usize,
    keys: Keys,
    values: &Buffer,
) -> Result<Buckets> {
    let (len, dtype, values) = (homes.len(), values.dtype(), values.cells::<V>());
    assert_eq!(values.len(), len);
    // Each part counts into an array over all buckets, so these must stay small beside the entries.
    let step = len.div_ceil(parallel::parts(len).min(2 * len / buckets.max(1)).max(1)).max(1);
    let (bounds, cursors) = first_slots(homes, buckets, step)?;

    // SAFETY: the slots of all parts together are `0..len`. Each is written below, or else the blocks are dropped
    // unread.
    let (new_keys, new_values) = unsafe {
        (
            Block::<u8>::allocate(size_of_val(homes), false)?,
            Block::<u8>::allocate(size_of_val(values), false)?,
        )
    };
    let (key_slots, value_slots) =
        (Shared(new_keys.start().cast::<I>()), Shared(new_values.start().cast::<V>()));
    let moved =
        parallel::map(cursors.into_iter().zip((0..len).step_by(step)).collect(), |(mut cursors, first)| {
            let (cursors, end) = (&mut cursors[..], len.min(first + step));
            if let (Keys::Parents(bounds), true) = (keys, size_of_val(values) <= CACHED_BYTES) {
                let slots = (key_slots.at(0), value_slots.at(0));
                // SAFETY: counting these same homes checked that each has a cursor, and gave this part its own slots
                // below `len`, each used once.
                unsafe { transpose(bounds, first, &homes[..end], values, cursors, slots) };
                return Ok(());
            }
            let (mut slots, mut parents, mut owners) = ([I::zeroed(); BATCH], [I::zeroed(); BATCH], None);
            for batch in (first..end).step_by(BATCH).map(|start| start..end.min(start + BATCH)) {
                interrupt::check_turn(batch.start / BATCH)?;
                for (slot, home) in slots.iter_mut().zip(&homes[batch.clone()]) {
                    let cursor = &mut cursors[home.get()];
                    *slot = std::mem::replace(cursor, I::new(cursor.get() + 1));
                    key_slots.prefetch(slot.get());
                    value_slots.prefetch(slot.get());
                }
                let keys = match keys {
                    Keys::Listed(keys) => &keys.typed::<I>()[batch.clone()],
                    Keys::Parents(bounds) => {
                        let parents = &mut parents[..batch.len()];
                        owners
                            .get_or_insert_with(|| Owners::starting_at(bounds, first))
                            .fill(batch.clone(), parents);
                        parents
                    }
                };
                for ((slot, &key), &value) in slots.iter().zip(keys).zip(&values[batch]) {
                    // SAFETY: counting these same homes gave this part its own slots below `len`, each used once.
                    unsafe {
                        key_slots.at(slot.get()).write(key);
                        value_slots.at(slot.get()).write(value);
                    }
                }
            }
            Ok(())
        });
    moved.into_iter().collect::<Result<()>>()?;
    Ok(Buckets { bounds, keys: new_keys, values: new_values, dtype })
}

/// Moves the entries from `first` on, with their parents' numbers as keys.
///
/// # Safety
/// Each home must have a cursor, which runs over slots of both arrays that nothing else touches.
#[inline(never)]
unsafe fn transpose<I: Key, V: Pod>(
    bounds: &IndexBuffer,
    mut first: usize,
    homes: &[I],
    values: &[V],
    cursors: &mut [I],
    (key_slots, value_slots): (*mut I, *mut V),
) {
    let mut parent = parallel::first_reaching(0..bounds.len(), first + 1, &|at| bounds.get(at)) - 1;
    while first < homes.len() {
        let end = bounds.get(parent + 1).min(homes.len());
        for (home, &value) in homes[first..end].iter().zip(&values[first..end]) {
            // SAFETY: the caller's promise.
            unsafe {
                let cursor = cursors.get_unchecked_mut(home.get());
                let slot = std::mem::replace(cursor, I::new(cursor.get() + 1)).get();
                key_slots.add(slot).write(I::new(parent));
                value_slots.add(slot).write(value);
            }
        }
        (first, parent) = (end, parent + 1);
    }
}

/// The buckets' bounds, and for each part of `step` entries the slot of its first entry in each bucket.
fn first_slots<I: Key>(
    homes: &[I],
    buckets: usize,
    step: usize,
) -> Result<(IndexBuffer<'static>, Vec<Block<I>>)> {
    let count = |homes: &[I]| {
        let mut block = Block::<I>::zeroed(buckets)?;
        let counts = &mut block[..];
        for homes in homes.chunks(parallel::STRETCH) {
            interrupt::check()?;
            homes.iter().for_each(|home| counts[home.get()] = I::new(counts[home.get()].get() + 1));
        }
        Ok(block)
    };
    let mut cursors =
        parallel::map(homes.chunks(step).collect(), count).into_iter().collect::<Result<Vec<_>>>()?;
    let (mut bounds, mut total) = (Block::<I>::zeroed(buckets + 1)?, 0);
    let mut take = |count: &mut I| {
        total += std::mem::replace(count, I::new(total)).get();
        I::new(total)
    };
    match &mut cursors[..] {
        [only] => bounds[1..].iter_mut().zip(&mut only[..]).for_each(|(end, count)| *end = take(count)),
        parts => {
            for (bucket, end) in bounds[1..].iter_mut().enumerate() {
                parts.iter_mut().for_each(|counts| *end = take(&mut counts[bucket]));
            }
        }
    }
    Ok((bounds.into_indices(), cursors))
}

impl Buckets {
    pub fn keys(&self) -> IndexBuffer<'_> {
        match self.bounds.width() {
            Width::U32 => bytemuck::cast_slice::<u8, u32>(&self.keys).into(),
            _ => bytemuck::cast_slice::<u8, u64>(&self.keys).into(),
        }
    }

    /// Sorts each bucket by key, stably, and tells whether any key repeats in one.
    pub fn sort_each(&mut self) -> Result<bool> {
        let (keys, values) = (&mut self.keys[..], &mut self.values[..]);
        with_bytes!(self.dtype, V => match self.bounds.width() {
            Width::U32 => sort_each::<u32, V>(self.bounds.typed(), cast_slice_mut(keys), cast_slice_mut(values)),
            _ => sort_each::<u64, V>(self.bounds.typed(), cast_slice_mut(keys), cast_slice_mut(values)),
        })
    }

    pub fn finish(self) -> Result<(Children<'static>, Buffer<'static>)> {
        let keys = IndexBuffer::from_block(self.keys, self.bounds.width());
        Ok((Children::new(self.bounds, keys), Buffer::from_block(self.values, self.dtype)?))
    }
}

fn sort_each<I: Key, V: Pod + Send>(bounds: &[I], mut keys: &mut [I], mut values: &mut [V]) -> Result<bool> {
    let ranges =
        parallel::balance(bounds.len() - 1, parallel::parts(keys.len()), &|bucket| bounds[bucket].get());
    let jobs = ranges.into_iter().map(|buckets| {
        let bounds = &bounds[buckets.start..=buckets.end];
        let len = bounds[buckets.len()].get() - bounds[0].get();
        let inside = "the buckets hold all entries";
        (bounds, keys.split_off_mut(..len).expect(inside), values.split_off_mut(..len).expect(inside))
    });
    let repeats = parallel::map(jobs.collect(), |(bounds, keys, values)| {
        let (mut pairs, mut unsorted, mut repeats) = (Vec::new(), Vec::new(), false);
        let mut unchecked = 0;
        for ends in bounds.windows(2) {
            let range = ends[0].get() - bounds[0].get()..ends[1].get() - bounds[0].get();
            let (keys, values) = (&mut keys[range.clone()], &mut values[range]);
            if !keys.is_sorted() {
                unchecked += keys.len();
                if unchecked > parallel::STRETCH {
                    unchecked = 0;
                    interrupt::check()?;
                }
                order(keys, &mut pairs)?;
                unsorted.clear();
                unsorted.extend_from_slice(values);
                for ((key, value), &pair) in keys.iter_mut().zip(values).zip(&pairs) {
                    let (sorted, entry) = I::split(pair);
                    (*key, *value) = (sorted, unsorted[entry]);
                }
            }
            repeats |= keys.windows(2).fold(false, |repeats, two| repeats | (two[0] == two[1]));
        }
        Ok(repeats)
    });
    repeats.into_iter().try_fold(false, |any, repeats: Result<bool>| Ok(any | repeats?))
}

/// Sets `pairs` to the keys with their entries' numbers, sorted.
fn order<I: Key>(keys: &[I], pairs: &mut Vec<I::Pair>) -> Result<()> {
    pairs.clear();
    pairs.extend(keys.iter().enumerate().map(|(entry, key)| key.pair(entry)));
    Ok(parallel::sort_by(pairs, &Ord::cmp)?)
}
