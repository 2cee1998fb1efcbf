//! A plain dense evaluator that defines what a program means. It shares no code with lowering.
//!
//! It is slow, and stores every statement densely: give it small inputs.

mod arithmetic;
mod cell;
mod function;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::cell::Cell;
use super::checked::{Affine, Checked, Expr, IndexId, Source, Statement};
use super::{Program, Signature};
use crate::Result;
use crate::element::{DType, Op, Reduction, Scalar};

/// An input, written out in full.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// What an absent cell holds. Its type is the array's.
    pub fill: Scalar,
    /// Row-major, with `None` for an absent cell.
    pub cells: Vec<Option<Scalar>>,
    /// Whether this is a bare number, which takes the other operand's type.
    pub weak: bool,
}

impl Array {
    /// An array with fill 0 and no absent cells.
    pub fn dense(dtype: DType, shape: &[usize], values: &[f64]) -> Array {
        let cells = values.iter().map(|&value| Some(Scalar::float(dtype, value))).collect();
        Array { shape: shape.to_vec(), fill: Scalar::zero(dtype), cells, weak: false }
    }

    /// An array with fill 0 whose zeros are absent.
    pub fn sparse(dtype: DType, shape: &[usize], values: &[f64]) -> Array {
        let dense = Array::dense(dtype, shape, values);
        Array {
            cells: dense.cells.iter().map(|cell| cell.filter(|value| !value.is_zero())).collect(),
            ..dense
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.fill.dtype()
    }

    /// Every cell's value, row-major.
    pub fn values(&self) -> Vec<Scalar> {
        self.cells.iter().map(|cell| cell.unwrap_or(self.fill)).collect()
    }

    pub(crate) fn signature(&self) -> Signature {
        Signature { shape: self.shape.clone(), dtype: self.dtype(), weak: self.weak, fill: self.fill }
    }
}

/// One output, with all that a correct implementation may give for each cell.
#[derive(Clone, Debug)]
pub struct Expected {
    /// The name that the program gives it.
    pub name: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The element type.
    pub dtype: DType,
    cells: Vec<Cell>,
}

/// How a result differs from what was expected.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

impl Expected {
    /// One allowed value for each cell, row-major.
    pub fn values(&self) -> Vec<Scalar> {
        self.cells.iter().map(|cell| cell.value).collect()
    }

    /// How many cells may hold anything at all.
    pub fn unspecified(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_unspecified()).count()
    }

    /// Which cells are absent zeros, row-major.
    pub fn absent(&self) -> Vec<bool> {
        self.cells.iter().map(|cell| cell.absent).collect()
    }

    /// Checks a result, given densely and row-major.
    pub fn compare(&self, shape: &[usize], dtype: DType, values: &[Scalar]) -> Result<(), Mismatch> {
        self.compare_cells(shape, dtype, &values.iter().map(|&value| Cell::exact(value)).collect::<Vec<_>>())
    }

    /// Checks that some result would satisfy both, as it must for two spellings of one program.
    pub fn agrees_with(&self, other: &Expected) -> Result<(), Mismatch> {
        self.compare_cells(&other.shape, other.dtype, &other.cells)
    }

    fn compare_cells(&self, shape: &[usize], dtype: DType, cells: &[Cell]) -> Result<(), Mismatch> {
        let name = &self.name;
        if (shape, dtype, cells.len()) != (&self.shape, self.dtype, self.cells.len()) {
            let (found, expected) = (format!("{dtype}{shape:?}"), format!("{}{:?}", self.dtype, self.shape));
            return Err(Mismatch(format!(
                "{name} is {found} with {} cells, expected {expected}",
                cells.len()
            )));
        }
        let Some(position) = self.cells.iter().zip(cells).position(|(a, b)| !a.overlaps(b)) else {
            return Ok(());
        };
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        let at: Vec<usize> = (0..shape.len()).map(|axis| position / stride(axis) % shape[axis]).collect();
        Err(Mismatch(format!("{name}{at:?} is {}, expected {}", cells[position], self.cells[position])))
    }
}

/// The outputs of `program`, in order.
pub fn evaluate(program: &Program, inputs: &BTreeMap<String, Array>) -> Result<Vec<Expected>> {
    let checked = program.check(&|name| inputs.get(name).map(Array::signature))?;
    let arrays: Vec<&Array> = checked.inputs.iter().map(|input| &inputs[&input.name]).collect();
    Ok(evaluate_checked(&checked, &arrays))
}

/// The outputs of `program`, given an array for each of its inputs in order.
pub(crate) fn evaluate_checked(program: &Checked, arrays: &[&Array]) -> Vec<Expected> {
    let inputs: Vec<Expected> = (program.inputs.iter().zip(arrays))
        .map(|(input, array)| {
            assert_eq!(array.cells.len(), input.shape.iter().product::<usize>(), "cells of `{}`", input.name);
            let missing =
                if array.fill.is_zero() { Cell::absent(input.dtype) } else { Cell::exact(array.fill) };
            let cells = array.cells.iter().map(|cell| cell.map_or(missing, Cell::exact)).collect();
            Expected { name: input.name.clone(), shape: input.shape.clone(), dtype: input.dtype, cells }
        })
        .collect();
    let mut results = Vec::new();
    for statement in &program.statements {
        let at = vec![0; statement.indices.len()];
        let mut evaluator = Evaluator { inputs: &inputs, results: &results, statement, at };
        let axes: Vec<IndexId> = (0..statement.rank).collect();
        let mut cells = Vec::new();
        evaluator.tabulate(&axes, &statement.value, &mut cells);
        assert_eq!(evaluator.dtype(&statement.value), statement.dtype, "type of `{}`", statement.name);
        let shape = axes.iter().map(|&axis| statement.indices[axis].1).collect();
        results.push(Expected { name: statement.name.clone(), shape, dtype: statement.dtype, cells });
    }
    program.outputs.iter().map(|&position| results[position].clone()).collect()
}

