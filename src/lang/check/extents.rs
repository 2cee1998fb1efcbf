//! Numbers a statement's indices and finds their extents.
//!
//! An extent comes from the first of these that applies: a declaration, the axes and
//! concatenations that the index spans, its affine subscripts, its subscripts inside `pad`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Context;
use crate::lang::checked::IndexId;
use crate::lang::error::{Fault, Outcome, Problem};
use crate::lang::limit;
use crate::lang::syntax::{Binder, Expr, Kind, Name, Span, Statement, View, fresh_name};

struct Index {
    name: Name,
    extent: Option<usize>,
    is_declared: bool,
    /// The tensor that gave the extent, and where.
    origin: Option<(String, Span)>,
}

pub struct Indices<'a> {
    pub context: &'a Context<'a>,
    /// Whether the statement reads integers as `i64`.
    pub widens_integers: bool,
    /// The result's axes come first.
    all: Vec<Index>,
    ids: FxHashMap<String, IndexId>,
}

/// What an index can get its extent from, once other extents are known.
#[derive(Default)]
struct Clues<'a> {
    declarations: Vec<(IndexId, &'a Expr)>,
    concatenations: Vec<(&'a Name, &'a [(Binder, Expr)])>,
    /// Subscripts, each with the length of its axis.
    bounded: Vec<(&'a Expr, usize)>,
    padded: Vec<(&'a Expr, usize)>,
    /// Subscripts on the left that scatter, each with the axis that it scatters along.
    scattered: Vec<(&'a Expr, IndexId)>,
}

/// A subscript's only index of unknown extent, its coefficient, and the range of the rest.
type SoleUnknown = (IndexId, i128, (i64, i64));

impl<'a> Indices<'a> {
    pub fn of(context: &'a Context<'a>, statement: &Statement) -> Outcome<Self> {
        let widens_integers = statement.widens_integers();
        let mut indices = Indices { context, widens_integers, all: Vec::new(), ids: FxHashMap::default() };
        let mut clues = Clues::default();
        indices.number(statement, &mut clues)?;
        indices.span_axes(statement, &mut clues)?;
        while indices.follow_declarations(&mut clues)? || indices.fit_subscripts(&mut clues)? {}
        let is_scattered = |id| clues.scattered.iter().any(|scatter| scatter.1 == id);
        // The last is blamed, since a concatenation's extent waits for those of its parts.
        if let Some(id) = (0..indices.all.len()).rfind(|&id| indices.known(id).is_none() && !is_scattered(id))
        {
            return Err(indices.unknown(id));
        }
        for &(subscript, axis) in &clues.scattered {
            indices.fit_axis(statement, subscript, axis)?;
        }
        Ok(indices)
    }

    pub fn id(&self, index: &Name) -> IndexId {
        self.ids[&index.text]
    }

    pub fn known(&self, id: IndexId) -> Option<usize> {
        self.all[id].extent
    }

    pub fn extent(&self, id: IndexId) -> usize {
        self.known(id).expect("every extent has been found")
    }

    /// A new index that the program does not name.
    pub fn fresh(&mut self, extent: usize, span: Span) -> Outcome<IndexId> {
        let id = self.add(Name { text: String::new(), span })?;
        self.all[id].extent = Some(extent);
        Ok(id)
    }

    pub fn into_named_extents(mut self) -> Vec<(String, usize)> {
        for id in 0..self.all.len() {
            if self.all[id].name.text.is_empty() {
                self.all[id].name.text = fresh_name("p", |name| self.ids.contains_key(name));
                self.ids.insert(self.all[id].name.text.clone(), id);
            }
        }
        (0..self.all.len()).map(|id| (self.all[id].name.text.clone(), self.extent(id))).collect()
    }

    fn add(&mut self, name: Name) -> Outcome<IndexId> {
        let id = self.all.len();
        limit::INDICES.check(id + 1, name.span)?;
        self.ids.insert(name.text.clone(), id);
        self.all.push(Index { name, extent: None, is_declared: false, origin: None });
        Ok(id)
    }

    fn written(&self, id: IndexId) -> String {
        self.context.text[self.all[id].name.span.range()].to_owned()
    }

    fn unknown(&self, id: IndexId) -> Fault {
        Problem::UnknownExtent(self.written(id)).at(self.all[id].name.span)
    }

    fn number<'s>(&mut self, statement: &'s Statement, clues: &mut Clues<'s>) -> Outcome<()> {
        for (id, axis) in statement.axes.iter().enumerate() {
            let along = statement.index_along(id).cloned();
            if along.is_none() {
                clues.scattered.push((&axis.subscript, id));
            }
            self.add(along.unwrap_or(Name { text: String::new(), span: axis.subscript.span }))?;
            clues.declarations.extend(axis.extent.iter().map(|extent| (id, extent)));
        }
        for index in statement.axes.iter().flat_map(|axis| axis.subscript.free_indices()) {
            if !self.ids.contains_key(&index.text) {
                self.add(index.clone())?;
            }
        }
        for binder in statement.value.walk().flat_map(Expr::binders) {
            let id = self.add(binder.index.clone())?;
            clues.declarations.extend(binder.extent.iter().map(|extent| (id, extent)));
        }
        for &(id, _) in &clues.declarations {
            self.all[id].is_declared = true;
        }
        Ok(())
    }

    fn span_axes<'s>(&mut self, statement: &'s Statement, clues: &mut Clues<'s>) -> Outcome<()> {
        let context = self.context;
        if let Some(like) = &statement.like {
            for (id, &length) in context.tensor(like).shape.iter().enumerate() {
                self.settle(id, length, &like.text, like.span)?;
            }
        }
        for expr in statement.value.walk() {
            match &expr.kind {
                Kind::Concat(along, parts) if !self.all[self.id(along)].is_declared => {
                    clues.concatenations.push((along, parts));
                }
                Kind::Read(read) => {
                    for (subscript, &length) in
                        read.subscripts.iter().zip(&context.tensor(&read.tensor).shape)
                    {
                        match subscript.as_index().map(|index| self.id(index)) {
                            _ if read.view == View::Padded => clues.padded.push((subscript, length)),
                            Some(id) if self.all[id].is_declared => {}
                            Some(id) => self.settle(id, length, &read.tensor.text, subscript.span)?,
                            None => clues.bounded.push((subscript, length)),
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fixes an extent, which must agree with any found before.
    fn settle(&mut self, id: IndexId, extent: usize, tensor: &str, span: Span) -> Outcome<()> {
        let index = &mut self.all[id];
        let (earlier, place) = index.origin.get_or_insert_with(|| (tensor.to_owned(), span));
        let known = *index.extent.get_or_insert(extent);
        if known == extent {
            return Ok(());
        }
        let (first, second, place) = ((known, earlier.clone()), (extent, tensor.to_owned()), *place);
        Err(Problem::ExtentConflict { index: self.written(id), first, second }.at(span).and(place))
    }

    /// Uses each declaration and concatenation whose sizes are known, and says if there was one.
    fn follow_declarations(&mut self, clues: &mut Clues) -> Outcome<bool> {
        let before = clues.declarations.len() + clues.concatenations.len();
        for (id, extent) in std::mem::take(&mut clues.declarations) {
            match self.declared(extent)? {
                Some(length) => {
                    let declaration = format!("{}:{extent}", self.written(id));
                    self.settle(id, length, &declaration, extent.span)?;
                }
                None => clues.declarations.push((id, extent)),
            }
        }
        for (along, parts) in std::mem::take(&mut clues.concatenations) {
            let lengths = parts.iter().map(|(own, _)| Some(self.known(self.id(&own.index))? as i128));
            match lengths.sum::<Option<i128>>() {
                Some(total) => {
                    self.settle(self.id(along), to_extent(total, along.span)?, "concat", along.span)?
                }
                None => clues.concatenations.push((along, parts)),
            }
        }
        Ok(clues.declarations.len() + clues.concatenations.len() < before)
    }

    /// Sizes the indices that are the only unknown in some subscript, and says if there was one.
    fn fit_subscripts(&mut self, clues: &mut Clues) -> Outcome<bool> {
        let is_open = |id: IndexId| {
            !self.all[id].is_declared && clues.concatenations.iter().all(|(along, _)| self.id(along) != id)
        };
        let scattered =
            clues.scattered.iter().filter_map(|&(subscript, axis)| Some((subscript, self.known(axis)?)));
        let mut found = BTreeMap::new();
        for (subscript, length) in clues.bounded.iter().copied().chain(scattered) {
            if let Some((id, step, (least, greatest))) =
                self.sole_unknown(subscript)?.filter(|sole| is_open(sole.0))
            {
                let room = if step > 0 { length as i128 - 1 - i128::from(greatest) } else { least.into() };
                let extent = to_extent((room.div_euclid(step.abs()) + 1).max(0), subscript.span)?;
                found.entry(id).and_modify(|known| *known = extent.min(*known)).or_insert(extent);
            }
        }
        if found.is_empty() {
            for &(subscript, length) in &clues.padded {
                if let Some((id, step, _)) = self.sole_unknown(subscript)?.filter(|sole| is_open(sole.0)) {
                    let extent = (length as u128).div_ceil(step.unsigned_abs()) as usize;
                    found.entry(id).and_modify(|known| *known = extent.max(*known)).or_insert(extent);
                }
            }
        }
        for (&id, &extent) in &found {
            self.all[id].extent = Some(extent);
        }
        Ok(!found.is_empty())
    }

    fn sole_unknown(&self, subscript: &Expr) -> Outcome<Option<SoleUnknown>> {
        let Some(affine) = self.affine(subscript)? else { return Ok(None) };
        let mut unknown = affine.terms.iter().filter(|term| self.known(term.0).is_none());
        match (unknown.next(), unknown.next()) {
            (Some(&(id, step)), None) => Ok(Some((id, step.into(), self.range(&affine, subscript.span)?))),
            _ => Ok(None),
        }
    }

    /// Makes an axis just long enough for what is scattered along it, or checks its declared length.
    fn fit_axis(&mut self, statement: &Statement, subscript: &Expr, axis: IndexId) -> Outcome<()> {
        let affine = self.affine(subscript)?.expect("every named index has an extent");
        let (_, greatest) = self.range(&affine, subscript.span)?;
        let is_empty = subscript.free_indices().iter().any(|index| self.extent(self.id(index)) == 0);
        let needed = if is_empty { 0 } else { to_extent((i128::from(greatest) + 1).max(0), subscript.span)? };
        let length = *self.all[axis].extent.get_or_insert(needed);
        match self.escape(&affine, length, subscript.span)? {
            Some(reaches) if !is_empty => {
                Err(Problem::OutOfBounds { name: statement.name.text.clone(), reaches, length }
                    .at(subscript.span))
            }
            _ => Ok(()),
        }
    }
}

fn to_extent(value: i128, span: Span) -> Outcome<usize> {
    let fitting = i64::try_from(value).ok().and_then(|value| usize::try_from(value).ok());
    fitting.ok_or_else(|| Problem::Overflow.at(span))
}
