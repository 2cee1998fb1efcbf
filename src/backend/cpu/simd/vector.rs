//! The vector operations that kernels are written in.

use std::ops::{Add, Mul, Neg};

use super::folding::Folding;
use crate::tensor::Unsigned;

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

/// Repeats a statement for each lane below a constant count, so that arrays of vectors stay in registers.
macro_rules! unrolled {
    ($lane:ident < $count:expr => $body:expr) => {
        unrolled!($lane, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($lane:ident, $count:expr, $body:expr, $($each:literal)*) => {$(
        if const { $each < $count } {
            let $lane = $each;
            $body;
        }
    )*};
}
pub(super) use unrolled;

/// The signature of `matrixmultiply::sgemm`.
type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

/// An element type that has kernels.
pub trait Real:
    Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> + Neg<Output = Self> + 'static
{
    const ZERO: Self;
    const ONE: Self;
    const NAN: Self;
    const INFINITIES: [Self; 2];
    const GEMM: Gemm<Self>;

    /// `self * factor + addend`, fused where every processor of the target can.
    fn multiply_add(self, factor: Self, addend: Self) -> Self;
}

macro_rules! real {
    ($($element:ty: $gemm:ident),*) => {$(
        impl Real for $element {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const NAN: Self = <$element>::NAN;
            const INFINITIES: [Self; 2] = [<$element>::NEG_INFINITY, <$element>::INFINITY];
            const GEMM: Gemm<Self> = matrixmultiply::$gemm;

            #[inline(always)]
            fn multiply_add(self, factor: Self, addend: Self) -> Self {
                if cfg!(target_arch = "aarch64") { self.mul_add(factor, addend) } else { self * factor + addend }
            }
        }
    )*};
}
real!(f32: sgemm, f64: dgemm);

/// One register of one instruction set.
///
/// # Safety
///
/// Every method needs a processor with that instruction set. Pointers need only an element's
/// alignment, and must be valid in the lanes that are read or written; the other lanes of a masked
/// access may lie outside any allocation.
pub trait Vector: Copy {
    type Element: Real;
    /// The widest vector of this instruction set that has at most 8 lanes.
    type Narrow: Vector<Element = Self::Element>;
    /// A run of lanes.
    type Mask: Copy;
    const LANES: usize;
    /// Whether masked accesses cost no more than plain ones, and there are 32 registers.
    const ROOMY: bool;

    /// Calls `work`, which must be `#[inline(always)]`, compiled for this instruction set.
    unsafe fn enter(work: impl FnOnce());
    /// Lanes `from..to`, where both are at most `LANES`.
    unsafe fn mask(from: usize, to: usize) -> Self::Mask;
    /// Those of the first 8 lanes whose length exceeds `bound`. `lengths` descend, and are below 2³¹.
    unsafe fn longer(lengths: *const u32, bound: u32) -> Self::Mask;
    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn load(from: *const Self::Element) -> Self;
    /// The other lanes are zero.
    unsafe fn load_masked(from: *const Self::Element, mask: Self::Mask) -> Self;
    /// Replaces the lanes of the mask.
    unsafe fn load_over(self, from: *const Self::Element, mask: Self::Mask) -> Self;
    /// Lane `l` is `lane(l)`.
    unsafe fn assemble(lane: impl Fn(usize) -> Self::Element) -> Self;
    unsafe fn store(self, to: *mut Self::Element);
    unsafe fn store_masked(self, to: *mut Self::Element, mask: Self::Mask);
    /// Copies one lane to all.
    unsafe fn spread(self, lane: usize) -> Self;
    /// Zeroes the other lanes.
    unsafe fn keep(self, mask: Self::Mask) -> Self;
    /// Zeroes the lanes in which `test` is zero.
    unsafe fn unless_zero(self, test: Self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The greater of each pair of lanes, or else the lesser. It is NaN if either is.
    unsafe fn extreme<const GREATER: bool>(self, other: Self) -> Self;
    /// Lane `l` is `v[l]` in the first and `v[l ^ HALF]` in the second, where `v` is `other` if `l & HALF` is set and else `self`.
    unsafe fn pair<const HALF: usize>(self, other: Self) -> [Self; 2];

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the caller's promise, passed on.
        unsafe { Self::splat(Real::ZERO) }
    }

    /// Lane `l` is `base[indices[l]]`.
    ///
    /// Separate loads beat the gather instructions on AMD processors. They are volatile so that
    /// the compiler leaves them separate.
    #[inline(always)]
    unsafe fn gather<I: Unsigned>(base: *const Self::Element, indices: *const I) -> Self {
        // SAFETY: the caller gives `LANES` indices into `base`, and the lanes are an even number.
        unsafe {
            let indices = read_pairs(indices, Self::LANES);
            Self::assemble(|lane| base.add(indices[lane]).read_volatile())
        }
    }

    /// Lane `l` is the fold of the lanes of `vectors[l]`.
    ///
    /// Opposite lanes are added first, so rotating a vector's lanes leaves the bits of its sum alone.
    #[inline(always)]
    unsafe fn folds<F: Folding>(vectors: *const Self) -> Self {
        macro_rules! halve {
            ($parts:ident, $($half:literal),*) => {$(
                if const { $half < Self::LANES } {
                    for l in 0..$half {
                        let [same, across] = $parts[l].pair::<$half>($parts[l + $half]);
                        $parts[l] = F::combine(same, across);
                    }
                }
            )*};
        }
        // SAFETY: the caller gives `LANES` vectors.
        unsafe {
            let mut parts = [Self::zero(); MAX_LANES];
            for (l, part) in parts.iter_mut().enumerate().take(Self::LANES) {
                *part = *vectors.add(l);
            }
            halve!(parts, 8, 4, 2, 1);
            parts[0]
        }
    }

    /// Loads the first `count` lanes, or all if there are fewer.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Element, count: usize) -> Self {
        // SAFETY: the caller's promise, passed on.
        unsafe { Self::load_masked(from, Self::mask(0, count.min(Self::LANES))) }
    }

    /// Stores the first `count` lanes, or all if there are fewer.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Element, count: usize) {
        // SAFETY: the caller's promise, passed on.
        unsafe {
            if count >= Self::LANES { self.store(to) } else { self.store_masked(to, Self::mask(0, count)) }
        }
    }
}

