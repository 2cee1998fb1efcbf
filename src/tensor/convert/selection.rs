//! A subset of an array's places, for dropping fills, empty fibres and repeats.

use crate::element::{Scalar, Width};
use crate::interrupt;
use crate::tensor::error::Result;
use crate::tensor::memory::Block;
use crate::tensor::{Buffer, Element, IndexArray, IndexBuffer, parallel, with_element};

pub(crate) struct Selection {
    /// A bit for each place, and at least one spare.
    words: Block<u64>,
    /// How many are selected before each word, and then in all.
    before: Block<usize>,
}

impl Selection {
    /// The places in `0..len` that pass a test.
    pub fn of(len: usize, test: impl Fn(usize) -> bool + Sync) -> Result<Selection> {
        Selection::including(len, [], test)
    }

    /// Those, and any of `others` that are below `len`.
    pub fn including(
        len: usize,
        others: impl IntoIterator<Item = usize>,
        test: impl Fn(usize) -> bool + Sync,
    ) -> Result<Selection> {
        let mut words = Block::<u64>::zeroed(len / 64 + 1)?;
        parallel::write_stretches(&mut words, len, 1, |first_word, words| {
            for (at, word) in (first_word..).zip(words) {
                let first = at * 64;
                *word = (first..len.min(first + 64))
                    .fold(0, |word, place| word | u64::from(test(place)) << (place - first));
            }
        })?;
        others
            .into_iter()
            .filter(|&place| place < len)
            .for_each(|place| words[place / 64] |= 1 << (place % 64));
        let mut before = Block::<usize>::zeroed(words.len() + 1)?;
        for (at, word) in words.iter().enumerate() {
            before[at + 1] = before[at] + word.count_ones() as usize;
        }
        Ok(Selection { words, before })
    }

    /// The values that are not the fill. The two zeros count as equal, and so do all NaNs.
    pub fn unlike(values: &Buffer, fill: Scalar) -> Result<Selection> {
        if fill.to_complex().is_nan() {
            return Selection::of(values.len(), |at| values.get(at) != fill);
        }
        with_element!(values.dtype(), T => {
            let (values, fill) = (values.typed::<T>(), T::from_scalar(fill));
            Selection::of(values.len(), |at| values[at] != fill)
        })
    }

    /// The first of each run of places at which all the columns are equal.
    pub fn run_starts(len: usize, columns: &[IndexBuffer]) -> Result<Selection> {
        Selection::of(len, |at| at == 0 || columns.iter().any(|column| column.get(at) != column.get(at - 1)))
    }

    /// How many are selected.
    pub fn len(&self) -> usize {
        self.before[self.words.len()]
    }

    /// How many before `place` are selected.
    #[inline]
    pub fn rank(&self, place: usize) -> usize {
        self.before[place / 64] + (self.words[place / 64] & ((1 << (place % 64)) - 1)).count_ones() as usize
    }

    /// The ranks of `place(0..len)`: what bounds become once the unselected places are gone.
    pub fn ranks(&self, len: usize, place: impl Fn(usize) -> usize + Sync) -> Result<IndexBuffer<'static>> {
        IndexBuffer::generate(Width::default_for(self.len()), len, |at| self.rank(place(at)))
    }

    pub fn places(&self) -> Result<IndexBuffer<'static>> {
        let mut places = IndexArray::with_capacity(Width::default_for(self.words.len() * 64), self.len())?;
        for (at, mut word) in self.words.iter().copied().enumerate() {
            interrupt::check_turn(at)?;
            while word != 0 {
                places.push(at * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
        Ok(places.finish())
    }
}
