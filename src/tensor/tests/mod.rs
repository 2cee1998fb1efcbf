//! A plain model of a tensor, and the tests that hold every format to it.

mod assembly;
mod capabilities;
mod conversion;
mod formats;
mod views;

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::element::{DType, Scalar};

fn seeded(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

fn pick<T: Clone>(rng: &mut TestRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())].clone()
}

fn buffer(dtype: DType, values: impl IntoIterator<Item = Scalar>) -> Buffer<'static> {
    with_element!(dtype, T => values.into_iter().map(T::from_scalar).collect_vec().into())
}

fn message<T: std::fmt::Debug>(result: crate::Result<T>) -> String {
    result.unwrap_err().to_string()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: crate::Result<T>, cause: &str) {
    let message = message(result);
    assert!(message.contains(cause), "`{message}` does not say `{cause}`");
}

fn format(text: &str, rank: usize) -> Format {
    Format::parse(text, rank).unwrap()
}

/// Entries by their coordinates. None equals the fill.
#[derive(Clone, Debug)]
struct Model {
    shape: Vec<usize>,
    fill: Scalar,
    entries: BTreeMap<Vec<usize>, Scalar>,
}

impl Model {
    fn random(rng: &mut TestRng, rank: usize) -> Model {
        let extents: &[usize] =
            if rank < 3 { &[0, 1, 2, 3, 5, 6, 7, 9, 12] } else { &[0, 1, 2, 3, 3, 4, 5, 5] };
        let shape = (0..rank).map(|_| pick(rng, extents)).collect_vec();
        let dtype = pick(rng, &DType::ALL);
        let fill = Scalar::float(dtype, pick(rng, &[0.0, 0.0, 7.0, f64::NEG_INFINITY, f64::NAN]));
        let (density, mut entries) = (pick(rng, &[0.0, 0.1, 0.3, 0.3, 0.6, 1.0]), BTreeMap::new());
        for place in shape.iter().map(|&extent| 0..extent).multi_cartesian_product() {
            let value =
                Scalar::complex(dtype, num_complex::Complex64::new(rng.random_range(-9..9).into(), 0.0));
            if rng.random_bool(density) && !value.same_as(fill) {
                entries.insert(place, value);
            }
        }
        Model { shape, fill, entries }
    }

    fn elements(&self) -> Vec<Scalar> {
        let places = self.shape.iter().map(|&extent| 0..extent).multi_cartesian_product();
        places.map(|place| self.entries.get(&place).copied().unwrap_or(self.fill)).collect()
    }

    fn dense(&self) -> Tensor<'static> {
        Tensor::dense(&self.shape, buffer(self.fill.dtype(), self.elements()))
            .unwrap()
            .with_fill(self.fill)
            .unwrap()
    }

    /// The tensor in a format, unless that restricts the pattern and this one does not fit.
    fn stored_as(&self, format: &Format) -> Option<Tensor<'static>> {
        fitting(self.dense().convert(format), format)
    }

    /// Checks a tensor's contents, and that its arrays are canonical.
    #[track_caller]
    fn check(&self, tensor: &Tensor) {
        assert_eq!((tensor.shape(), tensor.fill()), (&self.shape[..], self.fill));
        let listed = tensor.entries().unwrap().collect_vec();
        let in_level_order = |place: &[usize]| tensor.format().axes().map(|axis| place[axis]).collect_vec();
        let expected = self.entries.clone().into_iter().sorted_by_key(|entry| in_level_order(&entry.0));
        assert_eq!(listed, expected.collect_vec(), "{tensor:?}");

        let (ty, arrays, values) = tensor.clone().into_parts();
        let again = Tensor::from_parts(ty.shape(), ty.format(), arrays, values, ty.fill()).unwrap();
        assert_eq!((again.ty(), again.stored()), (&ty, tensor.stored()));
        assert_eq!(again.values().as_ptr(), tensor.values().as_ptr(), "not canonical: {tensor:?}");
        for ((.., role), array) in ty.format.arrays().zip_eq(tensor.index_arrays()) {
            assert_eq!(array.width(), ty.format.width_of(role));
        }
    }
}

fn fitting<'a>(result: crate::Result<Tensor<'a>>, format: &Format) -> Option<Tensor<'a>> {
    match result {
        Err(crate::Error::Tensor(TensorError::DoesNotFit { .. })) if format.is_padded() => None,
        result => Some(result.unwrap_or_else(|error| panic!("{format}: {error}"))),
    }
}

/// Calls `test` with random tensors in every sample format of ranks 1 to 3.
fn for_samples(seed: u8, mut test: impl FnMut(&mut TestRng, &Model, &Tensor)) {
    let rng = &mut seeded(seed);
    for (rank, rounds) in [(1, 8), (2, 8), (3, 2)] {
        for format in Format::samples(rank) {
            let mut done = 0;
            while done < rounds {
                let model = Model::random(rng, rank);
                if let Some(tensor) = model.stored_as(&format) {
                    test(rng, &model, &tensor);
                    done += 1;
                }
            }
        }
    }
}
