//! Builds small functions and runs them.

mod assembly;
mod checks;
mod loops;
mod operations;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{Code, Source, compile};
use crate::Result;
use crate::backend::cpu::sink::Sink;
use crate::element::{DType, Reduction, Scalar, Width};
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};
use crate::tensor::Buffer;

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

fn below(random: &mut TestRng, bound: usize) -> usize {
    (random.next_u64() % bound as u64) as usize
}

fn blank() -> Function {
    let variables = ["start", "end"].map(|name| (name.to_owned(), DType::I64)).into();
    Function { arrays: Vec::new(), variables, assembly: None, body: Vec::new() }
}

fn array(function: &mut Function, cell: Cell) -> Array {
    function.arrays.push(("a".to_owned(), cell));
    Array(function.arrays.len() as u32 - 1)
}

fn values<const N: usize>(function: &mut Function, dtype: DType) -> [Array; N] {
    std::array::from_fn(|_| array(function, Cell::Value(dtype)))
}

fn indices<const N: usize>(function: &mut Function) -> [Array; N] {
    std::array::from_fn(|_| array(function, Cell::Index(Width::U32)))
}

fn variables<const N: usize>(function: &mut Function, dtype: DType) -> [Var; N] {
    std::array::from_fn(|_| {
        function.variables.push(("v".to_owned(), dtype));
        Var(function.variables.len() as u32 - 1)
    })
}

fn number(dtype: DType, value: f64) -> Expr {
    Scalar::float(dtype, value).into()
}

fn store(array: Array, at: impl Into<Expr>, value: impl Into<Expr>) -> Stmt {
    Stmt::Store { array, at: at.into(), value: value.into(), fold: None }
}

fn fold(array: Array, at: impl Into<Expr>, fold: Reduction, value: Expr) -> Stmt {
    Stmt::Store { array, at: at.into(), value, fold: Some(fold) }
}

fn each(var: Var, start: impl Into<Expr>, end: impl Into<Expr>, independent: bool, body: Vec<Stmt>) -> Stmt {
    Stmt::For { var, start: start.into(), end: end.into(), independent, body }
}

/// A loop over the entries of one row of a compressed level.
fn each_in_row(var: Var, positions: Array, row: Var, independent: bool, body: Vec<Stmt>) -> Stmt {
    each(var, positions.at(row), positions.at(Expr::from(row) + 1), independent, body)
}

fn when(condition: Expr, then: Vec<Stmt>) -> Stmt {
    Stmt::If { condition, then, otherwise: Vec::new() }
}

fn build(function: &Function, checked: bool) -> Code {
    function.verify().unwrap_or_else(|error| panic!("{error}\n{function}"));
    compile(&[Source { function: function.clone(), polling: None }], checked)
        .unwrap_or_else(|error| panic!("{error}\n{function}"))
}

/// The bytes of an array argument.
#[derive(Clone, Debug, PartialEq)]
struct Memory(Vec<u8>);

impl Memory {
    fn of(values: impl IntoIterator<Item = Scalar>) -> Memory {
        Memory(
            values
                .into_iter()
                .flat_map(|value| Buffer::filled(value, 1).unwrap().as_bytes().to_vec())
                .collect(),
        )
    }

    fn numbers(dtype: DType, numbers: impl IntoIterator<Item = f64>) -> Memory {
        Memory::of(numbers.into_iter().map(|number| Scalar::float(dtype, number)))
    }

    fn indices(indices: impl IntoIterator<Item = usize>) -> Memory {
        Memory(indices.into_iter().flat_map(|index| (index as u32).to_ne_bytes()).collect())
    }

    fn read(&self, dtype: DType) -> Vec<Scalar> {
        // SAFETY: the bytes outlive the buffer.
        let buffer =
            unsafe { Buffer::foreign(self.0.as_ptr(), self.0.len() / dtype.size(), dtype, None) }.unwrap();
        (0..buffer.len()).map(|at| buffer.get(at)).collect()
    }
}

fn run_into(
    code: &Code,
    arrays: &mut [Memory],
    range: std::ops::Range<usize>,
    sink: &mut Sink,
) -> Result<()> {
    let bytes: Vec<_> = arrays.iter_mut().map(|array| array.0.as_mut_ptr_range()).collect();
    sink.set_bounds(bytes.iter().map(|bytes| bytes.start.cast_const()..bytes.end));
    let table: Vec<*mut u8> = bytes.iter().map(|bytes| bytes.start).collect();
    // SAFETY: the tests run unchecked code only on arrays that are long enough.
    unsafe { code.entry(0)(table.as_ptr(), range.start as i64, range.end as i64, sink) };
    sink.check()
}

fn run(code: &Code, arrays: &mut [Memory], range: std::ops::Range<usize>) -> Result<()> {
    run_into(code, arrays, range, &mut Sink::default())
}

/// Whether the values are the same, or within `ulps` rounding errors of each other.
fn is_close(actual: Scalar, expected: Scalar, ulps: f64) -> bool {
    let (a, b) = (actual.to_complex(), expected.to_complex());
    let is_double = expected.dtype().real() == DType::F64;
    let (epsilon, smallest) = if is_double {
        (f64::EPSILON, f64::MIN_POSITIVE)
    } else {
        (f32::EPSILON.into(), f32::MIN_POSITIVE.into())
    };
    actual.same_as(expected)
        || (expected.dtype().is_inexact()
            && b.is_finite()
            && (a - b).norm() <= ulps * epsilon * b.norm().max(smallest))
}
