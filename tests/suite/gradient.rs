//! Gradients against finite differences, both on the oracle.

use std::cell::Cell;
use std::collections::BTreeMap;

use num_complex::Complex64;
use proptest::prelude::*;
use sparsegg::oracle::{Array, Expected, evaluate};
use sparsegg::{DType, GradientRequest, Program, Scalar};

use crate::random::{self, Dice, Options};

type Inputs = BTreeMap<String, Array>;

const ATTENTION: &str = "S[i,j] = Q[i,d] * K[j,d]
m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))
E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
z[i] = E[i,j]
H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]";

fn request(by: &[&str], sparse: &[&str]) -> GradientRequest {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    GradientRequest { by: owned(by), sparse: owned(sparse), ..Default::default() }
}

/// A number with parts between 0.1 and 1.1, and no simple relation to any other.
fn generic(dice: &mut Dice, dtype: DType) -> Scalar {
    let mut part = || 0.1 + dice.below(1 << 30) as f64 / f64::from(1 << 30);
    Scalar::complex(dtype, Complex64::new(part(), part()))
}

fn generic_array(dice: &mut Dice, dtype: DType, shape: &[usize]) -> Array {
    let cells = (0..shape.iter().product()).map(|_| Some(generic(dice, dtype))).collect();
    Array { cells, ..Array::dense(dtype, shape, &[]) }
}

fn plus(array: &Array, step: f64, direction: &Array) -> Array {
    let moved = |(cell, by): (&Option<Scalar>, Scalar)| {
        cell.map(|value| Scalar::complex(value.dtype(), value.to_complex() + step * by.to_complex()))
    };
    Array { cells: array.cells.iter().zip(direction.values()).map(moved).collect(), ..array.clone() }
}

fn real_dot(a: &[Scalar], b: &[Scalar]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a.to_complex() * b.to_complex()).re).sum()
}

/// Compares the slope along one random direction per input. Says whether every input had a slope.
fn matches_differences(program: &Program, inputs: &Inputs, dice: &mut Dice) -> Result<bool, TestCaseError> {
    let by: Vec<&str> = program.inputs().collect();
    let sparse: Vec<&str> = program.inputs().filter(|&name| inputs[name].cells.contains(&None)).collect();
    let request = GradientRequest { always_seed: true, gradients_only: true, ..request(&by, &sparse) };
    let gradient = program.gradient(&request)?;

    let mut all = inputs.clone();
    let outputs = evaluate(program, inputs)?;
    let mut weights = Vec::new();
    for (output, seed) in &gradient.seeds {
        let position = program.outputs().position(|name| name == output).unwrap();
        all.insert(seed.clone(), generic_array(dice, outputs[position].dtype, &outputs[position].shape));
        weights.push((position, all[seed].values()));
    }
    let context = |error| TestCaseError::fail(format!("{error}\nin\n{}\n", gradient.program));
    let gradients = evaluate(&gradient.program, &all).map_err(|error| context(error.to_string()))?;

    let mut all_compared = true;
    for (name, found) in by.into_iter().zip(gradients) {
        let input = &inputs[name];
        prop_assert_eq!((&found.shape, found.dtype), (&input.shape, input.dtype()));
        let is_masked = input.cells.iter().zip(found.absent()).all(|(cell, absent)| cell.is_some() || absent);
        prop_assert!(is_masked, "{} leaves the pattern", found.name);

        let direction = generic_array(dice, input.dtype(), &input.shape);
        let loss = |step: f64| {
            let mut moved = inputs.clone();
            moved.insert(name.to_owned(), plus(input, step, &direction));
            let outputs = evaluate(program, &moved).unwrap();
            weights.iter().map(|(position, seed)| real_dot(seed, &outputs[*position].values())).sum::<f64>()
        };
        const STEP: f64 = 1e-7;
        let (before, here, after) = (loss(-STEP), loss(0.0), loss(STEP));
        let (slope, bend) = ((after - before) / (2.0 * STEP), (after - 2.0 * here + before) / STEP);
        let tolerance = 1e-5 * (1.0 + slope.abs()) + 1e-7 * here.abs();
        // There is nothing to compare at a kink, a jump or a pole.
        if !(slope.is_finite() && here.is_finite() && bend.abs() < tolerance) {
            all_compared = false;
            continue;
        }
        let derivative = real_dot(&found.values(), &direction.values());
        if derivative.is_nan() || found.unspecified() > 0 && (derivative - slope).abs() > tolerance {
            // A step with an infinite slope can leave the result smooth, as in `sqrt(0 * x)`.
            all_compared = false;
        } else if (derivative - slope).abs() > tolerance {
            return Err(context(format!("the slope along {name} is {slope}, not {derivative}")));
        }
    }
    Ok(all_compared)
}

