//! The primitives against the standard library, on each instruction set.

use std::ptr;

use itertools::Itertools;

use super::*;

/// Rounds through the element type, so that one test serves both.
trait Float: Copy + Into<f64> {
    const EPSILON: f64;
    const SMALLEST: f64;
    fn new(value: f64) -> Self;
}

impl Float for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;
    const SMALLEST: f64 = f32::MIN_POSITIVE as f64;
    fn new(value: f64) -> f32 {
        value as f32
    }
}

impl Float for f64 {
    const EPSILON: f64 = f64::EPSILON;
    const SMALLEST: f64 = f64::MIN_POSITIVE;
    fn new(value: f64) -> f64 {
        value
    }
}

macro_rules! on_each_instruction_set {
    ($test:ident) => {{
        fn both<S: Simd>(simd: Option<S>, name: &str) {
            let Some(simd) = simd else { return eprintln!("skipped {name}, which this processor lacks") };
            $test::<Singles<S>>(simd);
            $test::<Doubles<S>>(simd);
        }
        both(Some(pulp::Scalar::new()), "scalars");
        #[cfg(target_arch = "x86_64")]
        both(pulp::x86::V3::try_new(), "AVX2");
        #[cfg(target_arch = "x86_64")]
        both(pulp::x86::V4::try_new(), "AVX-512");
        #[cfg(target_arch = "aarch64")]
        both(pulp::aarch64::Neon::try_new(), "NEON");
    }};
}

/// The edges of both types' ranges, and numbers spread evenly by size and by logarithm.
fn arguments() -> Vec<f64> {
    let edges = [0.0, 1.0, f64::INFINITY, f64::NAN, f64::MAX, f32::MAX.into(), 5e-324, 1e-45, 1e-310, 1e-40];
    let limits =
        [40.0, 40.1, 87.3, 88.72, 88.73, 103.9, 104.0, 708.4, 709.78, 709.79, 745.1, 745.2, 0.999_999_9];
    let spread = (0..1200).map(|k| (f64::from(k) * 0.618_033_988_749_895).fract());
    let spread = spread
        .flat_map(|u| [u, 4.0 * u, 110.0 * u, 750.0 * u, (-40.0 * u).exp(), (1400.0 * u - 700.0).exp()]);
    edges.into_iter().chain(limits).chain(spread).flat_map(|value| [value, -value]).collect()
}

/// Compares a function with the standard library's, to this many units in the last place.
fn check<V: Lanes<Element: Float>>(
    simd: V::Simd,
    op: Op,
    arguments: impl Iterator<Item = (f64, f64)>,
    allowed: f64,
) {
    let (x, y): (Vec<_>, Vec<_>) = arguments.map(|(x, y)| (V::Element::new(x), V::Element::new(y))).unzip();
    let (routine, mut results) =
        (Primitive::applying(op).unwrap().routine::<V>(simd), vec![Float::new(0.0); x.len() + 16]);
    // SAFETY: the results have room to spare.
    unsafe { routine(results.as_mut_ptr(), x.as_ptr(), x.len(), y.as_ptr(), ptr::null()) };
    for (x, y, actual) in itertools::izip!(x, y, results) {
        let (x, y, actual): (f64, f64, f64) = (x.into(), y.into(), actual.into());
        // The plain formula overflows where the sigmoid is still a subnormal number.
        let exact = if op == Op::Sigmoid && x < -700.0 { x.exp() } else { op.on_floats(x, y) };
        let rounded: f64 = V::Element::new(exact).into();
        if !rounded.is_finite() || exact == 0.0 {
            assert_eq!(format!("{actual:?}"), format!("{rounded:?}"), "{op:?} of {x:e}, {y:e}");
            continue;
        }
        let ulp = V::Element::EPSILON * exact.abs().max(V::Element::SMALLEST).log2().floor().exp2();
        assert!(
            (actual - exact).abs() <= allowed * ulp,
            "{op:?} of {x:e}, {y:e} is {exact:e}, not {actual:e}"
        );
    }
}

