//! Calls that would corrupt memory if tensors and plans trusted their arguments.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sparsegg::{Format, IndexBuffer, Options, Plan, Program, Tensor, TensorMut, Width, generate};

use crate::support::assert_close;

/// The low bits of each integer.
fn in_width(integers: Vec<u64>, width: Width) -> IndexBuffer<'static> {
    match width {
        Width::U8 => Vec::from_iter(integers.into_iter().map(|integer| integer as u8)).into(),
        Width::U16 => Vec::from_iter(integers.into_iter().map(|integer| integer as u16)).into(),
        Width::U32 => Vec::from_iter(integers.into_iter().map(|integer| integer as u32)).into(),
        Width::U64 => integers.into(),
    }
}

fn damage(rng: &mut TestRng, array: &IndexBuffer) -> IndexBuffer<'static> {
    let mut integers: Vec<u64> = array.iter().map(|integer| integer as u64).collect();
    let [at, other] = [(); 2].map(|()| rng.random_range(0..integers.len().max(1)));
    match rng.random_range(0..8) {
        _ if integers.is_empty() => integers.push(1),
        0 => integers.truncate(at),
        1 => integers.insert(at, integers[other]),
        2 => integers.swap(at, other),
        3 => integers[at] = integers[other],
        4 => integers[at] ^= 1 << rng.random_range(0..8 * array.width().size()),
        _ => integers[at] = integers[at].wrapping_add_signed(rng.random_range(-2..3)),
    }
    in_width(integers, array.width())
}

/// Generated code checks its accesses here, and library kernels must agree with the dense tensor.
#[test]
fn damaged_index_arrays_are_refused_or_make_some_valid_tensor() {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[9; 32]);
    let (x, mut refused, mut accepted) = (generate::dense(&[7], 0).unwrap(), 0, 0);
    // A unit test beside the levels walks every format of rank 3, without compiling.
    for (text, shape, step) in [
        ("s = A[j] * x[j]", &[7][..], 1),
        ("y[i] = A[i,j] * x[j]", &[10, 7], 1),
        ("y[i] = A[i,k,j] * x[j]", &[3, 5, 7], 29),
    ] {
        let (program, options) = (Program::parse(text).unwrap(), Options::new().checked(true).threads(1));
        let whole =
            generate::uniform(shape, shape.iter().product::<usize>() / 3, &Format::coo(shape.len()), 1);
        let whole = whole.unwrap();
        for format in Format::samples(shape.len()).iter().filter(|format| !format.is_dense()).step_by(step) {
            // A format such as `2:4` takes only some patterns, but any takes an empty one.
            let empty = || generate::uniform(shape, 0, format, 0).unwrap();
            let valid = whole.convert(format).unwrap_or_else(|_| empty());
            let plan = Plan::new(&program, &[("A", &valid), ("x", &x)], &options).unwrap();
            for _ in 0..40 {
                let (ty, mut arrays, values) = valid.clone().into_parts();
                for _ in 0..rng.random_range(1..3) {
                    let victim = rng.random_range(0..arrays.len());
                    arrays[victim] = damage(rng, &arrays[victim]);
                }
                let Ok(damaged) = Tensor::from_parts(shape, ty.format(), arrays, values, 0) else {
                    refused += 1;
                    continue;
                };
                let dense = damaged.to_dense().unwrap();
                let rows = dense.as_slice::<f64>().unwrap().chunks(7);
                let sums =
                    rows.map(|row| row.iter().zip(x.as_slice::<f64>().unwrap()).map(|(a, x)| a * x).sum());
                let sums: Vec<f64> = sums.collect();
                let expected: Vec<f64> = sums
                    .chunks(if shape.len() == 3 { shape[1] } else { 1 })
                    .map(|sums| sums.iter().sum())
                    .collect();
                let outputs = plan.run(&[("A", &damaged), ("x", &x)]).unwrap();
                let result = outputs.iter().next().unwrap().1.to_dense().unwrap();
                assert_close(
                    &result,
                    &Tensor::dense(result.shape(), expected).unwrap(),
                    &format!("{damaged:?}"),
                );
                accepted += 1;
            }
        }
    }
    println!("{refused} refused and {accepted} accepted");
    assert!(refused > 1000 && accepted > 500);
}

#[test]
fn sizes_that_overflow_are_refused() {
    let (none, one): ([f64; 0], _) = ([], ndarray::array![1.0]);
    assert!(Tensor::dense(&[1 << 32, 1 << 32], &none).is_err());
    assert!(TensorMut::dense::<f64>(&[1 << 32, 1 << 32], &mut []).is_err());
    assert!(Tensor::from_ndarray(one.broadcast((1 << 31, 1 << 31)).unwrap()).is_err());
    for (format, shape) in
        [("csr", [1 << 32, 1 << 32, 1]), ("2:4", [1 << 31, 1 << 31, 8]), ("dia", [1 << 62, 4, 1])]
    {
        let format = Format::parse(format, 3).unwrap();
        let arrays = generate::uniform(&[0, 0, 0], 0, &format, 0).unwrap().into_parts().1;
        assert!(Tensor::from_parts(&shape, &format, arrays, &none, 0).is_err(), "{format}");
    }
}

#[test]
fn a_result_whose_size_overflows_is_refused_whatever_memory_is_allowed() {
    let program = Program::parse("B[i,j] = x[i] * x[j]").unwrap();
    for extent in [1 << 31, 1 << 32, 1 << 62] {
        let x = generate::uniform(&[extent], 2, &Format::csf(1), 0).unwrap();
        for options in [Options::new(), Options::new().memory(u64::MAX)] {
            let plan = Plan::new(&program, &[("x", &x)], &options.format("B", Format::dense(2)));
            assert!(plan.and_then(|plan| plan.run(&[("x", &x)])).is_err(), "{extent}");
        }
    }
}

#[test]
fn an_array_for_an_output_must_fit_this_calls_shapes() {
    let [short, long] = [2, 1000].map(|extent| generate::dense(&[extent], 0).unwrap());
    let plan =
        Plan::new(&Program::parse("y[i] = 2 * x[i]").unwrap(), &[("x", &short)], &Options::new()).unwrap();
    let (mut y, mut z) = ([0.0; 2], [0.0; 2]);
    let arrays =
        &mut [("y", TensorMut::dense(&[2], &mut y).unwrap()), ("y", TensorMut::dense(&[2], &mut z).unwrap())];
    let refusal = plan.run_into(&[("x", &long)], &mut arrays[..1]).unwrap_err();
    insta::assert_snapshot!(refusal, @"the output `y` is f64[1000], but the array given for it is f64[2]");
    insta::assert_snapshot!(plan.run_into(&[("x", &short)], arrays).unwrap_err(), @"`y` is given twice");
}

#[test]
fn a_result_borrows_nothing_from_its_inputs() {
    let (mut columns, mut values) = (vec![0, 1], vec![2.0, 3.0]);
    let a = Tensor::csr([1, 2], &[0, 2], &columns, &values).unwrap();
    let outputs = sparsegg::evaluate("B[i,j] = A[i,j]; C[j,i] = 2 * A[i,j]", &[("A", &a)]).unwrap();
    columns.fill(i32::MAX);
    values.fill(0.0);
    assert_eq!(["B", "C"].map(|name| outputs[name].to_vec::<f64>().unwrap()), [[2.0, 3.0], [4.0, 6.0]]);
}
