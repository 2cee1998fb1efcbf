use itertools::Itertools;
use num_complex::Complex64;

use super::DType::*;
use super::{DType, Op, Reduction, Scalar};

fn samples(dtype: DType) -> [Scalar; 6] {
    [0.0, 1.0, -2.5, 1e30, f64::NEG_INFINITY, f64::NAN].map(|value| Scalar::float(dtype, value))
}

#[test]
fn every_operation_is_total_on_the_types_it_takes() {
    for (op, dtype) in Op::all().cartesian_product(DType::ALL) {
        let types = if op == Op::Where { vec![Bool, dtype, dtype] } else { vec![dtype; op.arity()] };
        if op.takes(&types) {
            for operands in types.into_iter().map(samples).multi_cartesian_product() {
                assert_eq!(op.apply(&operands).dtype(), op.result_type(dtype), "{op:?} of {operands:?}");
            }
        }
    }
}

#[test]
fn integers_wrap_and_casts_from_floats_saturate() {
    let int = Scalar::integer;
    assert_eq!(Op::Add.apply(&[int(I8, 127), int(I8, 1)]), int(I8, -128));
    assert_eq!(Op::Abs.apply(&[int(I64, i64::MIN)]), int(I64, i64::MIN));
    assert_eq!(int(I32, 300).cast(I8), int(I8, 44));
    assert_eq!([300.0, -2.9, f64::NAN].map(|value| Scalar::float(I8, value).to_i64()), [127, -2, 0]);
    assert_eq!(Scalar::float(Bool, f64::NAN), Scalar::truth(true));
}

#[test]
fn integer_powers() {
    let powers = [(3, 4), (2, 64), (2, -1), (-1, -3), (0, 0), (-1, i64::MAX)];
    assert_eq!(powers.map(|(base, exponent)| Op::Pow.on_integers(base, exponent)), [81, 0, 0, -1, 1, -1]);
}

#[test]
fn an_integer_reaches_a_half_through_f32() {
    let value = (1 << 60) + (1 << 52) + (1 << 36) + 1;
    assert_eq!(Scalar::integer(BF16, value), Scalar::integer(F32, value).cast(BF16));
}

#[test]
fn nan_is_unordered_and_wins_min_and_max() {
    let [_, one, .., nan] = samples(F64);
    for op in [Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::Gt, Op::Ge] {
        assert_eq!(op.apply(&[nan, nan]), Scalar::truth(op == Op::Ne));
    }
    assert_eq!([Op::Min.apply(&[one, nan]), Op::Max.apply(&[nan, one]), Op::Relu.apply(&[nan])], [nan; 3]);
}

#[test]
fn complex_functions_agree_with_real_ones_on_the_real_line() {
    let functions = [Op::Exp, Op::Expm1, Op::Sin, Op::Cos, Op::Tanh, Op::Sigmoid, Op::Abs, Op::Sign];
    for (op, x) in functions.into_iter().cartesian_product([-800.0, -1.5, 1e-12, 0.0, 30.0]) {
        let (real, complex) = (op.on_floats(x, x), op.on_complex(x.into(), x.into()));
        assert!((complex - real).norm() <= 1e-14 * real.abs(), "{op:?}({x}) is {complex}, not {real}");
    }
    assert_eq!(Op::Expm1.on_complex(800.0.into(), Complex64::ZERO), f64::INFINITY.into());
    assert!((Op::Log1p.on_complex(1e-12.into(), Complex64::ZERO).re - 1e-12_f64.ln_1p()).abs() < 1e-26);
}

#[test]
fn repeating_equals_folding_from_the_identity() {
    for (reduction, dtype) in Reduction::ALL.into_iter().cartesian_product(DType::ALL) {
        if reduction.op().takes(&[dtype; 2]) {
            let value = Scalar::float(dtype, -3.0);
            let mut total = reduction.identity(dtype);
            for count in 0..8 {
                assert!(reduction.repeat(value, count).same_as(total), "{reduction:?} of {count} {value:?}");
                total = reduction.op().apply(&[total, value]);
            }
        }
    }
    assert_eq!(Reduction::Max.identity(Bool), Scalar::truth(false));
}

#[test]
fn repeating_survives_large_counts() {
    assert_eq!(Reduction::Sum.repeat(Scalar::float(F16, 0.125), 1 << 17).to_f64(), 16384.0);
    assert_eq!(Reduction::Prod.repeat(Scalar::float(F64, -1.0), usize::MAX).to_f64(), -1.0);
    let infinity = Scalar::float(C128, f64::INFINITY);
    assert_eq!(Reduction::Sum.repeat(infinity, 2), infinity);
}

#[test]
fn scalars_print_shortly() {
    let complex = Scalar::complex(C64, Complex64::new(0.1, -2.0));
    let scalars =
        [Scalar::float(F32, 0.1), Scalar::float(F64, 100.0), samples(F64)[5], complex, Scalar::one(Bool)];
    assert_eq!(scalars.iter().join(" "), "0.1 100 nan (0.1-2j) true");
}
