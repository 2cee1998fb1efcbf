//! A forward statement, prepared so that its parts keep their meaning in other statements.

use rustc_hash::FxHashSet;

use super::build::{integer, name, size};
use crate::lang::syntax::{Binder, Expr, Kind, Size, Statement, View};

pub struct Forward<'a> {
    pub statement: &'a Statement,
    /// The right side, in which no extent depends on the rest of the statement.
    pub value: Expr,
    declared: FxHashSet<&'a str>,
}

impl<'a> Forward<'a> {
    pub fn new(statement: &'a Statement) -> Self {
        let sized = (0..statement.axes.len()).filter(|&axis| statement.axes[axis].extent.is_some());
        let left = sized.filter_map(|axis| statement.index_along(axis));
        let bound = statement.walk().flat_map(Expr::binders).filter(|binder| binder.extent.is_some());
        let declared =
            left.chain(bound.map(|binder| &binder.index)).map(|index| index.text.as_str()).collect();
        let mut forward = Forward { statement, value: integer(0), declared };
        let mut value = statement.value.clone();
        forward.detach(&mut value);
        forward.value = value;
        forward
    }

    pub fn name(&self) -> &str {
        &self.statement.name.text
    }

    /// Whether an index may cover only a part of the axes that it subscripts.
    pub fn is_declared(&self, index: &str) -> bool {
        self.declared.contains(index)
    }

    /// Binds an index around `body` with the extent that it has here, declared only if need be.
    pub fn bind(&self, index: &str, body: &Expr) -> Binder {
        let is_implied = !self.is_declared(index) && spans_axis(index, body);
        Binder { index: name(index), extent: (!is_implied).then(|| size(self.name(), index)) }
    }

    pub fn bind_all(&self, indices: &[String], body: &Expr) -> Vec<Binder> {
        indices.iter().map(|index| self.bind(index, body)).collect()
    }

    /// Makes sizes and extents in `expr` refer to this statement by name.
    pub fn detach(&self, expr: &mut Expr) {
        let rebind = |binder: &mut Binder, body: &Expr| *binder = self.bind(&binder.index.text, body);
        match &mut expr.kind {
            Kind::Size(Size::Index(index)) => *expr = size(self.name(), &index.text),
            Kind::Reduce(_, binders, body) => binders.iter_mut().for_each(|binder| rebind(binder, body)),
            Kind::Concat(_, parts) => parts.iter_mut().for_each(|(own, part)| rebind(own, part)),
            _ => {}
        }
        expr.parts_mut().into_iter().for_each(|part| self.detach(part));
    }
}

/// Whether `index` is a whole subscript somewhere in `expr`.
fn spans_axis(index: &str, expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Read(read) if read.view == View::Padded => false,
        Kind::Read(read) => {
            read.subscripts.iter().filter_map(Expr::as_index).any(|other| other.text == index)
        }
        // A copy of the reduction that binds the index has an index of its own.
        _ if expr.binders().iter().any(|binder| binder.index.text == index) => false,
        _ => expr.parts().into_iter().any(|part| spans_axis(index, part)),
    }
}
