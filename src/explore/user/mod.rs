//! Users' rules: read from a file, checked, and handed to the optimizer.

mod apply;
mod check;
mod matching;
mod mistake;
mod parse;
mod pattern;
mod scope;
mod source;

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use symbolic_expressions::Sexp;

use self::apply::Law;
use self::mistake::{Mistake, mistake};
use self::parse::{parse, text_of};
use self::pattern::MOST_TYPINGS;
use self::scope::Scope;
use super::{Counterexample, RuleError, RuleInfo};
use crate::rules::{Form, Rewriter, UserRule, rules};
use crate::{Options, Result, interrupt, io};

const MOST_BYTES: usize = 1 << 20;
const MOST_RULES: usize = 1000;

/// Rules that are well formed, but not yet checked.
///
/// ```
/// use sparsegg::{Options, explore::RuleFile};
///
/// let sound = RuleFile::parse("mine.rules", "(rule log-exp (log (exp ?x)) ?x)")?;
/// let options = Options::new().rules(&sound.check()?);
///
/// let unsound = RuleFile::parse("mine.rules", "(rule exp-log (exp (log ?x)) ?x)")?;
/// assert!(unsound.check().unwrap_err().to_string().contains("?x: f64 = -1"));
/// # Ok::<(), sparsegg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuleFile {
    name: String,
    rules: Vec<Stated>,
}

#[derive(Clone, Debug)]
struct Stated {
    line: usize,
    /// The rule on one line, and just its conditions.
    text: String,
    conditions: Option<String>,
    law: Arc<Law>,
}

/// The outcome of one rule's check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleReport {
    /// The rule's name.
    pub name: String,
    /// Where it starts in its file.
    pub line: usize,
    /// How many sets of random tensors it was tried on.
    pub trials: usize,
    /// The element types that its sides can have.
    pub types: Vec<&'static str>,
    /// Nothing if it passed.
    pub counterexample: Option<Counterexample>,
}

/// Rules that have passed their check, for [`Options::rules`].
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    rules: Vec<(RuleInfo, UserRule)>,
}

fn stated(line: usize, sexp: &Sexp) -> Result<Stated, Mistake> {
    let rule = parse(sexp)?;
    let scope = Scope::of(&rule)?;
    let typings = match rule.typings() {
        None => {
            return mistake(
                "",
                format!("the rule has over {MOST_TYPINGS} mixes of element types; add `type` conditions"),
            );
        }
        Some(none) if none.is_empty() => {
            return mistake("", "no element types fit both sides and the conditions");
        }
        Some(typings) => typings,
    };
    let conditions = sexp.list().ok().and_then(|items| items.get(4)).map(text_of);
    Ok(Stated { line, text: text_of(sexp), conditions, law: Arc::new(Law { rule, scope, typings }) })
}

impl RuleFile {
    /// Parses the text of a rule file. `name` is what errors call it.
    pub fn parse(name: &str, text: &str) -> Result<RuleFile> {
        let malformed = |(line, cause)| RuleError::Malformed { file: name.into(), line, cause };
        if text.len() > MOST_BYTES {
            return Err(malformed((1, format!("a rule file may have at most {MOST_BYTES} bytes"))).into());
        }
        let text = io::normalized(text);
        let entries = source::entries(&text).map_err(malformed)?;
        if let Some(excess) = entries.get(MOST_RULES) {
            return Err(
                malformed((excess.line(), format!("a file may have at most {MOST_RULES} rules"))).into()
            );
        }
        let read = |entry: &source::Entry| {
            stated(entry.line(), &entry.sexp()).map_err(|mistake| entry.locate(mistake))
        };
        Ok(RuleFile { name: name.into(), rules: entries.iter().map(read).try_collect().map_err(malformed)? })
    }

    /// Reads and parses a rule file.
    pub fn read(path: impl AsRef<Path>) -> Result<RuleFile> {
        let path = path.as_ref();
        RuleFile::parse(&path.display().to_string(), &io::read_source(path, MOST_BYTES)?)
    }

    /// Checks each rule in turn on seeded random tensors. Passing is evidence, not proof.
    pub fn reports(&self) -> impl ExactSizeIterator<Item = RuleReport> {
        self.rules.iter().map(|Stated { line, law, .. }| {
            let Ok((trials, counterexample)) = check::check(law, || Ok::<(), Infallible>(()));
            let types = law.typings.iter().map(|typing| typing.result.name()).unique().collect();
            RuleReport { name: law.rule.name.clone(), line: *line, trials, types, counterexample }
        })
    }

    /// Refuses a rule with the name of a built-in rule or group.
    pub fn check_names(&self) -> Result<()> {
        let is_taken = |name: &str| name == UserRule::GROUP || rules().any(|rule| rule.goes_by(name));
        let Some(Stated { line, law, .. }) = self.rules.iter().find(|stated| is_taken(&stated.law.rule.name))
        else {
            return Ok(());
        };
        let cause = format!("`{}` is the name of a built-in rule or group", law.rule.name);
        Err(RuleError::Malformed { file: self.name.clone(), line: *line, cause }.into())
    }

    /// The rules, unless one is unsound or fails [`check_names`](RuleFile::check_names).
    ///
    /// Rules with the same name become the cases of one rule.
    pub fn check(&self) -> Result<RuleSet> {
        self.check_names()?;
        for &Stated { line, ref law, .. } in &self.rules {
            if let (_, Some(counterexample)) = check::check(law, interrupt::check)? {
                let (file, name) = (self.name.clone(), law.rule.name.clone());
                return Err(
                    RuleError::Unsound { file, line, name, counterexample: counterexample.into() }.into()
                );
            }
        }
        let names = self.rules.iter().map(|stated| &stated.law.rule.name).unique();
        Ok(RuleSet { rules: names.map(|name| self.rule_named(name)).collect() })
    }

    fn rule_named(&self, name: &str) -> (RuleInfo, UserRule) {
        let cases = self.rules.iter().filter(|stated| stated.law.rule.name == name).collect_vec();
        let laws = cases.iter().map(|case| case.law.clone()).collect_vec();
        let info = RuleInfo {
            name: name.into(),
            group: UserRule::GROUP,
            identity: cases.iter().map(|case| &case.text).join("\n"),
            formula: "",
            conditions: cases
                .iter()
                .map(|case| case.conditions.as_deref().unwrap_or("always"))
                .unique()
                .join("; "),
            example: "",
            regroups: laws.iter().any(|law| law.rule.regroups()),
        };
        let rewrite = move |rewriter: &mut Rewriter, form: &Form| {
            laws.iter().flat_map(|law| law.rewrite(rewriter, form)).collect()
        };
        let rule = UserRule {
            name: name.into(),
            text: info.identity.clone(),
            regroups: info.regroups,
            rewrite: Arc::new(rewrite),
        };
        (info, rule)
    }
}

impl RuleSet {
    /// Its rules, whose group is `user`.
    pub fn catalogue(&self) -> Vec<RuleInfo> {
        self.rules.iter().map(|(info, _)| info.clone()).collect()
    }
}

impl Options {
    /// Adds rules of your own. They can be disabled by name, or all together as `user`.
    pub fn rules(mut self, rules: &RuleSet) -> Options {
        for (_, rule) in &rules.rules {
            if !self.user_rules.contains(rule) {
                self.user_rules.push(rule.clone());
            }
        }
        self
    }
}
