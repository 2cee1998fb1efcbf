//! The loop IR: what lowering produces and every back end compiles.
//!
//! A [`Function`] computes one step of a plan for a range of its outermost loop. Shapes are
//! constants in it. All index arithmetic is in `i64`. Expressions have no effects and both arms
//! of a `Where` may be evaluated, so a load that could be out of bounds stands inside an `If`.

mod expr;
pub mod print;
#[cfg(test)]
mod tests;
pub mod verify;
mod walk;

pub use expr::Expr;

use crate::element::{DType, Op, Reduction, Scalar, Width};

/// A local variable: an index into [`Function::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var(pub u32);

impl Var {
    /// The first coordinate of the outermost loop that this call covers.
    pub const START: Var = Var(0);
    /// One past the last such coordinate.
    pub const END: Var = Var(1);
}

/// An array argument: an index into [`Function::arrays`]. An array that is stored to overlaps no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Array(pub u32);

/// What an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    /// Elements. Any nonzero byte loads as a true `bool`.
    Value(DType),
    /// Unsigned positions or coordinates, loaded and stored as `i64`.
    Index(Width),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    /// Declares a variable for the rest of the enclosing block. Each is declared in one place.
    Let(Var, Expr),
    Set(Var, Expr),
    /// Folds a value into a variable. The order of folding is free.
    ///
    /// The variable of a sum may have the [accumulator](DType::accumulator) type of the value. A back end
    /// may then add blocks of terms in the value's type first.
    Accumulate(Var, Reduction, Expr),
    /// Writes a cell, or folds the value into what it holds.
    Store {
        array: Array,
        at: Expr,
        value: Expr,
        fold: Option<Reduction>,
    },
    /// Counts `var` up from `start` to just below `end`, both evaluated once.
    ///
    /// `independent` promises that the iterations can run in any order or together: no two touch
    /// the same stored cell, and they change outer variables only by `Accumulate`.
    For {
        var: Var,
        start: Expr,
        end: Expr,
        independent: bool,
        body: Vec<Stmt>,
    },
    /// Repeats until a `Break`.
    Loop(Vec<Stmt>),
    /// Leaves the innermost `Loop`. Never crosses a `For`.
    Break,
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// For each row of a compressed matrix in the caller's range: folds the cells of its entries into its own
    /// cell, or with no fold, copies its cell to theirs and to some after the last. Cells are `f32` or `f64`.
    Segments {
        positions: Array,
        rows: Array,
        entries: Array,
        fold: Option<Reduction>,
    },
    /// Makes room for this many more `Append`s.
    Reserve(Expr),
    /// Adds an entry to the result's open fibre, unless the value equals the fill.
    Append {
        coordinate: Expr,
        value: Expr,
    },
    /// Folds a value into the workspace, with the assembly's reduction.
    Scatter {
        coordinate: Expr,
        value: Expr,
    },
    /// Appends the workspace's entries in order of coordinate, and empties it. Needs no `Reserve`.
    Drain,
    /// Ends the open fibre, giving its coordinates on every level but the last. An empty one leaves no trace.
    CloseFibre(Vec<Expr>),
}

/// How a workspace finds the coordinates that were scattered to, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Listing {
    /// By a tree of marks, in time that follows their number.
    Marked,
    /// By noting each new one, and sorting. It suits fibres of a few entries.
    Sorted,
    /// By looking for values that are not the fold's identity, which the result must therefore not need.
    /// It suits fibres that are scattered to more often than they are long.
    Scanned,
}

impl Listing {
    pub const ALL: [Listing; 3] = [Listing::Marked, Listing::Sorted, Listing::Scanned];
}

/// Describes a sparse result that a function builds entry by entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assembly {
    /// The extent of each level.
    pub extents: Vec<usize>,
    /// The value of absent entries, in the result's element type.
    pub fill: Scalar,
    /// The width of the last level's coordinates.
    pub width: Width,
    /// How values for the same coordinates combine.
    pub fold: Reduction,
    /// Set if the function uses `Scatter` and `Drain`.
    pub workspace: Option<Listing>,
    /// Whether entries arrive sorted and once each. If not, they are sorted and folded afterwards.
    pub ordered: bool,
}

impl Assembly {
    /// The type in which values for the same coordinates are combined.
    pub fn accumulator(&self) -> DType {
        let dtype = self.fill.dtype();
        if self.fold == Reduction::Sum { dtype.accumulator() } else { dtype.working() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Names are only for readers: they hold users' text and need not be distinct.
    pub arrays: Vec<(String, Cell)>,
    /// Starts with [`Var::START`] and [`Var::END`].
    pub variables: Vec<(String, DType)>,
    pub assembly: Option<Assembly>,
    pub body: Vec<Stmt>,
}

impl Function {
    /// `value` converted to `dtype`, with no cast if it has that type already.
    pub fn cast(&self, value: Expr, dtype: DType) -> Expr {
        if self.type_of(&value) == dtype { value } else { Expr::apply(Op::Cast(dtype), [value]) }
    }

    pub fn type_of(&self, expr: &Expr) -> DType {
        match expr {
            Expr::Const(value) => value.dtype(),
            Expr::Var(var) => self.variables[var.0 as usize].1,
            Expr::Load(array, _) => match self.arrays[array.0 as usize].1 {
                Cell::Value(dtype) => dtype,
                Cell::Index(_) => DType::I64,
            },
            Expr::Apply(op, operands) => op.result_type(self.type_of(&operands[operands.len() - 1])),
            Expr::Quotient(..) | Expr::Remainder(..) => DType::I64,
        }
    }
}
