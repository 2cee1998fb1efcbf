//! The rules as plain data.

use serde::Serialize;

use crate::rules::rules;

/// A rule, as `sparsegg rules list` shows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleInfo {
    /// What statistics, derivations and [`Options::disable`](crate::Options::disable) call it.
    pub name: String,
    /// A name that disables it along with its like.
    pub group: &'static str,
    /// Its main cases as the lines of a rule file, or `formula` where that notation cannot say it.
    pub identity: String,
    /// The identity in the notation of programs. Empty for a user's rule, like `example`.
    pub formula: &'static str,
    /// When it applies, and the laws that it assumes.
    pub conditions: String,
    /// A program that it fires on, when `A`, `B` and `C` are large constant sparse matrices and all else is dense.
    pub example: &'static str,
    /// Whether it changes the written grouping, so that strict mode leaves it out.
    pub regroups: bool,
}

/// Every built-in rule.
pub fn catalogue() -> Vec<RuleInfo> {
    let identities = || include_str!("identities.rules").lines();
    rules()
        .map(|rule| {
            let lines: Vec<&str> =
                identities().filter(|line| line.split(' ').nth(1) == Some(rule.name)).collect();
            RuleInfo {
                name: rule.name.into(),
                group: rule.group,
                identity: if lines.is_empty() { rule.identity.into() } else { lines.join("\n") },
                formula: rule.identity,
                conditions: rule.conditions.into(),
                example: rule.example,
                regroups: rule.regroups,
            }
        })
        .collect()
}
