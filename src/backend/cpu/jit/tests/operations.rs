//! Each operation on each type, against [`Op::apply`].

use itertools::{Itertools, iproduct};
use num_complex::Complex64;

use super::*;
use crate::element::Op;
use crate::ir::verify::accepts;

/// Special values of the type, and then random ones.
fn samples(dtype: DType, random: &mut TestRng) -> Vec<Scalar> {
    let mut number = || (below(random, 1 << 30) as f64 / f64::from(1 << 29) - 1.0) * 8.0;
    let specials = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -2.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let extremes = [1e-40, -1e-310, 6e-8, 200.0, 65519.0, 65520.0, -40000.5, 3e9, 1e19, -1e300];
    let mut samples: Vec<Scalar> = specials.iter().map(|&value| Scalar::float(dtype, value)).collect();
    if dtype.is_complex() {
        samples.push(Scalar::complex(dtype, Complex64::I));
    } else {
        samples.extend(extremes.map(|value| Scalar::float(dtype, value)));
        samples.push(Scalar::integer(dtype, (1 << 60) + (1 << 36) + 1));
    }
    samples.extend((0..6).map(|_| Scalar::complex(dtype, Complex64::new(number(), number()))));
    samples.into_iter().unique().collect()
}

/// Computes `expr` of the loaded operands for each case, in scalar and in vector code.
fn check(
    expr: impl Fn(Vec<Expr>) -> Expr,
    cases: &[Vec<Scalar>],
    expected: impl Fn(&[Scalar]) -> Scalar,
    ulps: f64,
) {
    for independent in [false, true] {
        let mut function = blank();
        let [i] = variables(&mut function, DType::I64);
        let loads =
            cases[0].iter().map(|operand| values::<1>(&mut function, operand.dtype())[0].at(i)).collect();
        let value = expr(loads);
        let dtype = function.type_of(&value);
        let [result] = values(&mut function, dtype);
        function.body = vec![each(i, Var::START, Var::END, independent, vec![store(result, i, value)])];
        let mut arrays: Vec<_> =
            (0..cases[0].len()).map(|k| Memory::of(cases.iter().map(|case| case[k]))).collect();
        arrays.push(Memory(vec![7; cases.len() * dtype.size()]));
        run(&build(&function, false), &mut arrays, 0..cases.len()).unwrap();
        for (case, actual) in cases.iter().zip(arrays.pop().unwrap().read(dtype)) {
            let expected = expected(case);
            assert!(
                is_close(actual, expected, ulps),
                "{case:?} gave {actual:?}, not {expected:?}\n{function}"
            );
        }
    }
}

#[test]
fn every_operation_matches_its_definition() {
    let mut random = seeded();
    for (op, dtype) in
        iproduct!(Op::all().collect_vec(), DType::ALL).filter(|&(op, dtype)| accepts(op, dtype))
    {
        let mut operands = vec![samples(dtype, &mut random); op.arity()];
        if op == Op::Where {
            operands[0] = samples(DType::Bool, &mut random);
        }
        let cases = operands.into_iter().multi_cartesian_product().collect_vec();
        let rounds_twice =
            (op.is_transcendental() && dtype.is_float()) || (op, dtype) == (Op::Mul, DType::C64);
        check(
            |loads| Expr::Apply(op, loads),
            &cases,
            |case| op.apply(case),
            if rounds_twice { 3.0 } else { 0.0 },
        );
    }
}

#[test]
fn constant_operands_take_short_cuts_to_the_same_results() {
    let mut random = seeded();
    for dtype in [DType::I8, DType::I32, DType::I64, DType::F32, DType::F64] {
        let cases = samples(dtype, &mut random).into_iter().map(|value| vec![value]).collect_vec();
        let powers =
            [-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 8.0].map(|exponent| (Op::Pow, exponent, 4.0));
        let bounds = iproduct!([Op::Min, Op::Max], [1.0, f64::NAN], [0.0]);
        for (op, constant, ulps) in bounds.chain(powers) {
            let constant = Scalar::float(dtype, constant);
            check(|x| x[0].clone().binary(op, constant), &cases, |case| op.apply(&[case[0], constant]), ulps);
        }
    }
}

#[test]
fn a_guarded_product_hides_nan_when_it_is_fused() {
    for dtype in [DType::F32, DType::F64] {
        let numbers = [0.0, 2.0, -3.0, f64::INFINITY, f64::NAN].map(|value| Scalar::float(dtype, value));
        let cases = [numbers; 3].into_iter().multi_cartesian_product().collect_vec();
        for (op, swapped) in iproduct!([Op::Add, Op::Sub], [false, true]) {
            let expr = |x: Vec<Expr>| {
                let (zero, product) = (number(dtype, 0.0), x[1].clone().binary(Op::Mul, x[0].clone()));
                let product = x[0].clone().binary(Op::Eq, zero.clone()).select(zero, product);
                if swapped { product.binary(op, x[2].clone()) } else { x[2].clone().binary(op, product) }
            };
            let expected = |x: &[Scalar]| {
                let product = if x[0].is_zero() { x[0] } else { Op::Mul.apply(&x[..2]) };
                op.apply(&if swapped { [product, x[2]] } else { [x[2], product] })
            };
            check(expr, &cases, expected, 0.0);
        }
    }
}

