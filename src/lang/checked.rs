//! A program after checking: names resolved, sums explicit, extents and types known.

use crate::element::{DType, Op, Reduction, Scalar};

/// An index variable: a position in [`Statement::indices`].
pub type IndexId = usize;

/// A tensor that a statement reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A position in [`Checked::inputs`].
    Input(usize),
    /// The position of an earlier statement.
    Statement(usize),
}

/// `offset + Σ coefficient · index`, with the indices ascending and no coefficient zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Affine {
    pub terms: Vec<(IndexId, i64)>,
    pub offset: i64,
}

/// A scalar expression whose operands have exactly the types that [`Op`] asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Const(Scalar),
    /// An index as an `i64`.
    Index(IndexId),
    /// In bounds for every value of the indices. A plain index spans its whole axis or a prefix of it.
    Access(Source, Vec<Affine>),
    Apply(Op, Vec<Expr>),
    /// Each index is bound by one reduction only, and the body need not use it.
    Reduce(Reduction, Vec<IndexId>, Box<Expr>),
}

impl Expr {
    /// The element type, given that of each tensor.
    pub fn dtype(&self, source_dtype: &dyn Fn(Source) -> DType) -> DType {
        match self {
            Expr::Const(value) => value.dtype(),
            Expr::Index(_) => DType::I64,
            Expr::Access(source, _) => source_dtype(*source),
            Expr::Apply(op, operands) => op.result_type(operands[operands.len() - 1].dtype(source_dtype)),
            Expr::Reduce(_, _, body) => body.dtype(source_dtype),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub name: String,
    pub dtype: DType,
    /// The name and extent of every index. The first `rank` are the left side's, in order.
    pub indices: Vec<(String, usize)>,
    pub rank: usize,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    pub dtype: DType,
    /// As the program subscripts it: an n×1 or 1×n tensor that serves as a vector has one axis here.
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    /// In order of first use.
    pub inputs: Vec<Input>,
    pub statements: Vec<Statement>,
    /// Positions of the statements that are outputs.
    pub outputs: Vec<usize>,
}