fn functions_are_accurate<V: Lanes<Element: Float>>(simd: V::Simd) {
    for op in Op::all().filter(|&op| Primitive::applying(op).is_some()) {
        let allowed = if matches!(op, Op::Tanh | Op::Sigmoid) { 3.0 } else { 2.0 };
        check::<V>(simd, op, arguments().into_iter().map(|x| (x, x)), allowed);
    }
    for op in [Op::Sin, Op::Cos] {
        let near_zeros = (0..4000).map(|k| 1.007f64.powi(k).round() * std::f64::consts::FRAC_PI_2);
        check::<V>(simd, op, near_zeros.map(|x| (x, x)), 2.0);
    }
}

#[test]
fn functions_match_the_standard_library() {
    on_each_instruction_set!(functions_are_accurate);
}

fn powers_are_faithful<V: Lanes<Element: Float>>(simd: V::Simd) {
    let (all, edges) = (arguments(), || {
        arguments().into_iter().take(60).chain([2.0, 3.0, -3.0, 0.5, 2.5, 3e15 + 1.0, 5e6 + 1.0])
    });
    check::<V>(simd, Op::Pow, edges().cartesian_product(edges().collect_vec()), 1.0);
    check::<V>(simd, Op::Pow, all.iter().copied().zip(all.iter().rev().map(|y| y.round())), 1.0);
    // The logarithm's error counts most where the power is about to overflow.
    for exponent in [1.0, -85.0, 700.0] {
        check::<V>(simd, Op::Pow, all.iter().map(|x| (x.abs(), exponent / x.abs().ln())), 1.0);
    }
    let whole = (-60..=60).cartesian_product(0..=60).map(|(x, y)| (f64::from(x), f64::from(y)));
    let whole = whole.filter(|(x, y)| x.abs().powf(*y) * V::Element::EPSILON < 1.0);
    let roots = (1..2000).map(|root| (f64::from(root * root), 0.5));
    check::<V>(simd, Op::Pow, whole.chain(roots).chain((-120..120).map(|y| (2.0, y.into()))), 0.0);
}

#[test]
fn powers_are_exact_where_they_can_be() {
    on_each_instruction_set!(powers_are_faithful);
}

fn linear_primitives_are_exact<V: Lanes<Element: Float>>(simd: V::Simd) {
    let numbers = |step: usize| (0..150).map(|k| (k * step % 11) as f64 - 5.0).collect_vec();
    let (x, y) = (numbers(3), numbers(7));
    let [xs, ys] = [&x, &y].map(|numbers| numbers.iter().copied().map(V::Element::new).collect_vec());
    for count in 0..150 {
        let apply = |primitive: Primitive| {
            let mut to = ys.clone();
            // SAFETY: all three runs are longer than `count`.
            unsafe {
                primitive.routine::<V>(simd)(
                    to.as_mut_ptr(),
                    xs.as_ptr(),
                    count,
                    ys.as_ptr(),
                    &Float::new(3.0),
                )
            };
            to.into_iter().map(Into::into).collect::<Vec<f64>>()
        };
        let each = |f: fn(f64, f64) -> f64| (0..count).map(|k| f(x[k], y[k])).collect_vec();
        assert_eq!(apply(Primitive::Scale), [&each(|x, _| 3.0 * x), &y[count..]].concat());
        assert_eq!(apply(Primitive::Axpy), [&each(|x, y| 3.0 * x + y), &y[count..]].concat());
        assert_eq!(apply(Primitive::Dot)[0], each(|x, y| x * y).iter().sum::<f64>());
        assert_eq!(apply(Primitive::AbsoluteDistance)[0], each(|x, y| (x - y).abs()).iter().sum::<f64>());
        assert_eq!(apply(Primitive::SquaredDistance)[0], each(|x, y| (x - y) * (x - y)).iter().sum::<f64>());
    }
}

#[test]
fn linear_primitives_stop_at_any_length() {
    on_each_instruction_set!(linear_primitives_are_exact);
}