#[test]
fn conditions_of_one_type_choose_values_of_another() {
    let mut random = seeded();
    let types = [DType::I32, DType::I64, DType::F32, DType::F64];
    for (tested, chosen) in iproduct!(types, types) {
        let operands = [samples(tested, &mut random), samples(chosen, &mut random)];
        let cases = operands.into_iter().multi_cartesian_product().collect_vec();
        let (low, high) = (Scalar::float(tested, -1.0), Scalar::float(tested, 2.0));
        let expr = |x: Vec<Expr>| {
            let inside = x[0].clone().binary(Op::Ge, low).binary(Op::And, x[0].clone().binary(Op::Lt, high));
            let counted =
                Expr::apply(Op::Cast(chosen), [Expr::apply(Op::Not, [x[0].clone().binary(Op::Gt, low)])]);
            inside.select(x[1].clone(), counted)
        };
        let expected = |x: &[Scalar]| match x[0].to_f64() {
            value if (-1.0..2.0).contains(&value) => x[1],
            value => Scalar::integer(chosen, i64::from(value < 0.0 || value.is_nan())),
        };
        check(expr, &cases, expected, 0.0);
    }
}

#[test]
fn division_of_indices_rounds_down() {
    let cases = (-20..20).chain([i64::MIN, i64::MAX]).map(|index| vec![Scalar::from(index)]).collect_vec();
    for divisor in [2, 3, 8, 10, 1 << 40, i64::MAX] {
        check(|x| x[0].clone() / divisor, &cases, |x| x[0].to_i64().div_euclid(divisor).into(), 0.0);
        check(|x| x[0].clone() % divisor, &cases, |x| x[0].to_i64().rem_euclid(divisor).into(), 0.0);
    }
}

#[test]
fn halves_convert_exactly_at_every_boundary() {
    let mut function = blank();
    let ([i], [wide, back]) = (variables(&mut function, DType::I64), values(&mut function, DType::F32));
    let ([single], [brain]) = (values(&mut function, DType::F16), values(&mut function, DType::BF16));
    let widened = Expr::apply(Op::Cast(DType::F32), [single.at(i)]);
    let body = vec![store(single, i, wide.at(i)), store(brain, i, wide.at(i)), store(back, i, widened)];
    function.body = vec![each(i, Var::START, Var::END, true, body)];
    let halves = (0..=u16::MAX)
        .flat_map(|bits| [half::f16::from_bits(bits).to_f32().to_bits(), u32::from(bits) << 16]);
    let steps = [0, 0xfff, 0x1000, 0x1001, 0x8000, 0x8001];
    let floats =
        iproduct!(halves, steps).map(|(bits, step)| f32::from_bits(bits.wrapping_add(step))).collect_vec();
    let mut arrays = [4, 4, 2, 2].map(|size| Memory(vec![0; size * floats.len()]));
    arrays[0].0.copy_from_slice(bytemuck::cast_slice(&floats));
    run(&build(&function, false), &mut arrays, 0..floats.len()).unwrap();
    let back: Vec<f32> = bytemuck::pod_collect_to_vec(&arrays[1].0);
    let brain: Vec<half::bf16> = bytemuck::pod_collect_to_vec(&arrays[3].0);
    for ((value, back), brain) in floats.into_iter().zip(back).zip(brain) {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        assert!(same(back, half::f16::from_f32(value).to_f32()), "{value:e} as f16");
        assert!(same(brain.to_f32(), half::bf16::from_f32(value).to_f32()), "{value:e} as bf16");
    }
}

#[test]
fn any_nonzero_byte_is_true_and_indices_are_unsigned() {
    for width in [Width::U8, Width::U16, Width::U32] {
        let mut function = blank();
        let ([flag], index) = (values(&mut function, DType::Bool), array(&mut function, Cell::Index(width)));
        let [sum] = values(&mut function, DType::I64);
        let value = Expr::apply(Op::Cast(DType::I64), [flag.at(0)]) + index.at(0);
        function.body = vec![store(sum, 0, value), store(index, 1, 3)];
        let mut arrays = [Memory(vec![0x40]), Memory(vec![0xff; 2 * width.size()]), Memory(vec![0; 8])];
        run(&build(&function, true), &mut arrays, 0..0).unwrap();
        assert_eq!(arrays[2].read(DType::I64), [Scalar::from(1i64 << (8 * width.size()))]);
        assert_eq!(arrays[1].0[width.size()..], 3u32.to_le_bytes()[..width.size()]);
    }
}
