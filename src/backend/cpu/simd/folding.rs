//! The reductions that vectors are folded by.

use super::vector::{Real, Vector};

/// A reduction of vectors, lane by lane.
///
/// # Safety
///
/// As for [`Vector`].
pub trait Folding {
    const IS_SUM: bool;
    unsafe fn identity<V: Vector>() -> V;
    unsafe fn combine<V: Vector>(a: V, b: V) -> V;
    /// The other lanes hold the identity.
    unsafe fn load<V: Vector>(from: *const V::Element, mask: V::Mask) -> V;
}

macro_rules! foldings {
    ($($name:ident: $identity:expr, $combine:expr, $is_sum:expr;)*) => {$(
        pub struct $name;

        impl Folding for $name {
            const IS_SUM: bool = $is_sum;

            #[inline(always)]
            unsafe fn identity<V: Vector>() -> V {
                // SAFETY: the caller's promise, passed on.
                unsafe { V::splat($identity) }
            }

            #[inline(always)]
            unsafe fn combine<V: Vector>(a: V, b: V) -> V {
                // SAFETY: the caller's promise, passed on.
                unsafe { $combine(a, b) }
            }

            #[inline(always)]
            unsafe fn load<V: Vector>(from: *const V::Element, mask: V::Mask) -> V {
                // SAFETY: the caller's promise, passed on.
                unsafe { if $is_sum { V::load_masked(from, mask) } else { Self::identity::<V>().load_over(from, mask) } }
            }
        }
    )*};
}
foldings! {
    Sum: V::Element::ZERO, V::add, true;
    Greatest: V::Element::INFINITIES[0], V::extreme::<true>, false;
    Least: V::Element::INFINITIES[1], V::extreme::<false>, false;
}
