//! One set of operators for pulp's vectors of `f32` and of `f64`.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Sub};

use pulp::{MemMask, Simd};

/// The most elements that are worth loading one by one.
pub const FEW: usize = 8;

/// A vector of floats. Holding one proves that the processor has its instruction set.
pub trait Lanes:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
{
    type Simd: Simd;
    type Element: Copy + Into<f64>;
    type Mask: Copy;
    const COUNT: usize;
    const IS_DOUBLE: bool = size_of::<Self::Element>() == 8;
    const FRACTION_BITS: u32 = if Self::IS_DOUBLE { 52 } else { 23 };
    const BIAS: u32 = if Self::IS_DOUBLE { 1023 } else { 127 };

    fn zero(simd: Self::Simd) -> Self;
    /// A vector like this one, with `value` in every lane.
    fn of(self, value: f64) -> Self;
    /// Fused on every instruction set that can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    /// `other` where the mask is set, and else `self`.
    fn unless(self, mask: Self::Mask, other: Self) -> Self;
    /// Shifts each 32-bit word, to the left if `by` is positive.
    fn shift_words(self, by: i32) -> Self;
    fn sum(self) -> Self::Element;
    /// Has `function` of the same lanes of `x` and `y` replace each NaN among the first `count`.
    fn mended(self, x: Self, y: Self, count: usize, function: impl Fn(f64, f64) -> f64) -> Self;

    /// A vector like this one with up to `count` elements, and zero in the other lanes.
    ///
    /// # Safety
    ///
    /// Those elements must be readable.
    unsafe fn load(self, from: *const Self::Element, count: usize) -> Self;

    /// A vector like this one with `count` elements, which are at least one and at most [`FEW`].
    /// The other lanes hold any of them.
    ///
    /// Elements that were just stored one by one reach these loads at once, where a vector load
    /// would wait for everything before it to finish.
    ///
    /// # Safety
    ///
    /// Those elements must be readable.
    unsafe fn assemble(self, from: *const Self::Element, count: usize) -> Self;

    /// Writes up to `count` elements.
    ///
    /// # Safety
    ///
    /// Those elements must be writable.
    unsafe fn store(self, to: *mut Self::Element, count: usize);
}

macro_rules! operators {
    ($name:ident, $($operator:ident $method:ident $function:ident),*) => {$(
        impl<S: Simd> $operator for $name<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$function(self.1, other.1))
            }
        }
    )*};
}

macro_rules! lanes {
    ($name:ident, $element:ty, $vector:ident, $mask:ident, $add:ident, $sub:ident, $mul:ident, $div:ident,
     $and:ident, $or:ident, $splat:ident, $mul_add:ident, $abs:ident, $less:ident, $equal:ident,
     $select:ident, $sum:ident, $between:ident, $load:ident, $store:ident) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd>(S, S::$vector);

        operators!($name, Add add $add, Sub sub $sub, Mul mul $mul, Div div $div, BitAnd bitand $and, BitOr bitor $or);

        impl<S: Simd> $name<S> {
            /// A bare mask takes the masked instruction, where pulp's own would call a routine for each length.
            #[inline(always)]
            fn first(self, count: usize) -> MemMask<S::$mask> {
                MemMask::new(self.0.$between(0, count as _).mask())
            }
        }

        impl<S: Simd> Lanes for $name<S> {
            type Simd = S;
            type Element = $element;
            type Mask = S::$mask;
            const COUNT: usize = size_of::<S::$vector>() / size_of::<$element>();

            #[inline(always)]
            fn zero(simd: S) -> Self {
                Self(simd, simd.$splat(0.0))
            }

            #[inline(always)]
            fn of(self, value: f64) -> Self {
                Self(self.0, self.0.$splat(value as $element))
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self(self.0, self.0.$mul_add(self.1, factor.1, addend.1))
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0, self.0.$abs(self.1))
            }

            #[inline(always)]
            fn less(self, other: Self) -> Self::Mask {
                self.0.$less(self.1, other.1)
            }

            #[inline(always)]
            fn equals(self, other: Self) -> Self::Mask {
                self.0.$equal(self.1, other.1)
            }

            #[inline(always)]
            fn unless(self, mask: Self::Mask, other: Self) -> Self {
                Self(self.0, self.0.$select(mask, other.1, self.1))
            }

            #[inline(always)]
            fn shift_words(self, by: i32) -> Self {
                let (simd, amount) = (self.0, self.0.splat_u32s(by.unsigned_abs()));
                // A vector of doubles is two vectors of words where a "vector" is a scalar, and else one.
                let mut vector = [self.1];
                for words in bytemuck::cast_slice_mut::<_, S::u32s>(&mut vector) {
                    *words = if by > 0 {
                        simd.wrapping_dyn_shl_u32s(*words, amount)
                    } else {
                        simd.wrapping_dyn_shr_u32s(*words, amount)
                    };
                }
                Self(simd, vector[0])
            }

            #[inline(always)]
            fn sum(self) -> $element {
                self.0.$sum(self.1)
            }

            #[inline(always)]
            fn mended(self, x: Self, y: Self, count: usize, function: impl Fn(f64, f64) -> f64) -> Self {
                if !self.sum().is_nan() {
                    return self;
                }
                let (mut vector, operands) = ([self.1], [x.1, y.1]);
                let (x, y) = bytemuck::cast_slice::<_, $element>(&operands).split_at(Self::COUNT);
                for (k, lane) in bytemuck::cast_slice_mut::<_, $element>(&mut vector).iter_mut().enumerate().take(count) {
                    if lane.is_nan() {
                        *lane = function(x[k].into(), y[k].into()) as $element;
                    }
                }
                Self(self.0, vector[0])
            }

            #[inline(always)]
            unsafe fn load(self, from: *const $element, count: usize) -> Self {
                // SAFETY: the caller promises the elements, and a masked load touches no others.
                Self(self.0, unsafe {
                    if count >= Self::COUNT {
                        from.cast::<S::$vector>().read_unaligned()
                    } else {
                        self.0.$load(self.first(count), from)
                    }
                })
            }

            #[inline(always)]
            unsafe fn assemble(self, from: *const $element, count: usize) -> Self {
                let mut vector = [self.1];
                for (k, lane) in bytemuck::cast_slice_mut::<_, $element>(&mut vector).iter_mut().enumerate() {
                    // SAFETY: the place is below `count`.
                    *lane = unsafe { *from.add((k % FEW).min(count - 1)) };
                }
                Self(self.0, vector[0])
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $element, count: usize) {
                // SAFETY: as for `load`.
                unsafe {
                    if count >= Self::COUNT {
                        to.cast::<S::$vector>().write_unaligned(self.1)
                    } else {
                        self.0.$store(self.first(count), to, self.1)
                    }
                }
            }
        }
    };
}

lanes! {
    Singles, f32, f32s, m32s, add_f32s, sub_f32s, mul_f32s, div_f32s, and_f32s, or_f32s, splat_f32s,
    mul_add_e_f32s, abs_f32s, less_than_f32s, equal_f32s, select_f32s, reduce_sum_f32s, mask_between_m32s,
    mask_load_ptr_f32s, mask_store_ptr_f32s
}
lanes! {
    Doubles, f64, f64s, m64s, add_f64s, sub_f64s, mul_f64s, div_f64s, and_f64s, or_f64s, splat_f64s,
    mul_add_e_f64s, abs_f64s, less_than_f64s, equal_f64s, select_f64s, reduce_sum_f64s, mask_between_m64s,
    mask_load_ptr_f64s, mask_store_ptr_f64s
}
