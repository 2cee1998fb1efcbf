//! Ill-conditioned inputs for the random programs: large means, extreme scales and nearly equal operands.

use std::collections::BTreeMap;

use sparsegg::{DType, Format, Tensor};

use super::reference::{Array, Element, Evaluator};
use crate::random::Dice;

/// Each input, with its subscripts. `A` and `B` are sparse.
const INPUTS: [(&str, &str); 12] = [
    ("A", "ij"),
    ("B", "ij"),
    ("C", "kj"),
    ("D", "ij"),
    ("U", "ir"),
    ("V", "jr"),
    ("c", ""),
    ("u", "i"),
    ("v", "j"),
    ("w", "i"),
    ("x", "j"),
    ("z", "i"),
];

type Values = BTreeMap<&'static str, Vec<f64>>;

fn draw_uniform(dice: &mut Dice) -> f64 {
    (dice.roll() >> 11) as f64 / (1u64 << 53) as f64
}

/// Makes some rows of `A` nearly equal to a model that the program `text` may subtract from it.
fn fit_model(dice: &mut Dice, text: &str, values: &mut Values, size: usize) {
    // Zeros in the model keep `A` sparse.
    if dice.one_in(2) {
        for name in ["u", "v", "U", "V", "C"] {
            values.get_mut(name).unwrap().iter_mut().for_each(|value| *value *= f64::from(dice.one_in(2)));
        }
    }
    let rank = values["U"].len() / size;
    let model = |i: usize, j: usize| match () {
        _ if text.contains("U[") => {
            (0..rank).map(|r| values["U"][i * rank + r] * values["V"][j * rank + r]).sum()
        }
        _ if text.contains("C[") => values["C"][j],
        _ if text.contains("u[i] * v[j]") => values["u"][i] * values["v"][j],
        _ if text.contains("c * v[j]") => values["c"][0] * values["v"][j],
        _ if text.contains("u[") => values["u"][i],
        _ => values["v"][j],
    };
    let (noise, fitted_rows) =
        (dice.pick(&[0.0, 0.0, 1e-14, 1e-10, 1e-6, 1e-3, 0.05]), dice.pick(&[1, 3, size, size]));
    let fitted: Vec<f64> = (0..fitted_rows * size)
        .map(|index| model(index / size, index % size) * (1.0 + noise * draw_uniform(dice)))
        .collect();
    values.get_mut("A").unwrap()[..fitted.len()].copy_from_slice(&fitted);
}

/// Gives some columns of `A`, and the vectors that centre them, a mean far above their spread.
fn add_offset(dice: &mut Dice, dtype: DType, values: &mut Values, size: usize) {
    let (offset, columns) =
        (dice.pick(&[30.0, 1e3, if dtype == DType::F32 { 1e5 } else { 1.7e9 }]), dice.pick(&[1, size]));
    for name in ["A", "C", "v", "u", "w"] {
        let is_shifted =
            |index: usize| if matches!(name, "u" | "w") { columns == size } else { index % size < columns };
        let shifted =
            values.get_mut(name).unwrap().iter_mut().enumerate().filter(|&(index, _)| is_shifted(index));
        shifted.for_each(|(_, value)| *value += offset);
    }
}

/// Scales inputs so that a product of two of them can leave the range of `dtype`.
fn rescale(dice: &mut Dice, dtype: DType, values: &mut Values) {
    let extreme = dice.pick(if dtype == DType::F32 { &[1e12, 1e21, 1e25] } else { &[1e100, 1e160, 1e200] });
    let (common, varies_within) = (dice.pick(&[extreme, 1.0 / extreme]), dice.one_in(6));
    for (&name, values) in values {
        let usual = if matches!(name, "A" | "z" | "v") { common } else { dice.pick(&[1.0, 1.0 / common]) };
        let scale = dice.pick(&[usual, usual, usual, 1.0, extreme, 1.0 / extreme]);
        for (index, value) in values.iter_mut().enumerate() {
            *value *= if varies_within && index % 2 == 1 { 1.0 / scale } else { scale };
        }
    }
}

/// An evaluator that holds random inputs for the program `text`.
pub fn draw_inputs(dice: &mut Dice, text: &str) -> Evaluator {
    let (dtype, size) = (dice.pick(&[DType::F64, DType::F32]), dice.pick(&[6, 9, 13]));
    let extents =
        BTreeMap::from([('i', size), ('j', size), ('l', size), ('k', 2), ('r', dice.pick(&[1, 2, 3]))]);
    let mut values = Values::new();
    for (name, indices) in INPUTS {
        let (has_both_signs, stored_share) =
            (dice.one_in(3), if matches!(name, "A" | "B") { 0.25 } else { 1.0 });
        let draw = |_| {
            let sign = if has_both_signs && dice.one_in(2) { -1.0 } else { 1.0 };
            if draw_uniform(dice) < stored_share { sign * (0.5 + draw_uniform(dice)) } else { 0.0 }
        };
        values.insert(name, (0..indices.chars().map(|index| extents[&index]).product()).map(draw).collect());
    }
    match dice.below(10) {
        _ if text.contains("exp(A") && dice.one_in(2) => {
            // A full row whose exponentials are all far below those of the absent zeros.
            values.get_mut("A").unwrap()[..size]
                .iter_mut()
                .for_each(|value| *value = -50.0 + draw_uniform(dice));
        }
        0..3 => fit_model(dice, text, &mut values, size),
        3..5 => add_offset(dice, dtype, &mut values, size),
        5..8 => rescale(dice, dtype, &mut values),
        8 => {
            rescale(dice, dtype, &mut values);
            fit_model(dice, text, &mut values, size);
        }
        _ => {}
    }
    let to_array = |(name, indices): (&'static str, &str)| {
        let round = |&value: &f64| {
            Some(if dtype == DType::F32 { f64::from(value as f32) } else { value })
                .filter(|value| value.is_normal())
        };
        let elements = values[name].iter().map(|value| Element::input(round(value).unwrap_or(0.0))).collect();
        (name, Array { shape: indices.chars().map(|index| extents[&index]).collect(), elements })
    };
    Evaluator { dtype, tensors: INPUTS.into_iter().map(to_array).collect(), extents }
}

/// The input `name` as a tensor, in a random format if it is sparse.
pub fn to_tensor(dice: &mut Dice, evaluator: &Evaluator, name: &str) -> Tensor<'static> {
    let Array { shape, elements } = &evaluator.tensors[name];
    let values: Vec<f64> = elements.iter().map(|element| element.written).collect();
    let dense = Tensor::dense(shape, values).unwrap().cast(evaluator.dtype).unwrap();
    if !matches!(name, "A" | "B") {
        return dense;
    }
    dense
        .convert(&Format::parse(dice.pick(&["csr", "csr", "csr", "csc", "coo", "dcsr", "sell"]), 2).unwrap())
        .unwrap()
}