fn check_random(dtypes: &'static [DType], count: u32) {
    let (compared, cases) = (Cell::new(0), Cell::new(0));
    let options = Options {
        extents: &[0, 1, 2, 2, 2, 3, 3, 3, 4],
        dtypes,
        fills: false,
        points: 60,
        ..Options::default()
    };
    random::check(options, count, |case| {
        let dice = &mut case.dice_for("gradient");
        let mut inputs = case.inputs.clone();
        for array in inputs.values_mut() {
            *array = plus(array, 0.1, &generic_array(dice, array.dtype(), &array.shape));
            // A bare number could end up in half precision, where a small step is lost.
            array.weak = false;
        }
        compared.set(compared.get() + u32::from(matches_differences(&case.program(), &inputs, dice)?));
        cases.set(cases.get() + 1);
        Ok(())
    });
    assert!(compared.get() * 4 > cases.get() * 3, "only {compared:?} of {cases:?} cases were smooth");
}

#[test]
fn random_real_programs() {
    check_random(&[DType::F64], 250);
}

#[test]
fn random_complex_programs() {
    check_random(&[DType::F64, DType::C128], 150);
}

/// Gives vectors 4 entries and matrices 4×4. `A` is sparse, with an empty row.
fn check_text(text: &str, dtype: DType) {
    let program = Program::parse(text).unwrap();
    let dice = &mut Dice::new(7);
    let input = |name: &str| {
        let rank = match name {
            "a" | "k" | "dx" => 0,
            _ => 1 + usize::from(name.starts_with(char::is_uppercase)),
        };
        let mut array = generic_array(dice, dtype, &vec![4; rank]);
        if name == "A" {
            [1, 4, 5, 6, 7, 8, 14].into_iter().for_each(|position| array.cells[position] = None);
        }
        (name.to_owned(), array)
    };
    let inputs = program.inputs().map(input).collect();
    let was_compared = matches_differences(&program, &inputs, dice).unwrap_or_else(|error| panic!("{error}"));
    assert!(was_compared, "{text} has no finite gradient");
}

#[test]
fn every_function() {
    let smooth = "abs sign sqrt exp expm1 log log1p sin cos tanh sigmoid conj real imag f64 c128";
    for function in smooth.split(' ') {
        check_text(&format!("y[i] = {function}(x[i]) * w[i]"), DType::F64);
        check_text(&format!("y[i] = {function}(x[i]) * w[i]"), DType::C128);
    }
    for value in [
        "relu(x[i] - 0.6)",
        "floor(3*x[i]) * x[i]",
        "max(x[i], w[i])",
        "min(x[i], a)",
        "x[i]^w[i]",
        "x[i]^-2",
    ] {
        check_text(&format!("y[i] = {value}"), DType::F64);
    }
}

