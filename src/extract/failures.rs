//! Remembers which classes cannot be computed while some of their own readers are being solved.
//!
//! An e-graph has cycles, and a class that is being solved cannot serve as its own operand. Without this cache, the
//! search would repeat each such failure once for every path that leads to it.

use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Extractor;
use crate::interrupt;

/// What was tried for a class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Attempt {
    Solve,
    Inline,
}

#[derive(Default)]
pub struct Failures {
    /// For each attempt that failed, the active classes that it ran into. It fails again while all of them are active.
    causes: FxHashMap<(Id, Attempt), Vec<Id>>,
    /// The active classes that the attempts under way have run into.
    encountered: Vec<Id>,
}

impl Extractor<'_> {
    /// Runs `search` with `class` active, unless it is known to fail.
    pub(super) fn attempt<T>(
        &mut self,
        class: Id,
        kind: Attempt,
        search: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let Failures { causes, encountered } = &mut self.failures;
        if self.active.contains(&class) {
            encountered.push(class);
            return None;
        } else if let Some(causes) =
            causes.get(&(class, kind)).filter(|causes| causes.iter().all(|cause| self.active.contains(cause)))
        {
            encountered.extend(causes);
            return None;
        }
        interrupt::check().ok()?;
        let start = encountered.len();
        self.active.push(class);
        let result = super::with_room(|| search(self));
        self.active.pop();
        let Failures { causes, encountered } = &mut self.failures;
        let outer =
            encountered.drain(start..).filter(|cause| self.active.contains(cause)).unique().collect_vec();
        if result.is_none() && !outer.is_empty() {
            encountered.extend(&outer);
            causes.insert((class, kind), outer);
        }
        result
    }
}
