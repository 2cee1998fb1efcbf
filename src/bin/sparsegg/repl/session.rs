//! The inputs, statements and options that a session has gathered.

use std::path::Path;

use itertools::Itertools;
use sparsegg::explore::{Exploration, RuleInfo, RuleSet, catalogue};
use sparsegg::io::StagedFiles;
use sparsegg::{FormatSpec, PlanError, Program, Tensor};

use super::commands::Command;
use super::stepping;
use crate::args::{InputArgs, Named, PlanningArgs};
use crate::failure::{Failure, Outcome};
use crate::inputs::Input;
use crate::job::Job;
use crate::outputs::Contents;
use crate::terminal::print;
use crate::{explain, outputs, rules};

#[derive(Clone)]
pub struct Session {
    inputs: Vec<(String, Input)>,
    /// The formats that a plan applies.
    formats: Vec<(String, FormatSpec)>,
    /// Each statement's name and text.
    statements: Vec<(String, String)>,
    /// The name of the statement that was typed last.
    latest: Option<String>,
    planning: PlanningArgs,
    /// From its rule files.
    rule_sets: Vec<RuleSet>,
    /// The search that `:step` is partway through. Any change to the rest ends it.
    exploration: Option<Exploration>,
}

/// Replaces the item with this name, or else adds one.
fn set<T>(items: &mut Vec<(String, T)>, name: String, item: T) {
    match items.iter_mut().find(|(own, _)| *own == name) {
        Some((_, old)) => *old = item,
        None => items.push((name, item)),
    }
}

impl Session {
    pub fn new(inputs: &InputArgs, planning: PlanningArgs) -> Outcome<Session> {
        let rule_sets = checked_rules(&planning)?;
        let mut session = Session {
            inputs: Vec::new(),
            formats: Vec::new(),
            statements: Vec::new(),
            latest: None,
            planning,
            rule_sets,
            exploration: None,
        };
        session.load(inputs)?;
        Ok(session)
    }

    pub fn names(&self) -> Vec<String> {
        self.inputs
            .iter()
            .map(|(name, _)| name)
            .chain(self.statements.iter().map(|(name, _)| name))
            .cloned()
            .collect()
    }

    /// Adds a line's statements and shows the last one's value. A mistake changes nothing.
    pub fn enter(&mut self, line: &str) -> Outcome {
        let code = line.split_once('#').map_or(line, |(code, _)| code);
        let (mut changed, mut latest) = (self.clone(), None);
        for text in code.split(';').map(str::trim).filter(|text| !text.is_empty()) {
            if self.names().iter().any(|name| name == text) {
                return self.show(text);
            }
            // On its own first, so that a mistake points into what was just typed.
            let name = Program::parse(text)?.outputs().join("");
            changed.inputs.retain(|(own, _)| *own != name);
            set(&mut changed.statements, name.clone(), text.into());
            latest = Some(name);
        }
        if let Some(name) = &latest {
            changed.show(name)?;
            *self = Session { latest, exploration: None, ..changed };
        }
        Ok(())
    }

    pub fn obey(&mut self, command: Command) -> Outcome {
        match command {
            Command::Load { sources, mut inputs } => {
                inputs.inputs.extend(sources);
                self.load(&inputs)
            }
            Command::List => {
                self.inputs.iter().try_for_each(|(name, input)| describe(name, input))?;
                self.statements.iter().try_for_each(|(_, text)| print(text))
            }
            Command::Show { name } => self.show(&name),
            Command::Save { file } => {
                StagedFiles::check(&file.value)?;
                let tensor = self.value(&file.name, std::slice::from_ref(&file))?;
                outputs::publish(&[(Path::new(&file.value), Contents::Tensor(&tensor, self.threads()))], None)
            }
            Command::Drop { names } => {
                let known = self.names();
                for name in &names {
                    PlanError::find("input or statement", name, known.iter().map(String::as_str))?;
                }
                names.iter().for_each(|name| self.forget(name));
                Ok(())
            }
            Command::Explain { name, shown } => explain::show(&self.job(name.as_deref())?, &shown),
            // An interrupted round is incomplete, so the search starts again.
            Command::Step { rounds } => {
                stepping::step(self.exploration()?, rounds).inspect_err(|_| self.exploration = None)
            }
            Command::Egraph => stepping::show_egraph(self.exploration()?),
            Command::Rewind => {
                self.exploration = None;
                Ok(())
            }
            Command::Rules { names } if names.is_empty() => {
                stepping::show_switches(&self.rules(), &self.planning)
            }
            Command::Rules { names } => rules::list(self.rules(), &names, false),
            Command::Use { file } => {
                let rules = self.planning.rules.iter().cloned().chain([file]).unique().collect();
                self.replan(PlanningArgs { rules, ..self.planning.clone() })
            }
            Command::Disable { names } => {
                let disable = self.planning.disable.iter().cloned().chain(names).unique().collect();
                self.replan(PlanningArgs { disable, ..self.planning.clone() })
            }
            Command::Enable { names } => {
                if let Some(name) = names.iter().find(|name| !self.planning.disable.contains(name)) {
                    return Err(Failure::NotDisabled { name: name.clone(), disabled: self.disabled() });
                }
                let mut planning = self.planning.clone();
                planning.disable.retain(|name| !(names.is_empty() || names.contains(name)));
                self.replan(planning)
            }
            Command::Options(planning) => self.replan(planning),
            Command::Quit => Ok(()),
        }
    }

