//! Primitives on runs of `f32` or `f64` that generated code calls, in the processor's widest vectors.
//!
//! An element's result depends neither on its place in the run nor on the run's alignment.

mod functions;
mod lanes;
mod partial;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;

use pulp::{Arch, Simd, WithSimd};

use self::lanes::{Doubles, FEW, Lanes, Singles};
use crate::element::{DType, Op};

/// `(to, x, count, y, factor)`, where `x` and `y` have `count` elements. `to` may be either of them,
/// but must not overlap one otherwise.
type Routine<T> = unsafe extern "C" fn(*mut T, *const T, usize, *const T, *const T);

/// What a [`Routine`] computes. It ignores the arguments that are not named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    /// `to[i] = f(x[i])`, within about two units in the last place. The functions write whole vectors,
    /// so `to` needs room up to a multiple of 64 bytes.
    Exp,
    Expm1,
    Log,
    Log1p,
    Tanh,
    Sigmoid,
    Sin,
    Cos,
    /// `to[i] = x[i] ^ y[i]`, a function too.
    Pow,
    /// `to[i] = *factor * x[i]`
    Scale,
    /// `to[i] = *factor * x[i] + y[i]`, fused if [`has_wide_vectors`].
    Axpy,
    /// `*to = Σ x[i] * y[i]`
    Dot,
    /// `*to = Σ |x[i] - y[i]|`
    AbsoluteDistance,
    /// `*to = Σ (x[i] - y[i])²`
    SquaredDistance,
}

/// Whether the primitives have vectors of more than 128 bits here.
pub fn has_wide_vectors() -> bool {
    struct IsWide;
    impl WithSimd for IsWide {
        type Output = bool;
        fn with_simd<S: Simd>(self, _: S) -> bool {
            size_of::<S::f32s>() > 16
        }
    }
    Arch::new().dispatch(IsWide)
}

impl Primitive {
    pub fn applying(op: Op) -> Option<Primitive> {
        match op {
            Op::Exp => Some(Primitive::Exp),
            Op::Expm1 => Some(Primitive::Expm1),
            Op::Log => Some(Primitive::Log),
            Op::Log1p => Some(Primitive::Log1p),
            Op::Tanh => Some(Primitive::Tanh),
            Op::Sigmoid => Some(Primitive::Sigmoid),
            Op::Sin => Some(Primitive::Sin),
            Op::Cos => Some(Primitive::Cos),
            Op::Pow => Some(Primitive::Pow),
            _ => None,
        }
    }

    /// The [`Routine`] for `f32`, or else for `f64`, on this processor's best instruction set.
    pub fn address(self, dtype: DType) -> *const () {
        struct Lookup(Primitive, DType);
        impl WithSimd for Lookup {
            type Output = *const ();
            fn with_simd<S: Simd>(self, simd: S) -> *const () {
                match self.1 {
                    DType::F32 => self.0.routine::<Singles<S>>(simd) as *const (),
                    _ => self.0.routine::<Doubles<S>>(simd) as *const (),
                }
            }
        }
        Arch::new().dispatch(Lookup(self, dtype))
    }

    fn routine<V: Lanes>(self, _available: V::Simd) -> Routine<V::Element> {
        macro_rules! routines {
            ($($name:ident)*) => {
                match self {$(Primitive::$name => {
                    struct Named;
                    impl Chosen for Named {
                        const PRIMITIVE: Primitive = Primitive::$name;
                    }
                    enter::<V, Named>
                })*}
            };
        }
        routines!(Exp Expm1 Log Log1p Tanh Sigmoid Sin Cos Pow Scale Axpy Dot AbsoluteDistance SquaredDistance)
    }
}

/// A primitive as a type, so that each gets code of its own.
trait Chosen {
    const PRIMITIVE: Primitive;
}

struct Call<V: Lanes, P> {
    to: *mut V::Element,
    x: *const V::Element,
    count: usize,
    y: *const V::Element,
    factor: *const V::Element,
    primitive: PhantomData<P>,
}

unsafe extern "C" fn enter<V: Lanes, P: Chosen>(
    to: *mut V::Element,
    x: *const V::Element,
    count: usize,
    y: *const V::Element,
    factor: *const V::Element,
) {
    const { assert!(size_of::<V::Simd>() == 0) };
    // SAFETY: the token holds no data. It stands for an instruction set, and `routine` was shown one.
    let simd = unsafe { std::mem::zeroed::<V::Simd>() };
    simd.vectorize(Call::<V, P> { to, x, count, y, factor, primitive: PhantomData });
}

