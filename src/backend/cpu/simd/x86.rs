//! Vectors of AVX-512 and AVX2.

use std::arch::x86_64::*;
use std::mem::transmute;

use pulp::x86::{V3, V4};

use super::vector::Vector;

/// Writes methods whose bodies are intrinsics.
macro_rules! methods {
    ($(fn $name:ident$(<const $constant:ident: $kind:ty>)?($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name$(<const $constant: $kind>)?($($parameters)*) $(-> $result)? {
            // SAFETY: the trait's caller promises the instruction set, and memory for the lanes
            // in use. Masked loads and stores do not touch, or fault on, the other lanes.
            unsafe { $body }
        }
    )*};
}

/// The methods that differ only in the names of their intrinsics.
macro_rules! arithmetic {
    ($token:ty, $splat:ident, $load:ident, $store:ident, $add:ident, $mul:ident, $mul_add:ident,
     $set:ident($($lane:literal)*)) => {
        const LANES: usize = size_of::<Self>() / size_of::<Self::Element>();
        methods! {
            fn enter(work: impl FnOnce()) { <$token>::new_unchecked().vectorize(work) }
            fn splat(value: Self::Element) -> Self { $splat(value) }
            fn load(from: *const Self::Element) -> Self { $load(from) }
            fn assemble(lane: impl Fn(usize) -> Self::Element) -> Self { $set($(lane($lane)),*) }
            fn store(self, to: *mut Self::Element) { $store(to, self) }
            fn add(self, other: Self) -> Self { $add(self, other) }
            fn mul(self, other: Self) -> Self { $mul(self, other) }
            fn mul_add(self, factor: Self, addend: Self) -> Self { $mul_add(self, factor, addend) }
        }
    };
}

/// Shuffle indices for 32-bit lanes: lane `l` takes lane `l ^ flip`, plus `second` where `l & half` is set.
const fn shuffle<const L: usize>(half: usize, flip: usize, second: i32) -> [i32; L] {
    let (mut indices, mut l) = ([0; L], 0);
    while l < L {
        indices[l] = (l ^ flip) as i32 + if l & half == 0 { 0 } else { second };
        l += 1;
    }
    indices
}

/// The two terms of [`Vector::pair`], with `HALF * SCALE` counted in 32-bit lanes.
#[inline(always)]
unsafe fn terms512<const HALF: usize, const SCALE: usize>(a: __m512, b: __m512) -> (__m512, __m512) {
    // SAFETY: the caller promises AVX-512, and any 16 integers are a vector.
    unsafe {
        let same = transmute::<[i32; 16], __m512i>(const { shuffle(HALF * SCALE, 0, 16) });
        let across = transmute::<[i32; 16], __m512i>(const { shuffle(HALF * SCALE, HALF * SCALE, 16) });
        (_mm512_permutex2var_ps(a, same, b), _mm512_permutex2var_ps(a, across, b))
    }
}

/// As [`terms512`].
#[inline(always)]
unsafe fn terms256<const HALF: usize, const SCALE: usize>(a: __m256, b: __m256) -> (__m256, __m256) {
    // SAFETY: the caller promises AVX2, and any 8 integers are a vector.
    unsafe {
        let second = transmute::<[i32; 8], __m256>(const { shuffle(HALF * SCALE, 0, i32::MIN) });
        let across = transmute::<[i32; 8], __m256i>(const { shuffle(0, HALF * SCALE, 0) });
        (_mm256_blendv_ps(a, b, second), _mm256_permutevar8x32_ps(_mm256_blendv_ps(b, a, second), across))
    }
}

/// Stores the first 32-bit lanes in plain pieces, since AVX2's masked stores are microcode on AMD processors.
#[inline(always)]
unsafe fn store_pieces(vector: __m256, to: *mut f32, count: usize) {
    // SAFETY: the caller promises AVX2 and `count` lanes, and each bit of the count stores as many.
    unsafe {
        if count >= 8 {
            return _mm256_storeu_ps(to, vector);
        }
        let mut rest = _mm256_castps256_ps128(vector);
        if count & 4 != 0 {
            _mm_storeu_ps(to, rest);
            rest = _mm256_extractf128_ps::<1>(vector);
        }
        if count & 2 != 0 {
            _mm_storeu_si64(to.add(count & 4).cast(), _mm_castps_si128(rest));
            rest = _mm_movehl_ps(rest, rest);
        }
        if count & 1 != 0 {
            _mm_store_ss(to.add(count - 1), rest);
        }
    }
}

#[inline(always)]
fn bits(from: usize, to: usize) -> u32 {
    (u32::MAX << from) & ((1 << to) - 1)
}

impl Vector for __m512 {
    type Element = f32;
    type Narrow = __m256;
    type Mask = __mmask16;
    const ROOMY: bool = true;
    arithmetic! {
        V4, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_mul_ps, _mm512_fmadd_ps,
        _mm512_setr_ps(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    }
    methods! {
        fn mask(from: usize, to: usize) -> Self::Mask { _cvtu32_mask16(bits(from, to)) }
        fn longer(lengths: *const u32, bound: u32) -> Self::Mask {
            __m512d::longer(lengths, bound).into()
        }
        fn load_masked(from: *const f32, mask: Self::Mask) -> Self { _mm512_maskz_loadu_ps(mask, from) }
        fn store_masked(self, to: *mut f32, mask: Self::Mask) { _mm512_mask_storeu_ps(to, mask, self) }
        fn spread(self, lane: usize) -> Self { _mm512_permutexvar_ps(_mm512_set1_epi32(lane as i32), self) }
        fn keep(self, mask: Self::Mask) -> Self { _mm512_maskz_mov_ps(mask, self) }
        fn unless_zero(self, test: Self) -> Self { self.keep(_mm512_cmpneq_ps_mask(test, Self::zero())) }
        fn load_over(self, from: *const f32, mask: Self::Mask) -> Self { _mm512_mask_loadu_ps(self, mask, from) }
        fn extreme<const GREATER: bool>(self, other: Self) -> Self {
            // These instructions give their second operand if either is NaN.
            let is_number = _mm512_cmpord_ps_mask(self, self);
            if GREATER { _mm512_mask_max_ps(self, is_number, self, other) } else { _mm512_mask_min_ps(self, is_number, self, other) }
        }
        fn pair<const HALF: usize>(self, other: Self) -> [Self; 2] {
            let (same, across) = terms512::<HALF, 1>(self, other);
            [same, across]
        }
    }
}

impl Vector for __m512d {
    type Element = f64;
    type Narrow = Self;
    type Mask = __mmask8;
    const ROOMY: bool = true;
    arithmetic! {
        V4, _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_mul_pd, _mm512_fmadd_pd,
        _mm512_setr_pd(0 1 2 3 4 5 6 7)
    }
    methods! {
        fn mask(from: usize, to: usize) -> Self::Mask { _cvtu32_mask8(bits(from, to)) }
        fn longer(lengths: *const u32, bound: u32) -> Self::Mask {
            _mm256_cmpgt_epi32_mask(_mm256_loadu_si256(lengths.cast()), _mm256_set1_epi32(bound as i32))
        }
        fn load_masked(from: *const f64, mask: Self::Mask) -> Self { _mm512_maskz_loadu_pd(mask, from) }
        fn store_masked(self, to: *mut f64, mask: Self::Mask) { _mm512_mask_storeu_pd(to, mask, self) }
        fn spread(self, lane: usize) -> Self { _mm512_permutexvar_pd(_mm512_set1_epi64(lane as i64), self) }
        fn keep(self, mask: Self::Mask) -> Self { _mm512_maskz_mov_pd(mask, self) }
        fn unless_zero(self, test: Self) -> Self { self.keep(_mm512_cmpneq_pd_mask(test, Self::zero())) }
        fn load_over(self, from: *const f64, mask: Self::Mask) -> Self { _mm512_mask_loadu_pd(self, mask, from) }
        fn extreme<const GREATER: bool>(self, other: Self) -> Self {
            // These instructions give their second operand if either is NaN.
            let is_number = _mm512_cmpord_pd_mask(self, self);
            if GREATER { _mm512_mask_max_pd(self, is_number, self, other) } else { _mm512_mask_min_pd(self, is_number, self, other) }
        }
        fn pair<const HALF: usize>(self, other: Self) -> [Self; 2] {
            let (same, across) = terms512::<HALF, 2>(_mm512_castpd_ps(self), _mm512_castpd_ps(other));
            [_mm512_castps_pd(same), _mm512_castps_pd(across)]
        }
    }
}

impl Vector for __m256 {
    type Element = f32;
    type Narrow = Self;
    type Mask = __m256i;
    const ROOMY: bool = false;
    arithmetic! {
        V3, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_mul_ps, _mm256_fmadd_ps,
        _mm256_setr_ps(0 1 2 3 4 5 6 7)
    }
    methods! {
        fn mask(from: usize, to: usize) -> Self::Mask {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let (from, to) = (_mm256_set1_epi32(from as i32), _mm256_set1_epi32(to as i32));
            _mm256_andnot_si256(_mm256_cmpgt_epi32(from, lanes), _mm256_cmpgt_epi32(to, lanes))
        }
        fn longer(lengths: *const u32, bound: u32) -> Self::Mask {
            _mm256_cmpgt_epi32(_mm256_loadu_si256(lengths.cast()), _mm256_set1_epi32(bound as i32))
        }
        fn load_masked(from: *const f32, mask: Self::Mask) -> Self { _mm256_maskload_ps(from, mask) }
        fn store_masked(self, to: *mut f32, mask: Self::Mask) { _mm256_maskstore_ps(to, mask, self) }
        fn store_first(self, to: *mut f32, count: usize) { store_pieces(self, to, count) }
        fn spread(self, lane: usize) -> Self { _mm256_permutevar8x32_ps(self, _mm256_set1_epi32(lane as i32)) }
        fn keep(self, mask: Self::Mask) -> Self { _mm256_and_ps(self, _mm256_castsi256_ps(mask)) }
        fn unless_zero(self, test: Self) -> Self {
            _mm256_and_ps(self, _mm256_cmp_ps::<_CMP_NEQ_UQ>(test, Self::zero()))
        }
        fn load_over(self, from: *const f32, mask: Self::Mask) -> Self {
            _mm256_blendv_ps(self, Self::load_masked(from, mask), _mm256_castsi256_ps(mask))
        }
        fn extreme<const GREATER: bool>(self, other: Self) -> Self {
            let best = if GREATER { _mm256_max_ps(self, other) } else { _mm256_min_ps(self, other) };
            _mm256_or_ps(best, _mm256_cmp_ps::<_CMP_UNORD_Q>(self, other))
        }
        fn pair<const HALF: usize>(self, other: Self) -> [Self; 2] {
            let (same, across) = terms256::<HALF, 1>(self, other);
            [same, across]
        }
    }
}

impl Vector for __m256d {
    type Element = f64;
    type Narrow = Self;
    type Mask = __m256i;
    const ROOMY: bool = false;
    arithmetic! {
        V3, _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_mul_pd, _mm256_fmadd_pd,
        _mm256_setr_pd(0 1 2 3)
    }
    methods! {
        fn mask(from: usize, to: usize) -> Self::Mask { __m256::mask(2 * from, 2 * to) }
        fn longer(lengths: *const u32, bound: u32) -> Self::Mask {
            _mm256_cmpgt_epi64(_mm256_cvtepu32_epi64(_mm_loadu_si128(lengths.cast())), _mm256_set1_epi64x(bound.into()))
        }
        fn load_masked(from: *const f64, mask: Self::Mask) -> Self { _mm256_maskload_pd(from, mask) }
        fn store_masked(self, to: *mut f64, mask: Self::Mask) { _mm256_maskstore_pd(to, mask, self) }
        fn store_first(self, to: *mut f64, count: usize) { store_pieces(_mm256_castpd_ps(self), to.cast(), 2 * count) }
        fn spread(self, lane: usize) -> Self {
            let halves = _mm256_set1_epi64x((((2 * lane + 1) << 32) | (2 * lane)) as i64);
            _mm256_castps_pd(_mm256_permutevar8x32_ps(_mm256_castpd_ps(self), halves))
        }
        fn keep(self, mask: Self::Mask) -> Self { _mm256_and_pd(self, _mm256_castsi256_pd(mask)) }
        fn unless_zero(self, test: Self) -> Self {
            _mm256_and_pd(self, _mm256_cmp_pd::<_CMP_NEQ_UQ>(test, Self::zero()))
        }
        fn load_over(self, from: *const f64, mask: Self::Mask) -> Self {
            _mm256_blendv_pd(self, Self::load_masked(from, mask), _mm256_castsi256_pd(mask))
        }
        fn extreme<const GREATER: bool>(self, other: Self) -> Self {
            let best = if GREATER { _mm256_max_pd(self, other) } else { _mm256_min_pd(self, other) };
            _mm256_or_pd(best, _mm256_cmp_pd::<_CMP_UNORD_Q>(self, other))
        }
        fn pair<const HALF: usize>(self, other: Self) -> [Self; 2] {
            let (same, across) = terms256::<HALF, 2>(_mm256_castpd_ps(self), _mm256_castpd_ps(other));
            [_mm256_castps_pd(same), _mm256_castps_pd(across)]
        }
    }
}