#[test]
fn reductions_and_index_patterns() {
    for text in [
        ATTENTION,
        "G[i,r] = (sum[s](U[i,s] * V[j,s]) - A[i,j]) * V[j,r]",
        "H[i,g] = relu(sum[j,f](A[i,j] * X[j,f] * W[f,g]) - 2 * b[g])",
        "y[i] = sum[j](B[i,j] + x[i]) / size(i)",
        "y[i] = max[j](A[i,j]) * min[j](A[i,j] - B[j,i]) + prod[j](1 - A[i,j]) + prod[j](A[j,i])",
        "s = B[i,i] * B[0,i]; y[i] = s * x[3-i]; output y, s",
        "y[i] = sum[n:2](x[i+n] * w[2*n])",
        "s = sum[i](pad(x[2*i]) + w[i] + a)^2",
        "s = sum[i](x[2*i]) + sum[i:3](a)",
        "Y[i:3,j:6] = pad(A[i-1,j]) * pad(B[i,j-i])",
        "y[i*size(j)+j] = A[i,j]; Z[i,j:8] = y[8*i+j]^2",
        "D[i,i:7] = x[i]; y[i+j] = D[i,j] * w[i]",
        "C[i,j] = concat[i](A[i,j], x[j], exp(B[j,i]))",
        "y[i] = sum[j](select(i > j and stored(A[i,j]), B[i,j] / A[i,j]))",
        "s = k * sum[k](x[k] * dx); y[k] = s * x[k]; z[p] = y[p] * k",
    ] {
        check_text(text, DType::F64);
    }
}

#[test]
fn a_tensor_read_more_often_than_a_statement_has_indices() {
    let statements: Vec<String> = (0..150).map(|number| format!("s{number} = x[i] * B[i,j]")).collect();
    let total: Vec<String> = (0..150).map(|number| format!("s{number}")).collect();
    let text = format!("{}\ntotal = {}", statements.join("\n"), total.join(" + "));
    let inputs =
        [("x", Array::dense(DType::F64, &[1], &[3.0])), ("B", Array::dense(DType::F64, &[1, 1], &[2.0]))];
    assert_eq!(floats(&last_gradient(&text, &request(&["x"], &[]), inputs)), [300.0]);
}

#[test]
fn a_gradient_that_copies_more_indices_than_a_statement_has() {
    let inner = ["sum[j](w[j] * x[j]) / 9"; 30].join(" + ");
    check_text(&format!("s = a * tanh(sin(sin(sin(sin(({inner}) / 9)))))"), DType::F64);
}

fn last_gradient<const N: usize>(
    text: &str,
    request: &GradientRequest,
    inputs: [(&str, Array); N],
) -> Expected {
    let gradient = Program::parse(text).unwrap().gradient(request).unwrap();
    let inputs = inputs.into_iter().map(|(name, array)| (name.to_owned(), array)).collect();
    evaluate(&gradient.program, &inputs).unwrap_or_else(|error| panic!("{error}")).pop().unwrap()
}

fn floats(result: &Expected) -> Vec<f64> {
    assert_eq!(result.unspecified(), 0);
    result.values().into_iter().map(Scalar::to_f64).collect()
}

fn by_x(text: &str, x: &[f64]) -> Vec<f64> {
    floats(&last_gradient(text, &request(&["x"], &[]), [("x", Array::dense(DType::F64, &[x.len()], x))]))
}

#[test]
fn ties_share_equally() {
    assert_eq!(by_x("s = max[i](x[i])", &[3.0, 1.0, 3.0]), [0.5, 0.0, 0.5]);
    assert_eq!(by_x("s = sum[i](min(x[i], 1))", &[0.0, 1.0, 2.0]), [1.0, 0.5, 0.0]);
    let x = Array::sparse(DType::F64, &[4], &[0.0, 2.0, 0.0, 1.0]);
    let among_absent = last_gradient("s = min[i](x[i] * (x[i] - 1))", &request(&["x"], &["x"]), [("x", x)]);
    assert_eq!(floats(&among_absent), [0.0, 0.0, 0.0, 1.0 / 3.0]);
}

#[test]
fn a_product_with_zeros() {
    assert_eq!(by_x("s = prod[i](x[i])", &[2.0, 4.0, 3.0]), [12.0, 6.0, 8.0]);
    assert_eq!(by_x("s = prod[i](x[i])", &[2.0, 0.0, 3.0]), [0.0, 6.0, 0.0]);
    assert_eq!(by_x("s = prod[i](x[i])", &[2.0, 0.0, 0.0]), [0.0; 3]);
}

