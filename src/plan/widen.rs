//! Moves a program's sums and products to a type in which no grouping of them overflows or underflows.

use crate::element::{DType, Op, Reduction};
use crate::lang::checked::{Affine, Checked, Expr, Source, Statement};

/// The most `f32` factors whose product is always a normal `f64`. `F128` holds any 15 factors of `f64`, and nothing is wider.
const MAX_SINGLE_DEGREE: usize = 6;

/// Whether `expr` holds a `prod`, whose partial products depend on the back end even in a strict plan.
pub fn has_product_reduction(expr: &Expr) -> bool {
    match expr {
        Expr::Reduce(reduction, _, body) => *reduction == Reduction::Prod || has_product_reduction(body),
        Expr::Apply(_, operands) => operands.iter().any(has_product_reduction),
        _ => false,
    }
}

/// A program with the same inputs and outputs, whose functions and comparisons keep their types.
/// Returns nothing if some product has no type that is wide enough.
pub fn widen_arithmetic(program: &Checked) -> Option<Checked> {
    [DType::F64, DType::F128].into_iter().find_map(|single| {
        let mut widener =
            Widener { program, single, statements: Vec::new(), degrees: Vec::new(), fits: true };
        for statement in &program.statements {
            let is_wide = widener.is_arithmetic(&statement.value);
            let (value, degree) =
                if is_wide { widener.widen(&statement.value) } else { (widener.keep(&statement.value), 1) };
            let dtype = if is_wide { widener.wide_type(statement.dtype) } else { statement.dtype };
            widener.statements.push(Statement { value, dtype, ..statement.clone() });
            widener.degrees.push(degree);
        }
        let outputs = program.outputs.iter().map(|&output| {
            let statement = &program.statements[output];
            let subscripts = (0..statement.rank).map(|index| Affine { terms: vec![(index, 1)], offset: 0 });
            let value = widener.keep(&Expr::Access(Source::Statement(output), subscripts.collect()));
            Statement { value, ..statement.clone() }
        });
        let (outputs, count): (Vec<Statement>, usize) = (outputs.collect(), program.statements.len());
        widener.fits.then(|| Checked {
            inputs: program.inputs.clone(),
            outputs: (count..count + outputs.len()).collect(),
            statements: [widener.statements, outputs].concat(),
        })
    })
}

struct Widener<'p> {
    program: &'p Checked,
    /// The type that replaces `F32`.
    single: DType,
    statements: Vec<Statement>,
    /// For each statement so far, the most leaves that one of its terms multiplies.
    degrees: Vec<usize>,
    /// Whether every product so far stays in range.
    fits: bool,
}

fn cast(value: Expr, dtype: DType) -> Expr {
    Expr::Apply(Op::Cast(dtype), vec![value])
}

impl Widener<'_> {
    fn type_of(&self, expr: &Expr) -> DType {
        match expr {
            Expr::Const(value) => value.dtype(),
            Expr::Index(_) => DType::I64,
            Expr::Access(Source::Input(input), _) => self.program.inputs[*input].dtype,
            Expr::Access(Source::Statement(statement), _) => self.program.statements[*statement].dtype,
            Expr::Apply(op, operands) => op.result_type(self.type_of(&operands[operands.len() - 1])),
            Expr::Reduce(_, _, body) => self.type_of(body),
        }
    }

    fn wide_type(&self, dtype: DType) -> DType {
        match dtype {
            DType::F32 => self.single,
            DType::F64 => DType::F128,
            _ => dtype.widest(),
        }
    }

    /// Whether rules can move factors or addends into and out of `expr`.
    fn is_arithmetic(&self, expr: &Expr) -> bool {
        let is_open = match expr {
            Expr::Apply(Op::Pow, operands) => {
                matches!(operands[1], Expr::Const(power) if power.to_complex() == 2.0.into())
            }
            Expr::Apply(op, _) => {
                matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg | Op::Min | Op::Max | Op::Where)
            }
            Expr::Access(Source::Statement(index), _) => {
                self.statements[*index].dtype != self.program.statements[*index].dtype
            }
            // A tensor that is compared with its own extreme must be rounded before both.
            Expr::Reduce(Reduction::Min | Reduction::Max, _, body) => !matches!(**body, Expr::Access(..)),
            other => matches!(other, Expr::Reduce(..)),
        };
        let is_working = |dtype: DType| dtype.is_inexact() && dtype == dtype.working();
        is_open && is_working(self.type_of(expr))
    }

    /// `expr` in its own type, with the arithmetic in it widened.
    fn keep(&mut self, expr: &Expr) -> Expr {
        match expr {
            _ if self.is_arithmetic(expr) => cast(self.widen(expr).0, self.type_of(expr)),
            Expr::Apply(op, operands) => {
                Expr::Apply(*op, operands.iter().map(|operand| self.keep(operand)).collect())
            }
            Expr::Reduce(reduction, indices, body) => {
                Expr::Reduce(*reduction, indices.clone(), self.keep(body).into())
            }
            leaf => leaf.clone(),
        }
    }

    /// `expr` in the wide type, and the most leaves that one of its terms multiplies.
    fn widen(&mut self, expr: &Expr) -> (Expr, usize) {
        let (dtype, wide) = (self.type_of(expr), self.wide_type(self.type_of(expr)));
        let (widened, degree) = match expr {
            Expr::Const(value) => (Expr::Const(value.cast(wide)), 1),
            // A mask stays a direct cast of its condition, so that its zeros stay structural.
            Expr::Apply(Op::Cast(_), operands) if self.type_of(&operands[0]) == DType::Bool => {
                (cast(self.keep(&operands[0]), wide), 0)
            }
            _ if !self.is_arithmetic(expr) => (cast(self.keep(expr), wide), 1),
            Expr::Apply(Op::Pow, operands) => {
                let (base, degree) = self.widen(&operands[0]);
                (Expr::Apply(Op::Pow, vec![base, self.widen(&operands[1]).0]), degree.saturating_mul(2))
            }
            Expr::Apply(op, operands) => {
                let (conditions, values) = operands.split_at(usize::from(*op == Op::Where));
                let mut widened: Vec<Expr> =
                    conditions.iter().map(|condition| self.keep(condition)).collect();
                let (values, degrees): (Vec<Expr>, Vec<usize>) =
                    values.iter().map(|value| self.widen(value)).unzip();
                widened.extend(values);
                let combine =
                    if matches!(op, Op::Mul | Op::Div) { usize::saturating_add } else { usize::max };
                (Expr::Apply(*op, widened), degrees.into_iter().fold(0, combine))
            }
            Expr::Reduce(reduction, indices, body) => {
                let (body, degree) = self.widen(body);
                // Each partial product is a quotient of two that the written form computes, if they are taken in order.
                self.fits &= *reduction != Reduction::Prod || wide == DType::F128;
                (
                    Expr::Reduce(*reduction, indices.clone(), body.into()),
                    degree.max(2 * usize::from(*reduction == Reduction::Prod)),
                )
            }
            Expr::Access(Source::Statement(index), _) => (expr.clone(), self.degrees[*index]),
            Expr::Access(..) | Expr::Index(_) => unreachable!("a leaf is not arithmetic"),
        };
        self.fits &= match (dtype.real().size(), wide.real().size()) {
            (4, 8) => degree <= MAX_SINGLE_DEGREE,
            (8, 8) => degree <= 1,
            _ => true,
        };
        (widened, degree)
    }
}
