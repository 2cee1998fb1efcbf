//! Turns a nest into loop IR.

mod cursor;
mod flat;
mod loops;
mod value;
mod write;

use cursor::Place;

use super::{Kernel, Names, Nest, NodeId, Operand, Role, Scope, Target};
use crate::element::{DType, Reduction, Scalar};
use crate::ir::{Array, Cell, Expr, Function, Stmt, Var};
use crate::tensor::TensorType;

/// An array that each worker lends to a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scratch {
    /// A dense row, which the worker gets back as it was.
    Row { len: usize, fill: Scalar },
    /// A cell for each row in the caller's range.
    PerRow { dtype: DType },
    /// A cell for each entry that a read has in those rows.
    PerEntry { dtype: DType, read: usize },
}

impl Scratch {
    /// The bytes that may be written after the cells for a range.
    pub const SLACK: usize = 64;

    /// If it has cells for a range: their type, and the read whose entries they are for.
    pub fn tile(self) -> Option<(DType, Option<usize>)> {
        match self {
            Scratch::Row { .. } => None,
            Scratch::PerRow { dtype } => Some((dtype, None)),
            Scratch::PerEntry { dtype, read } => Some((dtype, Some(read))),
        }
    }
}

/// A function whose arrays are each read's index arrays and values, then the result's values
/// unless it is assembled, then `scratch`.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub function: Function,
    pub scratch: Vec<Scratch>,
    /// The largest extent of any of its indices.
    pub max_extent: usize,
}

pub fn lower(
    kernel: &Kernel,
    operands: &[Operand],
    nest: &Nest,
    result: &TensorType,
    names: &Names,
) -> Lowered {
    let function = Function {
        arrays: Vec::new(),
        variables: vec![("start".into(), DType::I64), ("end".into(), DType::I64)],
        assembly: write::assembly(kernel, nest, result),
        body: Vec::new(),
    };
    let mut emitter = Emitter {
        kernel,
        operands,
        nest,
        names,
        function,
        scratch: Vec::new(),
        folded: vec![None; kernel.extents.len()],
        arrays: Vec::new(),
        result: None,
        spread: vec![None; operands.len()],
        places: vec![Place::root(); operands.len()],
        coordinates: vec![None; kernel.extents.len()],
        values: vec![None; kernel.nodes.len()],
    };
    for (operand, read) in operands.iter().zip(&names.reads) {
        let arrays = emitter.declare_arrays(operand.ty, &read.name);
        emitter.arrays.push(arrays);
    }
    if !matches!(nest.target, Target::Assembled(_)) {
        emitter.result =
            Some((emitter.array(names.result.name.clone(), Cell::Value(result.dtype)), result.dtype));
    }
    emitter.descend(&nest.entry, &[], None);
    emitter.scope(&nest.entry, kernel.outer_fold().1, Receiver::Result, 0);
    let max_extent = kernel.extents.iter().copied().max().unwrap_or(0);
    Lowered { function: emitter.function, scratch: emitter.scratch, max_extent }
}

struct OperandArrays {
    levels: Vec<Vec<Array>>,
    values: Array,
}

/// A computed node.
#[derive(Clone)]
struct Computed {
    expr: Expr,
    /// Whether a zero here may be an absent one, which a product has to honour.
    hollow: bool,
    /// Whether it is known not to be zero.
    nonzero: bool,
}

/// Who gets the value that the innermost scope of a chain delivers.
#[derive(Clone, Copy)]
enum Receiver {
    Result,
    Accumulator(Var, Reduction),
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    operands: &'a [Operand<'a>],
    nest: &'a Nest,
    names: &'a Names,
    /// Its body is the block being written.
    function: Function,
    scratch: Vec<Scratch>,
    /// For the label of each flat loop that has run, what it came to in each row.
    folded: Vec<Option<Array>>,
    arrays: Vec<OperandArrays>,
    /// The result's values and their type, which is wider than the kernel's where long sums are scattered.
    result: Option<(Array, DType)>,
    /// The dense row of each read that has been spread.
    spread: Vec<Option<Array>>,
    /// Of each walker.
    places: Vec<Place>,
    /// Of each bound label.
    coordinates: Vec<Option<Expr>>,
    values: Vec<Option<Computed>>,
}