impl<V: Lanes, P: Chosen> WithSimd for Call<V, P> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        // SAFETY: as in `enter`, which is the only maker of calls and passes on its caller's promises.
        unsafe {
            let zero = V::zero(std::mem::zeroed());
            match const { P::PRIMITIVE } {
                Primitive::Dot | Primitive::AbsoluteDistance | Primitive::SquaredDistance => self.fold(zero),
                _ => self.map(zero),
            }
        }
    }
}

/// These need the memory that [`Routine`] and the [`Primitive`] describe.
impl<V: Lanes, P: Chosen> Call<V, P> {
    const SCALES: bool = matches!(P::PRIMITIVE, Primitive::Scale | Primitive::Axpy);

    #[inline(always)]
    unsafe fn map(&self, zero: V) {
        let whole = self.count - self.count % V::COUNT;
        // SAFETY: the factor is read only by those that take one, and the steps stay within `count`.
        unsafe {
            let factor = if Self::SCALES { zero.of((*self.factor).into()) } else { zero };
            let mut at = 0;
            while at < whole {
                self.map_step(factor, at, V::COUNT);
                at += V::COUNT;
            }
            if whole < self.count {
                self.map_step(factor, whole, self.count % V::COUNT);
            }
        }
    }

    #[inline(always)]
    unsafe fn map_step(&self, factor: V, at: usize, count: usize) {
        // SAFETY: the caller gives `count` elements from `at`, and the functions' `to` has room to spare.
        unsafe {
            let (from, to) = (self.x.add(at), self.to.add(at));
            let is_few = !Self::SCALES && count < V::COUNT && count <= FEW;
            let x = if is_few { factor.assemble(from, count) } else { factor.load(from, count) };
            // Loads that follow soon after are served sooner from a whole store than from a masked one.
            let result = match const { P::PRIMITIVE } {
                Primitive::Exp => functions::exp(x),
                Primitive::Expm1 => functions::expm1(x),
                Primitive::Log => functions::log(x),
                Primitive::Log1p => functions::log1p(x),
                Primitive::Tanh => functions::tanh(x),
                Primitive::Sigmoid => functions::sigmoid(x),
                Primitive::Sin => Self::mend(partial::sin(x), Op::Sin, [x, x], count),
                Primitive::Cos => Self::mend(partial::cos(x), Op::Cos, [x, x], count),
                Primitive::Pow => {
                    let y = x.load(self.y.add(at), count);
                    Self::mend(partial::pow(x, y), Op::Pow, [x, y], count)
                }
                Primitive::Scale => return (factor * x).store(to, count),
                _ => return factor.mul_add(x, x.load(self.y.add(at), count)).store(to, count),
            };
            result.store(to, V::COUNT);
        }
    }

    /// Completes a [`partial`] function. pulp's scalars do not fuse, so none of their results is kept.
    #[inline(always)]
    fn mend(result: V, op: Op, [x, y]: [V; 2], count: usize) -> V {
        let result = if V::COUNT == 1 { x.of(f64::NAN) } else { result };
        result.mended(x, y, count, |x, y| op.on_floats(x, y))
    }

    #[inline(always)]
    unsafe fn fold(&self, zero: V) {
        let (mut sums, mut at) = ([zero; 4], 0);
        // SAFETY: the steps stay within `count`, and `to` takes the one result.
        unsafe {
            while self.count - at >= sums.len() * V::COUNT {
                for sum in &mut sums {
                    *sum = self.fold_step(*sum, at, V::COUNT);
                    at += V::COUNT;
                }
            }
            for sum in &mut sums {
                if at < self.count {
                    *sum = self.fold_step(*sum, at, self.count - at);
                    at += V::COUNT;
                }
            }
            self.to.write(((sums[0] + sums[1]) + (sums[2] + sums[3])).sum());
        }
    }

    #[inline(always)]
    unsafe fn fold_step(&self, sum: V, at: usize, count: usize) -> V {
        // SAFETY: the caller gives `count` elements from `at`.
        let (x, y) = unsafe { (sum.load(self.x.add(at), count), sum.load(self.y.add(at), count)) };
        match const { P::PRIMITIVE } {
            Primitive::Dot => x.mul_add(y, sum),
            Primitive::AbsoluteDistance => sum + (x - y).abs(),
            _ => (x - y).mul_add(x - y, sum),
        }
    }
}
