//! The cost model's units. A step's estimated time is the sum of its counts times a device's prices.

use std::ops::{Index, IndexMut};

/// How much of a step's tensors the last cache is taken to hold.
pub const LAST_CACHE_BYTES: f64 = 24e6;

macro_rules! units {
    ($(#[doc = $doc:literal] $unit:ident,)*) => {
        /// One kind of thing that takes time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Unit {
            $(#[doc = $doc] $unit,)*
        }

        impl Unit {
            pub const ALL: &[Unit] = &[$(Unit::$unit,)*];
        }
    };
}

units! {
    /// Starting a step.
    Step,
    /// Starting a loop whose length is known.
    RangeStart,
    /// Starting a loop over a fibre, whose end is hard to predict.
    FibreStart,
    /// One turn of a scalar loop.
    Turn,
    /// One scalar load, store or arithmetic operation.
    Scalar,
    /// The same in a vectorized loop, for each byte of the element.
    Vector,
    /// One division or square root.
    Divide,
    /// One transcendental function, on its own.
    Function,
    /// The same in a vectorized loop.
    VectorFunction,
    /// One cursor's share in one turn of a union.
    Union,
    /// One step of an intersection or a search.
    Seek,
    /// An access at an unpredictable place in an array that fits the second-level cache.
    NearJump,
    /// The same in a larger array.
    FarJump,
    /// One byte streamed from or to an array beyond the second-level cache.
    Byte,
    /// The extra for one byte of a step's tensors that does not fit the last cache.
    DistantByte,
    /// One entry added to a sparse result.
    Append,
    /// One fibre of a sparse result closed.
    Fibre,
    /// One value folded into a workspace.
    Scatter,
    /// One value, or one run of eight, folded into cells that a GPU's threads share.
    Atomic,
    /// One entry sorted into another order.
    Sort,
    /// One entry or element moved by a conversion that keeps their order.
    Move,
    /// One nanosecond in a library kernel, which brings its own estimate.
    Library,
}

/// A number for each unit: how many a step needs, or the nanoseconds that one takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work([f64; Unit::ALL.len()]);

impl Work {
    pub const fn of(amounts: &[(Unit, f64)]) -> Work {
        let (mut work, mut next) = ([0.0; Unit::ALL.len()], 0);
        while next < amounts.len() {
            work[amounts[next].0 as usize] += amounts[next].1;
            next += 1;
        }
        Work(work)
    }

    pub fn nanoseconds(&self, prices: &Work) -> f64 {
        self.0.iter().zip(prices.0).map(|(count, price)| count * price).sum()
    }
}

impl Index<Unit> for Work {
    type Output = f64;
    fn index(&self, unit: Unit) -> &f64 {
        &self.0[unit as usize]
    }
}

impl IndexMut<Unit> for Work {
    fn index_mut(&mut self, unit: Unit) -> &mut f64 {
        &mut self.0[unit as usize]
    }
}
