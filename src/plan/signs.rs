//! What min-plus and max-times products assume of a program's values.
//! A plan works it out from its inputs' ranges on every call.

use smallvec::SmallVec;

use super::range::Range;
use crate::element::{DType, Op, Reduction};
use crate::lang::checked::{Checked, Expr, Input, Source, Statement};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signs {
    /// Whether what is added under a minimum or maximum holds no NaN, and infinities of one sign at most.
    pub ordered: bool,
    /// Whether the values were looked at.
    pub measured: bool,
    /// For each input.
    pub nonnegative: Vec<bool>,
}

/// What is known of an expression.
#[derive(Clone, Copy)]
struct Known {
    dtype: DType,
    value: Range,
    /// Of every addend in it, and in the statements that it reads.
    addends: Range,
}

/// Follows ranges through a program.
struct Flow<'p> {
    program: &'p Checked,
    inputs: &'p [Range],
    statements: Vec<Known>,
    /// Of the addends under a minimum or maximum.
    compared: Range,
}

impl Flow<'_> {
    fn follow(&mut self, expr: &Expr, statement: &Statement) -> Known {
        let leaf = |dtype, value| Known { dtype, value, addends: Range::EMPTY };
        match expr {
            Expr::Const(value) => leaf(value.dtype(), Range::of_scalar(*value)),
            Expr::Index(_) => leaf(DType::I64, Range::of_type(DType::I64)),
            Expr::Access(Source::Input(input), _) => {
                leaf(self.program.inputs[*input].dtype, self.inputs[*input])
            }
            Expr::Access(Source::Statement(earlier), _) => self.statements[*earlier],
            Expr::Apply(op, operands) => {
                let operands: SmallVec<Known, 3> =
                    operands.iter().map(|operand| self.follow(operand, statement)).collect();
                let (from, ranges) =
                    (operands[operands.len() - 1].dtype, operands.iter().map(|operand| operand.value));
                let own = ranges.clone().filter(|_| matches!(op, Op::Add | Op::Sub));
                Known {
                    dtype: op.result_type(from),
                    addends: operands
                        .iter()
                        .map(|operand| operand.addends)
                        .chain(own)
                        .fold(Range::EMPTY, |all, next| all | next),
                    value: Range::through(*op, from, &ranges.collect::<SmallVec<_, 3>>()),
                }
            }
            Expr::Reduce(reduction, indices, body) => {
                let (body, count) = (
                    self.follow(body, statement),
                    indices.iter().map(|&index| statement.indices[index].1 as f64).product(),
                );
                if matches!(reduction, Reduction::Min | Reduction::Max) {
                    self.compared = self.compared | body.addends;
                }
                Known { value: body.value.folded(*reduction, body.dtype, count), ..body }
            }
        }
    }
}

impl Signs {
    pub fn of(program: &Checked, inputs: impl Iterator<Item = Range>) -> Signs {
        let inputs: SmallVec<Range, 8> = inputs.collect();
        let mut flow = Flow { program, inputs: &inputs, statements: Vec::new(), compared: Range::EMPTY };
        for statement in &program.statements {
            let known = flow.follow(&statement.value, statement);
            flow.statements.push(known);
        }
        let is_nonnegative =
            |(range, input): (&Range, &Input)| input.dtype.is_float() && range.is_nonnegative();
        Signs {
            ordered: !flow.compared.nan && flow.compared.infinities != [true; 2],
            measured: true,
            nonnegative: inputs.iter().zip(&program.inputs).map(is_nonnegative).collect(),
        }
    }

    /// For values not yet looked at.
    pub fn unknown(inputs: usize) -> Signs {
        Signs { ordered: false, measured: false, nonnegative: vec![false; inputs] }
    }

    /// Whether a program takes a minimum or maximum of sums or products, and so could gain from them.
    pub fn matter_to(program: &Checked) -> bool {
        fn is_arithmetic<'p>(mut expr: &'p Expr, program: &'p Checked) -> bool {
            loop {
                match expr {
                    Expr::Access(Source::Statement(earlier), _) => expr = &program.statements[*earlier].value,
                    _ => return matches!(expr, Expr::Apply(Op::Add | Op::Mul, _)),
                }
            }
        }
        fn matters(expr: &Expr, program: &Checked) -> bool {
            match expr {
                Expr::Reduce(Reduction::Min | Reduction::Max, _, body) if is_arithmetic(body, program) => {
                    true
                }
                Expr::Reduce(_, _, body) => matters(body, program),
                Expr::Apply(_, operands) => operands.iter().any(|operand| matters(operand, program)),
                _ => false,
            }
        }
        program.statements.iter().any(|statement| matters(&statement.value, program))
    }
}