struct Evaluator<'a> {
    inputs: &'a [Expected],
    results: &'a [Expected],
    statement: &'a Statement,
    /// The value of each index.
    at: Vec<i64>,
}

impl Evaluator<'_> {
    fn tensor(&self, source: Source) -> &Expected {
        match source {
            Source::Input(position) => &self.inputs[position],
            Source::Statement(position) => &self.results[position],
        }
    }

    /// The type of an expression. Panics if an operation has operands that it does not take.
    fn dtype(&self, expr: &Expr) -> DType {
        match expr {
            Expr::Const(value) => value.dtype(),
            Expr::Index(_) => DType::I64,
            Expr::Access(source, _) => self.tensor(*source).dtype,
            Expr::Apply(op, operands) => {
                let types: Vec<DType> = operands.iter().map(|operand| self.dtype(operand)).collect();
                assert!(op.takes(&types), "{op:?} of {types:?}");
                op.result_type(types[types.len() - 1])
            }
            Expr::Reduce(reduction, _, body) => {
                let dtype = self.dtype(body);
                assert!(reduction.op().takes(&[dtype; 2]), "{reduction:?} of {dtype}");
                dtype
            }
        }
    }

    /// Appends the value of `expr` at every point of `indices`, row-major.
    fn tabulate(&mut self, indices: &[IndexId], expr: &Expr, cells: &mut Vec<Cell>) {
        let Some((&first, rest)) = indices.split_first() else { return cells.push(self.cell(expr)) };
        for coordinate in 0..self.statement.indices[first].1 {
            self.at[first] = coordinate as i64;
            self.tabulate(rest, expr, cells);
        }
    }

    fn cell(&mut self, expr: &Expr) -> Cell {
        match expr {
            Expr::Const(value) => Cell::exact(*value),
            Expr::Index(index) => Cell::exact(Scalar::integer(DType::I64, self.at[*index])),
            Expr::Access(source, subscripts) => self.read(*source, subscripts),
            Expr::Apply(Op::Where, operands) => self.choose(operands),
            Expr::Apply(op, operands) => self.apply(*op, operands),
            Expr::Reduce(reduction, indices, body) => self.reduce(*reduction, indices, body),
        }
    }

    fn read(&self, source: Source, subscripts: &[Affine]) -> Cell {
        let tensor = self.tensor(source);
        let mut position = 0;
        for (Affine { terms, offset }, &length) in subscripts.iter().zip(&tensor.shape) {
            let coordinate = terms.iter().fold(*offset, |sum, &(index, step)| sum + step * self.at[index]);
            assert!((0..length as i64).contains(&coordinate), "`{}` is read out of bounds", tensor.name);
            position = position * length + coordinate as usize;
        }
        tensor.cells[position]
    }

    fn choose(&mut self, operands: &[Expr]) -> Cell {
        let condition = self.cell(&operands[0]);
        let mut branch = |taken: bool| match &operands[if taken { 1 } else { 2 }] {
            Expr::Const(value) if value.is_zero() => Cell::absent(value.dtype()),
            other => self.cell(other),
        };
        let holds = !condition.value.is_zero();
        let chosen = branch(holds);
        if condition.is_unspecified() && !(chosen.absent && branch(!holds).absent) {
            return Cell::unspecified(chosen.value);
        }
        chosen
    }

    fn apply(&mut self, op: Op, operands: &[Expr]) -> Cell {
        let first = self.cell(&operands[0]);
        if first.absent && matches!(op, Op::Mul | Op::Div | Op::And) {
            return first;
        }
        let cells = [first, operands.get(1).map_or(first, |second| self.cell(second))];
        let cells = &cells[..operands.len()];
        let result = function::apply(op, cells);
        let is_fixed = |(cell, operand): (&Cell, &Expr)| cell.absent || matches!(operand, Expr::Const(_));
        if cells.iter().any(|cell| cell.absent)
            && cells.iter().zip(operands).all(is_fixed)
            && result.is_zero()
        {
            return result.into_absent();
        }
        result
    }

    fn reduce(&mut self, reduction: Reduction, indices: &[IndexId], body: &Expr) -> Cell {
        let mut cells = Vec::new();
        self.tabulate(indices, body, &mut cells);
        let result = match cells.split_first() {
            None => Cell::exact(reduction.identity(self.dtype(body))),
            Some((first, _)) if reduction == Reduction::Sum && first.value.dtype().is_inexact() => {
                arithmetic::sum(&cells)
            }
            Some((&first, rest)) => {
                rest.iter().fold(first, |total, &cell| function::apply(reduction.op(), &[total, cell]))
            }
        };
        if result.is_zero() && cells.iter().all(|cell| cell.absent) { result.into_absent() } else { result }
    }
}
