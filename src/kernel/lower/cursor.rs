//! Moving through levels: opening cursors, seeking, and descending.

use super::{Emitter, Scratch};
use crate::element::{DType, Op, Scalar};
use crate::ir::{Expr, Stmt, Var};
use crate::kernel::{Descent, Entry, Scope};
use crate::tensor::{Level, Site};

/// The coordinate of an exhausted cursor.
const EXHAUSTED: i64 = i64::MAX;

/// The presence of a walker that is known to have no entry.
pub fn absent() -> Expr {
    Scalar::truth(false).into()
}

/// Where a walker stands in the last level that it entered.
#[derive(Clone)]
pub struct Place {
    pub position: Expr,
    /// One past the positions that share this coordinate.
    pub end: Expr,
    /// Whether the walker has an entry here. `None` if it is sure to.
    pub present: Option<Expr>,
    /// Whether `position` may be loaded from. It follows from `present`, and is easier to predict.
    pub valid: Option<Expr>,
    /// Whether the values are to be read from the walker's spread row instead.
    pub probed: Option<Expr>,
}

impl Place {
    pub fn root() -> Place {
        Place::at(0.into())
    }

    fn at(position: Expr) -> Place {
        Place { end: position.clone() + 1, position, present: None, valid: None, probed: None }
    }
}

/// A walker's progress through one fibre.
#[derive(Clone)]
pub struct Cursor {
    pub walker: usize,
    pub level: usize,
    pub parent: Place,
    pub at: Var,
    pub end: Expr,
}

impl Cursor {
    pub fn is_live(&self) -> Expr {
        Expr::from(self.at).binary(Op::Lt, self.end.clone())
    }

    pub fn remaining(&self) -> Expr {
        self.end.clone() - self.at
    }
}

/// What a loop knows of a cursor at its current coordinate.
#[derive(Clone)]
pub struct Arrival {
    pub cursor: Cursor,
    /// `None` for a loop's only driver.
    pub present: Option<Expr>,
    /// The first cursor past this coordinate, on a level that may repeat it.
    pub next: Option<Var>,
}

