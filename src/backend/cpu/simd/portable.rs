//! Vectors for any processor.

use std::array;

use super::vector::{Real, Vector};

/// Plain arrays, which the compiler maps to the target's baseline vectors: NEON or SSE2.
impl<T: Real, const L: usize> Vector for [T; L] {
    type Element = T;
    type Narrow = Self;
    type Mask = (usize, usize);
    const LANES: usize = L;
    const ROOMY: bool = false;

    #[inline]
    unsafe fn enter(work: impl FnOnce()) {
        work()
    }

    #[inline]
    unsafe fn mask(from: usize, to: usize) -> Self::Mask {
        (from, to)
    }

    #[inline]
    unsafe fn longer(lengths: *const u32, bound: u32) -> Self::Mask {
        // SAFETY: the caller gives a length for each lane.
        (0, (0..L).filter(|&l| unsafe { *lengths.add(l) } > bound).count())
    }

    #[inline]
    unsafe fn splat(value: T) -> Self {
        [value; L]
    }

    #[inline]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller gives `L` elements, and an array is aligned like its element.
        unsafe { *from.cast() }
    }

    #[inline]
    unsafe fn load_masked(from: *const T, mask: Self::Mask) -> Self {
        // SAFETY: the caller's promise, passed on.
        unsafe { Self::zero().load_over(from, mask) }
    }

    #[inline]
    unsafe fn load_over(self, from: *const T, mask: Self::Mask) -> Self {
        // SAFETY: only the lanes of the mask are read.
        unsafe {
            if mask == (0, L) {
                return Self::load(from);
            }
            array::from_fn(|l| if mask.0 <= l && l < mask.1 { *from.wrapping_add(l) } else { self[l] })
        }
    }

    #[inline]
    unsafe fn assemble(lane: impl Fn(usize) -> T) -> Self {
        array::from_fn(lane)
    }

    #[inline]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: as for `load`.
        unsafe { *to.cast() = self }
    }

    #[inline]
    unsafe fn store_masked(self, to: *mut T, mask: Self::Mask) {
        for (l, value) in self.into_iter().enumerate() {
            if mask.0 <= l && l < mask.1 {
                // SAFETY: this is a lane of the mask.
                unsafe { *to.wrapping_add(l) = value }
            }
        }
    }

    #[inline]
    unsafe fn spread(self, lane: usize) -> Self {
        [self[lane]; L]
    }

    #[inline]
    unsafe fn keep(self, mask: Self::Mask) -> Self {
        array::from_fn(|l| if mask.0 <= l && l < mask.1 { self[l] } else { T::ZERO })
    }

    #[inline]
    unsafe fn unless_zero(self, test: Self) -> Self {
        array::from_fn(|l| if test[l] == T::ZERO { T::ZERO } else { self[l] })
    }

    #[inline]
    unsafe fn add(self, other: Self) -> Self {
        array::from_fn(|l| self[l] + other[l])
    }

    #[inline]
    unsafe fn mul(self, other: Self) -> Self {
        array::from_fn(|l| self[l] * other[l])
    }

    #[inline]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        array::from_fn(|l| self[l].multiply_add(factor[l], addend[l]))
    }

    #[inline]
    unsafe fn extreme<const GREATER: bool>(self, other: Self) -> Self {
        array::from_fn(|l| match self[l].partial_cmp(&other[l]) {
            None => T::NAN,
            Some(order) if order.is_gt() == GREATER => self[l],
            Some(_) => other[l],
        })
    }

    #[inline]
    unsafe fn pair<const HALF: usize>(self, other: Self) -> [Self; 2] {
        [0, HALF].map(|flip| array::from_fn(|l| if l & HALF == 0 { self[l ^ flip] } else { other[l ^ flip] }))
    }
}