impl Emitter<'_> {
    fn array(&mut self, name: String, cell: Cell) -> Array {
        self.function.arrays.push((name, cell));
        Array(self.function.arrays.len() as u32 - 1)
    }

    fn declare_arrays(&mut self, ty: &TensorType, name: &str) -> OperandArrays {
        let mut levels = vec![Vec::new(); ty.format.levels().len()];
        for (level, array, role) in ty.format.arrays() {
            levels[level]
                .push(self.array(format!("{name}_{array}{level}"), Cell::Index(ty.format.width_of(role))));
        }
        OperandArrays { levels, values: self.array(name.into(), Cell::Value(ty.dtype)) }
    }

    fn variable(&mut self, name: &str, dtype: DType) -> Var {
        self.function.variables.push((name.into(), dtype));
        Var(self.function.variables.len() as u32 - 1)
    }

    fn push(&mut self, statement: Stmt) {
        self.function.body.push(statement);
    }

    /// Declares a variable that may be set later.
    fn declare(&mut self, name: &str, value: impl Into<Expr>) -> Var {
        let value = value.into();
        let var = self.variable(name, self.function.type_of(&value));
        self.push(Stmt::Let(var, value));
        var
    }

    /// Evaluates an expression here, once.
    fn bind(&mut self, name: &str, value: Expr) -> Expr {
        if matches!(value, Expr::Const(_) | Expr::Var(_)) { value } else { self.declare(name, value).into() }
    }

    fn set(&mut self, var: Var, value: impl Into<Expr>) {
        self.push(Stmt::Set(var, value.into()));
    }

    /// The statements that `write` emits. The walkers end up where they were.
    fn block(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let (outer, places) = (std::mem::take(&mut self.function.body), self.places.clone());
        write(self);
        self.places = places;
        std::mem::replace(&mut self.function.body, outer)
    }

    /// Emits `write` under a condition, if there is one.
    fn when(&mut self, condition: impl Into<Option<Expr>>, write: impl FnOnce(&mut Self)) {
        match condition.into() {
            Some(condition) => self.branch(condition, write, |_| {}),
            None => write(self),
        }
    }

    fn branch(&mut self, condition: Expr, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        self.push(Stmt::If { condition, then, otherwise });
    }

    /// `value` where the condition holds. Elsewhere `default`, without evaluating `value`.
    fn guarded(&mut self, name: &str, condition: Option<Expr>, value: Expr, default: Expr) -> Expr {
        let Some(condition) = condition else { return self.bind(name, value) };
        let var = self.declare(name, default);
        self.when(condition, |emitter| emitter.set(var, value));
        var.into()
    }

    fn deliver(&mut self, receiver: Receiver, value: Expr) {
        match receiver {
            Receiver::Result => self.write(value),
            Receiver::Accumulator(var, reduction) => self.push(Stmt::Accumulate(var, reduction, value)),
        }
    }

    /// Emits a scope whose walkers have descended, inside `depth` loops.
    fn scope(&mut self, scope: &Scope, body: NodeId, receiver: Receiver, depth: usize) {
        scope.spreads.iter().for_each(|&walker| self.write_spread(walker, true));
        scope.values.iter().for_each(|value| self.compute(value));
        let opens_fibre = matches!(receiver, Receiver::Result) && self.fibre_depth() == Some(depth);
        match scope.next.as_deref() {
            Some(next) if next.role == Role::Write => self.emit_loop(next, receiver, depth, None),
            next => {
                let value = match next {
                    Some(next) => self.fold(next, depth == 0),
                    None => self.computed(body).expr,
                };
                self.deliver(receiver, value);
            }
        }
        if opens_fibre {
            self.close_fibre();
        }
        scope.spreads.iter().for_each(|&walker| self.write_spread(walker, false));
    }
}
