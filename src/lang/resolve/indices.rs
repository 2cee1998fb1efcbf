//! Binds a statement's indices, gives each a name of its own, and writes out implicit sums.

use rustc_hash::FxHashSet;

use super::implicit;
use crate::element::{Op, Reduction};
use crate::lang::error::{Outcome, Problem};
use crate::lang::limit;
use crate::lang::syntax::{Binder, Expr, Kind, Literal, Name, Size, Statement, View, fresh_name};
use crate::wording::similar;

pub fn resolve(text: &str, names: &FxHashSet<&str>, statement: &mut Statement) -> Outcome<()> {
    let mut scopes = Scopes { names, bound: Vec::new(), visible: Vec::new(), stray_sizes: Vec::new() };
    for index in statement.axes.iter().flat_map(|axis| axis.subscript.free_indices()) {
        if scopes.find(&index.text).is_none() {
            scopes.bind(&mut index.clone())?;
        }
    }
    for axis in &mut statement.axes {
        for part in [&mut axis.subscript].into_iter().chain(&mut axis.extent) {
            scopes.rename(part, 0)?;
        }
    }
    let value = &mut statement.value;
    match &mut value.kind {
        // A bracketed sum starts before its first term.
        Kind::Chain(terms) if terms[0].0 == Op::Add && terms[0].1.span.start == value.span.start => {
            terms.iter_mut().try_for_each(|(_, term)| scopes.term(text, term))?;
        }
        _ => scopes.term(text, value)?,
    }
    scopes.check_stray_sizes()
}

struct Scopes<'a> {
    /// Names that a renamed index must avoid.
    names: &'a FxHashSet<&'a str>,
    /// Every index so far, as written and as renamed. The first of a name keeps it.
    bound: Vec<(String, String)>,
    /// Positions in `bound`, innermost last.
    visible: Vec<usize>,
    /// Uses of `size(j)` outside the brackets that bind `j`.
    stray_sizes: Vec<Name>,
}

impl Scopes<'_> {
    fn find(&self, written: &str) -> Option<String> {
        let mut innermost_first = self.visible.iter().rev().map(|&position| &self.bound[position]);
        innermost_first.find(|index| index.0 == written).map(|index| index.1.clone())
    }

    fn bind(&mut self, index: &mut Name) -> Outcome<()> {
        limit::INDICES.check(self.bound.len() + 1, index.span)?;
        let unique = fresh_name(&index.text, |name| {
            (name != index.text && self.names.contains(name))
                || self.bound.iter().any(|other| other.1 == name)
        });
        self.visible.push(self.bound.len());
        self.bound.push((std::mem::replace(&mut index.text, unique.clone()), unique));
        Ok(())
    }

    fn term(&mut self, text: &str, term: &mut Expr) -> Outcome<()> {
        let free = term.free_indices().into_iter().filter(|index| self.find(&index.text).is_none());
        let mut summed: Vec<Binder> =
            free.map(|index| Binder { index: index.clone(), extent: None }).collect();
        self.within(&mut summed, term, 0)?;
        if !summed.is_empty() {
            implicit::refuse_two_readings(text, term, &summed)?;
            let body =
                Expr { kind: std::mem::replace(&mut term.kind, Kind::Chain(Vec::new())), span: term.span };
            term.kind = Kind::Reduce(Reduction::Sum, summed, Box::new(body));
        }
        Ok(())
    }

    fn within(&mut self, binders: &mut [Binder], body: &mut Expr, depth: usize) -> Outcome<()> {
        let outer = self.visible.len();
        binders.iter_mut().try_for_each(|binder| self.bind(&mut binder.index))?;
        for part in binders.iter_mut().flat_map(|binder| &mut binder.extent).chain([body]) {
            self.rename(part, depth)?;
        }
        self.visible.truncate(outer);
        Ok(())
    }

    fn rename(&mut self, expr: &mut Expr, depth: usize) -> Outcome<()> {
        // The parser does not recurse into a left operand, so it has not counted those.
        limit::NESTING.check(depth, expr.span)?;
        match &mut expr.kind {
            Kind::Index(index) => self.rename_use(index),
            Kind::Size(Size::Index(index)) => match self.find(&index.text) {
                Some(unique) => index.text = unique,
                None => self.stray_sizes.push(index.clone()),
            },
            Kind::Read(read) if read.subscripts.is_empty() && read.view == View::Plain => {
                if let Some(text) = self.find(&read.tensor.text) {
                    expr.kind = Kind::Index(Name { text, span: read.tensor.span });
                }
            }
            Kind::Reduce(_, binders, body) => self.within(binders, body, depth + 1)?,
            Kind::Concat(along, parts) => {
                self.rename_use(along);
                parts.iter_mut().try_for_each(|(own, part)| self.concatenated(own, part, depth + 1))?;
            }
            _ => expr.parts_mut().into_iter().try_for_each(|part| self.rename(part, depth + 1))?,
        }
        Ok(())
    }

    fn rename_use(&self, index: &mut Name) {
        index.text = self.find(&index.text).expect("an index that nothing else binds is summed");
    }

    /// A part that does not use its index has length 1, which makes `concat` stack.
    fn concatenated(&mut self, own: &mut Binder, part: &mut Expr, depth: usize) -> Outcome<()> {
        self.within(std::slice::from_mut(own), part, depth)?;
        if own.extent.is_none() && part.free_indices().iter().all(|index| index.text != own.index.text) {
            own.extent = Some(Expr { kind: Kind::Literal(Literal::Integer(1)), span: part.span });
        }
        Ok(())
    }

    fn check_stray_sizes(&self) -> Outcome<()> {
        let written = || self.bound.iter().map(|index| index.0.as_str());
        for Name { text, span } in &self.stray_sizes {
            let problem = match written().filter(|name| name == text).count() {
                1 => continue,
                0 => Problem::UnknownIndex {
                    name: text.clone(),
                    place: "this statement".to_owned(),
                    similar: similar(text, written()),
                },
                _ => Problem::AmbiguousSize(text.clone()),
            };
            return Err(problem.at(*span));
        }
        Ok(())
    }
}