impl Emitter<'_> {
    fn with_level<T>(
        &self,
        walker: usize,
        level: usize,
        parent: &Place,
        ask: impl FnOnce(&Level, &Site) -> T,
    ) -> T {
        let ty = self.operands[walker].ty;
        let extents: Vec<usize> = ty.format.levels().iter().map(|level| ty.shape[level.axis]).collect();
        let site = Site {
            arrays: &self.arrays[walker].levels[level],
            extent: extents[level],
            outer_extents: &extents[..level],
            parent: parent.position.clone(),
            parent_end: parent.end.clone(),
        };
        ask(&ty.format.levels()[level], &site)
    }

    fn named(&self, walker: usize, what: &str) -> String {
        format!("{}_{what}", self.names.reads[walker].name)
    }

    /// Opens a cursor on the fibre under the walker's place, which is empty if the walker is absent.
    pub(super) fn open_cursor(&mut self, walker: usize, level: usize) -> Cursor {
        let parent = self.places[walker].clone();
        let (first, end) = self.with_level(walker, level, &parent, |level, site| level.cursors(site));
        let (at, end) = match parent.present.clone() {
            None => {
                (self.declare(&self.named(walker, "p"), first), self.bind(&self.named(walker, "end"), end))
            }
            Some(present) => {
                let (at, last) =
                    (self.declare(&self.named(walker, "p"), 0), self.declare(&self.named(walker, "end"), 0));
                self.when(present, |emitter| {
                    emitter.set(at, first);
                    emitter.set(last, end);
                });
                (at, last.into())
            }
        };
        Cursor { walker, level, parent, at, end }
    }

    /// A cursor for a `For` over all the entries in the caller's range of a matrix's rows, and where it starts.
    pub(super) fn open_rows(&mut self, walker: usize) -> (Cursor, Expr) {
        let [parent, last] = [Expr::from(Var::START), Expr::from(Var::END) - 1].map(Place::at);
        let (first, _) = self.with_level(walker, 1, &parent, |level, site| level.cursors(site));
        let (_, end) = self.with_level(walker, 1, &last, |level, site| level.cursors(site));
        (Cursor { walker, level: 1, parent, at: self.variable("p", DType::I64), end }, first)
    }

    pub(super) fn coordinate(&self, cursor: &Cursor, at: impl Into<Expr>) -> Expr {
        self.with_level(cursor.walker, cursor.level, &cursor.parent, |level, site| {
            level.coordinate(site, at.into())
        })
    }

    /// The cursor's coordinate, or one beyond every extent.
    pub(super) fn peek(&mut self, cursor: &Cursor) -> Expr {
        let coordinate = self.coordinate(cursor, cursor.at);
        self.guarded(&self.named(cursor.walker, "at"), Some(cursor.is_live()), coordinate, EXHAUSTED.into())
    }

    /// Gallops to the first coordinate that is not below `target`, in time logarithmic in the distance.
    pub(super) fn seek(&mut self, cursor: &Cursor, target: &Expr) {
        let behind = self.coordinate(cursor, cursor.at).binary(Op::Lt, target.clone());
        self.when(cursor.is_live(), |emitter| {
            emitter.when(behind, |emitter| {
                let (stride, high) =
                    (emitter.declare("stride", 1), emitter.declare("high", cursor.end.clone()));
                let body = emitter.block(|emitter| {
                    let ahead = emitter.bind("ahead", Expr::from(cursor.at) + stride);
                    emitter.break_if(ahead.clone().binary(Op::Ge, high));
                    let reached = emitter.coordinate(cursor, ahead.clone()).binary(Op::Ge, target.clone());
                    emitter.when(reached, |emitter| {
                        emitter.set(high, ahead.clone());
                        emitter.push(Stmt::Break);
                    });
                    emitter.set(cursor.at, ahead);
                    emitter.set(stride, Expr::from(stride) * 2);
                });
                emitter.push(Stmt::Loop(body));
                emitter.narrow(cursor, high, target);
            });
        });
    }

    /// The same by bisection, for a target that may be anywhere.
    pub(super) fn bisect(&mut self, cursor: &Cursor, target: &Expr) {
        let high = self.declare("high", cursor.end.clone());
        self.set(cursor.at, Expr::from(cursor.at) - 1);
        self.narrow(cursor, high, target);
    }

    /// Finishes a search whose answer lies after the cursor, and at `high` or before.
    fn narrow(&mut self, cursor: &Cursor, high: Var, target: &Expr) {
        let body = self.block(|emitter| {
            emitter.break_if((Expr::from(high) - cursor.at).binary(Op::Le, 1));
            let middle = emitter.bind("middle", (Expr::from(cursor.at) + high) / 2);
            let below = emitter.coordinate(cursor, middle.clone()).binary(Op::Lt, target.clone());
            let below = emitter.bind("below", below);
            emitter.set(cursor.at, below.clone().select(middle.clone(), cursor.at));
            emitter.set(high, below.select(high, middle));
        });
        self.push(Stmt::Loop(body));
        self.set(cursor.at, high);
    }

    /// A copy of the cursor that moves on its own.
    pub(super) fn fork(&mut self, cursor: &Cursor) -> Cursor {
        Cursor { at: self.declare(&self.named(cursor.walker, "q"), cursor.at), ..cursor.clone() }
    }

    pub(super) fn break_if(&mut self, condition: Expr) {
        self.when(condition, |emitter| emitter.push(Stmt::Break));
    }

    /// Notes a cursor that is not behind `coordinate`, and stands at `found`.
    pub(super) fn arrive(&mut self, cursor: &Cursor, found: Option<Expr>, coordinate: &Expr) -> Arrival {
        let name = self.named(cursor.walker, "here");
        let present = found.map(|found| self.bind(&name, found.binary(Op::Eq, coordinate.clone())));
        let next = (!self.operands[cursor.walker].is_unique(cursor.level)).then(|| {
            let next = self.fork(cursor);
            self.seek(&next, &(coordinate.clone() + 1));
            next.at
        });
        Arrival { cursor: cursor.clone(), present, next }
    }

    /// Moves a cursor past the coordinate that it arrived at.
    pub(super) fn advance(&mut self, Arrival { cursor, present, next }: &Arrival) {
        let step = present.clone().map_or(1.into(), |present| Expr::apply(Op::Cast(DType::I64), [present]));
        self.set(cursor.at, next.map_or(Expr::from(cursor.at) + step, Expr::from));
    }

    fn enter(&mut self, Arrival { cursor, present, next }: &Arrival) {
        if *present == Some(absent()) {
            self.places[cursor.walker].present = Some(absent());
            return;
        }
        let valid = present.as_ref().map(|_| cursor.is_live());
        let position = self.with_level(cursor.walker, cursor.level, &cursor.parent, |level, site| {
            level.position(site, cursor.at.into())
        });
        let needs_guard = valid.clone().filter(|_| !matches!(position, Expr::Var(_)));
        let position = self.guarded(&self.named(cursor.walker, "pos"), needs_guard, position, 0.into());
        let end = next.map_or(position.clone() + 1, Expr::from);
        self.places[cursor.walker] = Place { position, end, present: present.clone(), valid, probed: None };
    }

    /// Makes a scope's descents, given its loop's cursors. The `probed` walker stays where it is.
    pub(super) fn descend(&mut self, scope: &Scope, arrivals: &[Arrival], probed: Option<usize>) {
        for &Descent { walker, level, entry } in &scope.descents {
            let subscript = self.subscript(self.operands[walker].path(self.kernel, walker)[level]);
            match entry {
                _ if probed == Some(walker) => self.places[walker].probed = Some(subscript),
                Entry::Locate => {
                    let parent = self.places[walker].clone();
                    let position =
                        self.with_level(walker, level, &parent, |level, site| level.locate(site, subscript));
                    let position =
                        self.bind(&self.named(walker, "pos"), position.expect("a full level can locate"));
                    self.places[walker] =
                        Place { present: parent.present, valid: parent.valid, ..Place::at(position) };
                }
                Entry::Iterate => {
                    let arrival = arrivals.iter().find(|arrival| arrival.cursor.walker == walker);
                    self.enter(arrival.expect("the loop opened a cursor for each iterated level"));
                }
                Entry::Search => {
                    let (cursor, target) = (self.open_cursor(walker, level), self.bind("wanted", subscript));
                    self.bisect(&cursor, &target);
                    let found = self.peek(&cursor);
                    let arrival = self.arrive(&cursor, Some(found), &target);
                    self.enter(&arrival);
                }
            }
        }
    }

    /// Copies the walker's last fibre to a dense row for each of its reads, or restores their fill.
    pub(super) fn write_spread(&mut self, walker: usize, copy: bool) {
        let level = self.operands[walker].depth() - 1;
        let cursor = self.open_cursor(walker, level);
        let each = Cursor { at: self.variable("p", DType::I64), ..cursor.clone() };
        let body = self.block(|emitter| {
            emitter.enter(&Arrival { cursor: each.clone(), present: None, next: None });
            let at = emitter.coordinate(&each, each.at);
            for read in (0..emitter.operands.len()).filter(|&read| emitter.nest.walkers[read] == walker) {
                let ty = emitter.operands[read].ty;
                let array = emitter.spread[read].unwrap_or_else(|| {
                    let len = ty.shape[ty.format.levels()[level].axis];
                    emitter.scratch(emitter.named(read, "row"), Scratch::Row { len, fill: ty.fill })
                });
                emitter.spread[read] = Some(array);
                let value = if copy { emitter.read(read).expr } else { ty.fill.into() };
                emitter.push(Stmt::Store { array, at: at.clone(), value, fold: None });
            }
        });
        self.push(Stmt::For {
            var: each.at,
            start: cursor.at.into(),
            end: cursor.end,
            independent: false,
            body,
        });
    }
}
