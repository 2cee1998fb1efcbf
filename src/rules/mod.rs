//! The e-graph and its rules. Rules preserve meaning; which of the equal terms runs is the extractor's choice.

mod analysis;
mod distribute;
mod expand;
mod fill;
mod formats;
mod graph;
mod guarded;
mod kernels;
mod load;
mod masks;
mod order;
mod polynomial;
mod rewriter;
mod saturate;
mod simplify;
mod sparsity;
mod term;

use std::sync::Arc;

pub use analysis::{Facts, Knowledge, inverse, unit};
pub use graph::Graph;
pub use kernels::{Roles, roles};
pub use load::load;
pub use rewriter::Rewriter;
pub use saturate::{Budget, Round, RuleCounts, Saturation, Saturator};
pub use sparsity::{Sparsity, Spread};
pub use term::{Axes, Form, Head, Operand, Placement, Rarity, Term};

/// Rules run phase by phase, so that the many groupings of a product are not each rewritten again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Algebra,
    Order,
    Kernels,
}

/// Returns terms that may stand for the given one.
pub type Rewrite = dyn Fn(&mut Rewriter, &Form) -> Vec<Form> + Send + Sync;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Returns terms equal to the given one.
    Rewrite(Phase, fn(&mut Rewriter, &Form) -> Vec<Form>),
    /// Offers a placement for each class that the test accepts.
    Offer(Placement, fn(&Facts) -> bool),
    /// A rewrite made at run time, which runs with the algebra.
    User { rewrite: &'a Rewrite, one_way: bool },
}

/// A named identity between terms.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub name: &'a str,
    pub group: &'static str,
    pub identity: &'static str,
    /// When it applies, and the laws that it assumes.
    pub conditions: &'static str,
    /// A program that it fires on, when `A`, `B` and `C` are large constant sparse matrices and all else is dense.
    pub example: &'static str,
    /// Whether it changes the written grouping, and so rounding. Strict mode leaves these out.
    pub regroups: bool,
    pub action: Action<'a>,
}

/// Every built-in rule.
pub fn rules() -> impl Iterator<Item = &'static Rule<'static>> {
    let tables = [
        simplify::RULES,
        masks::RULES,
        distribute::RULES,
        expand::RULES,
        fill::RULES,
        order::RULES,
        kernels::RULES,
        formats::RULES,
    ];
    tables.into_iter().flatten()
}

impl Rule<'_> {
    /// Whether this is its name or its group's.
    pub fn goes_by(&self, name: &str) -> bool {
        self.name == name || self.group == name
    }
}

/// A rule from a rule file. Its text is its identity, as a key.
#[derive(Clone)]
pub struct UserRule {
    pub name: String,
    pub text: String,
    pub regroups: bool,
    pub rewrite: Arc<Rewrite>,
}

impl UserRule {
    pub const GROUP: &str = "user";

    /// It is one way, since its left side may overflow where its right side does not.
    pub fn rule(&self) -> Rule<'_> {
        let action = Action::User { rewrite: &*self.rewrite, one_way: true };
        let (name, group, regroups) = (&*self.name, Self::GROUP, self.regroups);
        Rule { name, group, identity: "", conditions: "", example: "", regroups, action }
    }
}

impl PartialEq for UserRule {
    fn eq(&self, other: &UserRule) -> bool {
        self.text == other.text
    }
}

impl Eq for UserRule {}

impl std::hash::Hash for UserRule {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl std::fmt::Debug for UserRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}