/// The first `count` indices, an even number. They are read in pairs, as loads are what limit a gather.
#[inline(always)]
unsafe fn read_pairs<I: Unsigned>(indices: *const I, count: usize) -> [usize; MAX_LANES] {
    #[repr(C, packed)]
    struct Unaligned<T>(T);
    let mut all = [0; MAX_LANES];
    for at in (0..count / 2).map(|pair| 2 * pair) {
        // SAFETY: the caller promises `count` indices.
        let halves = unsafe {
            let pair: u64 = match size_of::<I>() {
                2 => indices.add(at).cast::<Unaligned<u32>>().read_volatile().0.into(),
                4 => indices.add(at).cast::<Unaligned<u64>>().read_volatile().0,
                _ => {
                    [all[at], all[at + 1]] = [at, at + 1].map(|at| indices.add(at).read_volatile().get());
                    continue;
                }
            };
            [pair, pair >> (8 * size_of::<I>() % 64)].map(|half| I::new(half as usize).get())
        };
        [all[at], all[at + 1]] = if cfg!(target_endian = "little") { halves } else { [halves[1], halves[0]] };
    }
    all
}

/// Asks for a cache line. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for a later part of an array that is read in order. The processor's own prefetching falls short of
/// what main memory can deliver.
#[inline(always)]
pub fn read_ahead<T>(address: *const T) {
    const ELEMENTS: usize = 512;
    prefetch(address.wrapping_add(ELEMENTS));
}