#[test]
fn the_branch_not_taken_leaks_no_nan() {
    let x = [-1.0, 0.0, 4.0];
    assert_eq!(by_x("s = sum[i](where(x[i] > 0, sqrt(x[i]), 0))", &x), [0.0, 0.0, 0.25]);
    assert_eq!(by_x("r[i] = sqrt(x[i]); s = sum[i](where(x[i] <= 0, x[i], r[i]))", &x), [1.0, 1.0, 0.25]);
    assert_eq!(by_x("s = sum[i](x[i]^0 + 0^(x[i] + 2))", &x), [0.0; 3]);
}

#[test]
fn a_pattern_input_gives_stored_zeros_their_gradient() {
    let array = |values: &[f64]| Array::sparse(DType::F32, &[3], values);
    let request = GradientRequest { pattern_inputs: true, ..request(&["x"], &["x"]) };
    let inputs = [("x", array(&[1.0, 0.0, 0.0])), ("x_pattern", array(&[1.0, 1.0, 0.0]))];
    let found = last_gradient("s = sum[i](x[i] * (i + 2))", &request, inputs);
    assert_eq!((found.dtype, floats(&found)), (DType::F32, vec![2.0, 3.0, 0.0]));
}

#[test]
fn the_gradient_for_a_bare_integer_is_not_truncated() {
    let number = Array { weak: true, ..Array::dense(DType::I64, &[], &[3.0]) };
    let inputs = [("a", number), ("x", Array::dense(DType::F32, &[1], &[0.25]))];
    let found = last_gradient("s = a^2 * x[i]", &request(&["a"], &[]), inputs);
    assert_eq!((found.dtype, floats(&found)), (DType::F64, vec![1.5]));
}

#[test]
fn attention_stays_masked() {
    let gradient = Program::parse(ATTENTION).unwrap().gradient(&request(&["Q", "K", "V"], &["A"])).unwrap();
    let text = gradient.program.to_string();
    insta::assert_snapshot!(text.lines().skip(5).collect::<Vec<_>>().join("\n"), @r"
    dH[i,f] like H = H_seed[i,f]
    dz[i] like z = sum[f,j](where(A[i,j] != 0, -dH[i,f] * V[j,f] * E[i,j] / z[i] / z[i], 0))
    dE[i,j] like E = where(A[i,j] != 0, sum[f](dH[i,f] * V[j,f] / z[i]) + dz[i], 0)
    dm[i] like m = sum[j](where(A[i,j] != 0, -dE[i,j] * exp(S[i,j] - m[i]), 0))
    m_terms[i,j] = where(A[i,j] != 0, S[i,j], -inf)
    m_max[i] = max[j](m_terms[i,j])
    m_share[i] like m_max = 1 / sum[j](where(A[i,j] != 0, m_terms[i,j] == m_max[i], 0))
    dS[i,j] like S = where(A[i,j] != 0, dE[i,j] * exp(S[i,j] - m[i]), 0) + where(A[i,j] != 0, where(m_terms[i,j] == m_max[i], dm[i] * m_share[i], 0), 0)
    dQ[i,d] like Q = sum[j](dS[i,j] * K[j,d])
    dK[j,d] like K = sum[i](dS[i,j] * Q[i,d])
    dV[j,f] like V = sum[i](dH[i,f] * where(A[i,j] != 0, E[i,j] / z[i], 0))
    output H, dQ, dK, dV
    ");
}

#[test]
fn a_gradient_can_be_differentiated() {
    let first = GradientRequest { gradients_only: true, ..request(&["x"], &[]) };
    let gradient =
        Program::parse("s = max[i](x[i]^3) * x[j] * B[j,n] * x[n]").unwrap().gradient(&first).unwrap();
    check_text(&gradient.program.to_string(), DType::F64);
}
