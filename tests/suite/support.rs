//! Tensors as plain values.

use sparsegg::oracle::Array;
use sparsegg::{Scalar, Tensor};

/// Every element, row-major.
pub fn elements(tensor: &Tensor) -> Vec<Scalar> {
    let dense = tensor.to_dense().unwrap();
    (0..dense.values().len()).map(|at| dense.values().get(at)).collect()
}

pub fn array_of(tensor: &Tensor) -> Array {
    let is_absent = |value: &Scalar| !tensor.format().is_dense() && *value == tensor.fill();
    let cells =
        elements(tensor).into_iter().map(|value| Some(value).filter(|value| !is_absent(value))).collect();
    Array { shape: tensor.shape().into(), fill: tensor.fill(), cells, weak: tensor.is_weak() }
}

/// Equal but for the rounding of `f64` sums in another order.
pub fn assert_close(result: &Tensor, expected: &Tensor, context: &str) {
    assert_eq!(result.ty().to_string(), expected.ty().to_string(), "{context}");
    let [result, expected] =
        [result, expected].map(|tensor| tensor.cast(sparsegg::DType::F64).unwrap().to_vec::<f64>().unwrap());
    let scale =
        expected.iter().filter(|value| value.is_finite()).fold(0.0, |most: f64, value| most.max(value.abs()));
    for (at, (result, expected)) in result.iter().zip(&expected).enumerate() {
        let is_close = result == expected
            || (result - expected).abs() <= 1e-9 * scale
            || result.is_nan() && expected.is_nan();
        assert!(is_close, "{context}: element {at} is {result}, not {expected}");
    }
}
