//! Checks what back ends assume of a function: types, scopes, and where statements stand.

use super::{Array, Assembly, Cell, Expr, Function, Stmt, Var};
use crate::element::{DType, Op, Reduction};

/// A broken rule of the IR, which is a bug in whatever built the function.
#[derive(Debug, thiserror::Error)]
#[error("invalid loop IR: {0}")]
pub struct Invalid(String);

type Checked<T = ()> = Result<T, Invalid>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(Invalid(format!($($message)*)));
        }
    };
}

/// Whether an operation takes operands of this type, leaving `Where`'s condition aside.
pub fn accepts(op: Op, dtype: DType) -> bool {
    match op {
        Op::Cast(_) => true,
        _ if dtype != dtype.working() => false,
        Op::Where | Op::Eq | Op::Ne => true,
        Op::Not | Op::And | Op::Or => dtype == DType::Bool,
        _ if op.is_comparison() => !dtype.is_complex(),
        _ if dtype == DType::Bool => false,
        Op::Min | Op::Max | Op::Relu | Op::Floor | Op::Ceil => !dtype.is_complex(),
        Op::Pow => true,
        _ if op.is_transcendental() || matches!(op, Op::Div | Op::Sqrt) => dtype.is_inexact(),
        _ => true,
    }
}

impl Function {
    /// Finds the first broken rule.
    ///
    /// A value that is stored, appended or scattered as a half may also be an `f32`, which is
    /// rounded when it is written.
    pub fn verify(&self) -> Checked {
        let range = self.variables.get(..2).unwrap_or_default();
        require!(
            matches!(range, [(_, DType::I64), (_, DType::I64)]),
            "the range's two variables are missing"
        );
        if let Some(Assembly { extents, fill, width, fold, workspace, ordered }) = &self.assembly {
            require!(!extents.is_empty(), "the assembly has no levels");
            let highest = extents[extents.len() - 1].saturating_sub(1) as u128;
            require!(highest >> (8 * width.size()) == 0, "coordinate {highest} does not fit {width:?}");
            if workspace.is_some() || !ordered {
                check_fold(*fold, fill.dtype().working())?;
            }
        }
        let mut states = vec![State::Undeclared; self.variables.len()];
        states[..2].fill(State::Counter);
        Verifier { function: self, states, scope: Vec::new() }.block(&self.body, Context::default())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undeclared,
    /// A loop's variable, or an end of the range.
    Counter,
    /// Declared by a `Let` inside this many independent loops.
    Local(u32),
    Expired,
}

#[derive(Clone, Copy, Default)]
struct Context {
    may_break: bool,
    independent_loops: u32,
}

struct Verifier<'f> {
    function: &'f Function,
    states: Vec<State>,
    scope: Vec<Var>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &[Stmt], context: Context) -> Checked {
        let outer = self.scope.len();
        block.iter().try_for_each(|statement| self.statement(statement, context))?;
        self.scope.drain(outer..).for_each(|var| self.states[var.0 as usize] = State::Expired);
        Ok(())
    }

    fn statement(&mut self, statement: &Stmt, context: Context) -> Checked {
        match statement {
            Stmt::Let(var, value) => {
                let dtype = self.expr(value)?;
                self.declare(*var, dtype, State::Local(context.independent_loops))?;
                self.scope.push(*var);
            }
            Stmt::Set(var, value) => {
                let (loops, name) = (self.assignment(*var, value)?, self.name(*var));
                require!(
                    loops == context.independent_loops,
                    "an independent loop sets outer variable {name}"
                );
            }
            Stmt::Accumulate(var, fold, value) => {
                let dtype = self.expr(value)?;
                let widens = *fold == Reduction::Sum && self.expr(&(*var).into())? == dtype.accumulator();
                self.assignment(
                    *var,
                    &self.function.cast(value.clone(), if widens { dtype.accumulator() } else { dtype }),
                )?;
                check_fold(*fold, dtype)?;
            }
            Stmt::Store { array, at, value, fold } => {
                self.written(self.element(*array, at)?, value, *fold)?
            }
            Stmt::For { var, start, end, independent, body } => {
                self.expect(start, DType::I64, "a loop's start")?;
                self.expect(end, DType::I64, "a loop's end")?;
                self.declare(*var, DType::I64, State::Counter)?;
                let independent_loops = context.independent_loops + u32::from(*independent);
                self.block(body, Context { may_break: false, independent_loops })?;
                self.states[var.0 as usize] = State::Expired;
            }
            Stmt::Loop(body) => self.block(body, Context { may_break: true, ..context })?,
            Stmt::Break => require!(context.may_break, "a break is outside any `Loop`, or crosses a `For`"),
            Stmt::If { condition, then, otherwise } => {
                self.expect(condition, DType::Bool, "a condition")?;
                self.block(then, context)?;
                self.block(otherwise, context)?;
            }
            &Stmt::Segments { positions, rows, entries, fold } => {
                let cells = [positions, rows, entries]
                    .map(|array| self.function.arrays.get(array.0 as usize).map(|array| array.1));
                let fits = matches!(cells, [Some(Cell::Index(_)), Some(Cell::Value(DType::F32 | DType::F64)), other] if other == cells[1]);
                require!(
                    fits && matches!(fold, None | Some(Reduction::Sum | Reduction::Min | Reduction::Max)),
                    "no primitive does {statement:?}"
                );
            }
            _ => self.assembling(statement)?,
        }
        Ok(())
    }

    fn assembling(&self, statement: &Stmt) -> Checked {
        let Some(assembly) = &self.function.assembly else {
            return Err(Invalid(format!("{statement:?} is in a function without an assembly")));
        };
        let scatters = matches!(statement, Stmt::Scatter { .. } | Stmt::Drain);
        require!(
            assembly.workspace.is_some() || !scatters,
            "the assembly has no workspace to scatter into or drain"
        );
        match statement {
            Stmt::Reserve(entries) => self.expect(entries, DType::I64, "the room to reserve"),
            Stmt::Append { coordinate, value } | Stmt::Scatter { coordinate, value } => {
                self.expect(coordinate, DType::I64, "a coordinate")?;
                self.written(assembly.fill.dtype(), value, None)
            }
            Stmt::CloseFibre(prefix) => {
                let (given, needed) = (prefix.len(), assembly.extents.len() - 1);
                require!(given == needed, "a fibre has {needed} coordinates, not {given}");
                prefix.iter().try_for_each(|coordinate| self.expect(coordinate, DType::I64, "a coordinate"))
            }
            _ => Ok(()),
        }
    }

    fn name(&self, var: Var) -> String {
        let name = self.function.variables.get(var.0 as usize).map_or("", |(name, _)| name);
        format!("`{name}` (number {})", var.0)
    }

    fn declare(&mut self, var: Var, dtype: DType, state: State) -> Checked {
        let (number, name) = (var.0 as usize, self.name(var));
        require!(number < self.states.len(), "variable {name} is not listed");
        require!(self.states[number] == State::Undeclared, "variable {name} is declared twice");
        let listed = self.function.variables[number].1;
        require!(listed == dtype, "variable {name} is {listed} but starts as {dtype}");
        self.states[number] = state;
        Ok(())
    }

    /// Gives the number of independent loops around the variable's declaration.
    fn assignment(&self, var: Var, value: &Expr) -> Checked<u32> {
        let name = self.name(var);
        self.expect(value, self.expr(&var.into())?, &format!("a value for {name}"))?;
        match self.states[var.0 as usize] {
            State::Local(loops) => Ok(loops),
            _ => Err(Invalid(format!("loop variable {name} is assigned"))),
        }
    }

    fn written(&self, cell: DType, value: &Expr, fold: Option<Reduction>) -> Checked {
        let dtype = self.expr(value)?;
        require!(dtype == cell || dtype == cell.working(), "a value of type {dtype} is written as {cell}");
        fold.map_or(Ok(()), |fold| check_fold(fold, cell.working()))
    }

    fn element(&self, array: Array, at: &Expr) -> Checked<DType> {
        self.expect(at, DType::I64, "a subscript")?;
        match self.function.arrays.get(array.0 as usize) {
            Some((_, Cell::Value(dtype))) => Ok(*dtype),
            Some((_, Cell::Index(_))) => Ok(DType::I64),
            None => Err(Invalid(format!("array {} is not listed", array.0))),
        }
    }

    fn expect(&self, expr: &Expr, expected: DType, role: &str) -> Checked {
        let dtype = self.expr(expr)?;
        require!(dtype == expected, "{role} is {dtype}, not {expected}");
        Ok(())
    }

    fn expr(&self, expr: &Expr) -> Checked<DType> {
        match expr {
            Expr::Const(_) => {}
            Expr::Var(var) => {
                let visible =
                    matches!(self.states.get(var.0 as usize), Some(State::Counter | State::Local(_)));
                require!(visible, "variable {} is not in scope", self.name(*var));
            }
            Expr::Load(array, at) => return self.element(*array, at),
            Expr::Apply(op, operands) => {
                let (name, count) = (op.name(), operands.len());
                require!(count == op.arity(), "`{name}` has {count} operands");
                let dtype = self.expr(&operands[count - 1])?;
                require!(accepts(*op, dtype), "`{name}` does not take {dtype}");
                for (k, operand) in operands[..count - 1].iter().enumerate() {
                    let expected = if (*op, k) == (Op::Where, 0) { DType::Bool } else { dtype };
                    self.expect(operand, expected, &format!("operand {k} of `{name}`"))?;
                }
            }
            Expr::Quotient(index, divisor) | Expr::Remainder(index, divisor) => {
                require!(*divisor > 0, "an index is divided by {divisor}");
                self.expect(index, DType::I64, "a divided index")?;
            }
        }
        Ok(self.function.type_of(expr))
    }
}

fn check_fold(fold: Reduction, dtype: DType) -> Checked {
    require!(accepts(fold.op(), dtype), "`{}` does not fold {dtype}", fold.name());
    Ok(())
}
