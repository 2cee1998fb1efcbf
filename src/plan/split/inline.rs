//! Writes the statements that are not stored into those that read them.

use crate::element::{DType, Op, Scalar};
use crate::kernel::renamed;
use crate::lang::checked::{Affine, Checked, Expr, IndexId, Source};

pub fn plain(index: IndexId) -> Affine {
    Affine { terms: vec![(index, 1)], offset: 0 }
}

/// An expression and all those inside it.
pub fn nodes(expr: &Expr) -> impl Iterator<Item = &Expr> {
    let mut pending = vec![expr];
    std::iter::from_fn(move || {
        let next = pending.pop()?;
        match next {
            Expr::Apply(_, operands) => pending.extend(operands.iter().rev()),
            Expr::Reduce(_, _, body) => pending.push(body),
            _ => {}
        }
        Some(next)
    })
}

pub struct Inliner<'a> {
    pub program: &'a Checked,
    /// For each earlier statement, the pass that stores it. The result reads those by that number.
    pub stored: &'a [Option<usize>],
    /// Of the result's indices.
    pub extents: Vec<usize>,
}

impl Inliner<'_> {
    /// A statement's value at these subscripts.
    pub fn statement(&mut self, position: usize, mut subscripts: Vec<Affine>) -> Expr {
        let statement = &self.program.statements[position];
        for &(_, extent) in &statement.indices[subscripts.len()..] {
            subscripts.push(plain(self.extents.len()));
            self.extents.push(extent);
        }
        self.expr(&statement.value, &subscripts)
    }

    fn expr(&mut self, expr: &Expr, indices: &[Affine]) -> Expr {
        match expr {
            Expr::Const(_) => expr.clone(),
            Expr::Index(index) => value_of(&indices[*index]),
            Expr::Access(source, subscripts) => {
                let subscripts = subscripts.iter().map(|subscript| composed(subscript, indices)).collect();
                match *source {
                    Source::Input(_) => Expr::Access(*source, subscripts),
                    Source::Statement(position) => match self.stored[position] {
                        Some(pass) => Expr::Access(Source::Statement(pass), subscripts),
                        None => self.statement(position, subscripts),
                    },
                }
            }
            Expr::Apply(op, operands) => {
                Expr::Apply(*op, operands.iter().map(|operand| self.expr(operand, indices)).collect())
            }
            Expr::Reduce(reduction, bound, body) => {
                let bound = bound.iter().map(|&index| indices[index].terms[0].0).collect();
                Expr::Reduce(*reduction, bound, Box::new(self.expr(body, indices)))
            }
        }
    }
}

/// The result is in bounds, so whatever wraps on the way belongs to an index that is always zero.
fn composed(subscript: &Affine, indices: &[Affine]) -> Affine {
    let mut sum = Affine { terms: Vec::new(), offset: subscript.offset };
    for &(index, scale) in &subscript.terms {
        sum.terms.extend(indices[index].terms.iter().map(|&(inner, step)| (inner, step.wrapping_mul(scale))));
        sum.offset = sum.offset.wrapping_add(indices[index].offset.wrapping_mul(scale));
    }
    renamed(&sum, |index| index)
}

fn value_of(affine: &Affine) -> Expr {
    let constant = |value| Expr::Const(Scalar::integer(DType::I64, value));
    let scaled =
        |&(index, scale): &(IndexId, i64)| Expr::Apply(Op::Mul, vec![constant(scale), Expr::Index(index)]);
    let terms = affine.terms.iter().map(|term| if term.1 == 1 { Expr::Index(term.0) } else { scaled(term) });
    let offset = Some(affine.offset).filter(|&offset| offset != 0 || affine.terms.is_empty()).map(constant);
    terms.chain(offset).reduce(|sum, term| Expr::Apply(Op::Add, vec![sum, term])).expect("there is a term")
}