    fn exploration(&mut self) -> Outcome<&mut Exploration> {
        let exploration = match self.exploration.take() {
            Some(begun) => begun,
            None => self.job(None)?.planned(Exploration::for_tensors, Exploration::new)?,
        };
        Ok(self.exploration.insert(exploration))
    }

    fn threads(&self) -> usize {
        self.planning.options(&[]).thread_count()
    }

    /// The built-in rules, and then the user's.
    pub fn rules(&self) -> Vec<RuleInfo> {
        catalogue().into_iter().chain(self.rule_sets.iter().flat_map(RuleSet::catalogue)).collect()
    }

    fn disabled(&self) -> String {
        if self.planning.disable.is_empty() { "none".into() } else { self.planning.disable.join(", ") }
    }

    fn replan(&mut self, planning: PlanningArgs) -> Outcome {
        self.rule_sets = checked_rules(&planning)?;
        (self.planning, self.exploration) = (planning, None);
        let own = self.rule_sets.iter().flat_map(RuleSet::catalogue).map(|rule| rule.name).join(", ");
        let own = if own.is_empty() { own } else { format!("your rules: {own}; ") };
        print(format_args!("{own}disabled rules: {}", self.disabled()))
    }

    fn forget(&mut self, name: &str) {
        self.inputs.retain(|(own, _)| own != name);
        self.formats.retain(|(own, _)| own != name);
        self.statements.retain(|(own, _)| own != name);
        self.latest.take_if(|latest| latest == name);
        self.exploration = None;
    }

    fn load(&mut self, args: &InputArgs) -> Outcome {
        for Named { name, .. } in args.fills.iter().chain(&args.dtypes) {
            PlanError::find("input to load", name, args.inputs.iter().map(|input| input.name.as_str()))?;
        }
        let (inputs, formats) = args.load(self.threads())?;
        for (name, input) in inputs {
            describe(&name, &input)?;
            self.forget(&name);
            self.inputs.push((name, input));
        }
        formats.into_iter().for_each(|(name, format)| set(&mut self.formats, name, format));
        Ok(())
    }

    /// The job whose one output is a statement, by default the latest. It has only the statements that this needs.
    fn job(&self, name: Option<&str>) -> Outcome<Job> {
        let last = self.statements.last().map(|(name, _)| name.as_str());
        let name = name.or(self.latest.as_deref()).or(last).ok_or(Failure::NoProgram)?;
        PlanError::find("statement", name, self.statements.iter().map(|(name, _)| name.as_str()))?;
        let mut texts = Vec::new();
        self.gather(name, &mut Vec::new(), &mut texts)?;
        let program = Program::parse(&texts.join("\n"))?;
        let input = |name: &str| {
            let loaded = self.inputs.iter().find(|(own, _)| own == name).cloned();
            loaded.ok_or_else(|| Failure::Missing { name: name.into(), how: ":load" })
        };
        let mut planning = self.planning.clone();
        planning.constant.retain(|constant| program.inputs().contains(&constant.as_str()));
        let formats =
            self.formats.iter().filter(|(own, _)| own == name || program.inputs().contains(&own.as_str()));
        let options = formats.fold(planning.options(&self.rule_sets), |options, (name, format)| {
            options.format(name, format.clone())
        });
        Ok(Job {
            inputs: program.inputs().map(input).try_collect()?,
            program,
            options,
            constants: planning.constant,
        })
    }

    /// Lists a statement after those that it reads. The parser reports a cycle, as a name used before it is assigned.
    fn gather<'s>(&'s self, name: &str, seen: &mut Vec<&'s str>, texts: &mut Vec<&'s str>) -> Outcome {
        let Some((name, text)) = self.statements.iter().find(|(own, _)| own == name && !seen.contains(&name))
        else {
            return Ok(());
        };
        seen.push(name);
        let reads = Program::parse(text)?.inputs().map(String::from).collect_vec();
        reads.iter().try_for_each(|read| self.gather(read, seen, texts))?;
        texts.push(text);
        Ok(())
    }

    /// `files` are those that the value will be written to.
    fn value(&self, name: &str, files: &[Named]) -> Outcome<Tensor<'static>> {
        match self.inputs.iter().find(|(own, _)| own == name) {
            Some((_, input)) => input.tensor(name).cloned(),
            None => Ok(self.job(Some(name))?.run(files)?[name].clone()),
        }
    }

    /// Previews a value, or shows its plan if it rests on a description.
    fn show(&self, name: &str) -> Outcome {
        match self.value(name, &[]) {
            Err(Failure::OnlyDescribed(input)) if input != name => print(self.job(Some(name))?.blueprint()?),
            value => print(value?.preview(name)?),
        }
    }
}

/// Reads the rule files, and refuses options that no program could be planned with.
fn checked_rules(planning: &PlanningArgs) -> Outcome<Vec<RuleSet>> {
    let rule_sets = planning.rule_sets()?;
    let options = PlanningArgs { constant: Vec::new(), ..planning.clone() }.options(&rule_sets);
    options.check(&Program::parse("nothing = 0")?)?;
    Ok(rule_sets)
}

fn describe(name: &str, input: &Input) -> Outcome {
    let note = if input.tensor(name).is_ok() { "" } else { ", only described" };
    print(format_args!("{name}: {}{note}", input.description()?))
}
