use super::PlanError;
use crate::Result;
use crate::backend::{Device, Hazard, Hazards};
use crate::lang::Program;
use crate::pool::{MOST_THREADS, default_threads};
use crate::rules::{Budget, Rule, UserRule, rules};
use crate::tensor::FormatSpec;

/// How to plan a program. Each method changes one setting.
///
/// ```
/// let options = sparsegg::Options::new().constant("A").calls(1000).threads(1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub(crate) constant: Vec<String>,
    pub(crate) calls: Option<u64>,
    pub(crate) formats: Vec<(String, FormatSpec)>,
    pub(crate) threads: Option<usize>,
    pub(crate) device: Device,
    pub(crate) strict: bool,
    pub(crate) disabled: Vec<String>,
    pub(crate) user_rules: Vec<UserRule>,
    pub(crate) budget: Budget,
    pub(crate) memory: Option<u64>,
    pub(crate) checked: bool,
    pub(crate) forces_expansions: bool,
    /// The hazards that a fallback plan must avoid.
    pub(crate) hazards: Hazards,
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Promises that an input will not change. The plan keeps its own copy, and does the work
    /// that depends only on constants once.
    pub fn constant(mut self, input: impl Into<String>) -> Options {
        self.constant.push(input.into());
        self
    }

    /// Estimates how often the plan will run, so that it can pay once for a better format.
    /// The default is 1,000 if any input is constant, and else 1.
    pub fn calls(self, calls: u64) -> Options {
        Options { calls: Some(calls), ..self }
    }

    /// Stores an input in a format before planning, or sets an output's format.
    pub fn format(mut self, name: impl Into<String>, format: impl Into<FormatSpec>) -> Options {
        self.formats.push((name.into(), format.into()));
        self
    }

    /// The most threads to use. The default is `RAYON_NUM_THREADS`, or else all cores.
    pub fn threads(self, threads: usize) -> Options {
        Options { threads: Some(threads), ..self }
    }

    /// Where the plan runs.
    pub fn device(self, device: Device) -> Options {
        Options { device, ..self }
    }

    /// Keeps the written grouping of sums and products.
    pub fn strict(self, strict: bool) -> Options {
        Options { strict, ..self }
    }

    /// Leaves out a rule, or a group of rules.
    pub fn disable(mut self, rule_or_group: impl Into<String>) -> Options {
        self.disabled.push(rule_or_group.into());
        self
    }

    /// Limits the search for equal programs.
    pub fn budget(self, budget: Budget) -> Options {
        Options { budget, ..self }
    }

    /// The most bytes that the plan's own tensors may take. The default is what the device has.
    pub fn memory(self, bytes: u64) -> Options {
        Options { memory: Some(bytes), ..self }
    }

    /// Makes generated code check every access, and divides even the smallest job among threads
    /// and tiles. It is slower, and only finds faults in this crate.
    pub fn checked(self, checked: bool) -> Options {
        Options { checked, ..self }
    }

    /// Takes every expansion that applies, however little work it saves, so that small tests reach them.
    #[doc(hidden)]
    pub fn force_expansions(self, forces_expansions: bool) -> Options {
        Options { forces_expansions, ..self }
    }

    /// Plans as the fallback for `hazard` does, apart from the widening and the rules that it disables.
    #[doc(hidden)]
    pub fn avoid(self, hazard: Hazard) -> Options {
        Options { hazards: self.hazards.with(hazard), ..self }
    }

    /// The number of threads that applies.
    #[doc(hidden)]
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(default_threads)
    }

    pub(crate) fn call_count(&self) -> u64 {
        self.calls.unwrap_or(if self.constant.is_empty() { 1 } else { 1000 })
    }

    pub(crate) fn is_constant(&self, input: &str) -> bool {
        self.constant.iter().any(|name| name == input)
    }

    pub(crate) fn format_of(&self, name: &str) -> Option<&FormatSpec> {
        self.formats.iter().rev().find(|(own, _)| own == name).map(|(_, format)| format)
    }

    fn known_rules(&self) -> impl Iterator<Item = Rule<'_>> {
        let built_in = rules().map(|rule| -> &Rule { rule });
        self.user_rules.iter().map(UserRule::rule).chain(built_in.copied())
    }

    pub(crate) fn enabled_rules(&self) -> Vec<Rule<'_>> {
        let is_disabled = |rule: &Rule| self.disabled.iter().any(|name| rule.goes_by(name));
        self.known_rules().filter(|rule| !(is_disabled(rule) || self.strict && rule.regroups)).collect()
    }

    /// Refuses names and values that are wrong for a program, as planning would, but needs no inputs.
    pub fn check(&self, program: &Program) -> Result<()> {
        for name in &self.constant {
            PlanError::find("input", name, program.inputs())?;
        }
        for (name, _) in &self.formats {
            PlanError::find("input or output", name, program.inputs().chain(program.outputs()))?;
        }
        if let Some(name) =
            self.disabled.iter().find(|name| !self.known_rules().any(|rule| rule.goes_by(name)))
        {
            return Err(PlanError::UnknownRule(name.clone()).into());
        }
        for (option, given, most) in [
            ("threads", self.thread_count() as u64, MOST_THREADS as u64),
            ("calls", self.call_count(), u64::MAX),
        ] {
            if !(1..=most).contains(&given) {
                return Err(PlanError::OutOfRange { option, most, given }.into());
            }
        }
        Ok(())
    }
}

impl std::str::FromStr for Device {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Device> {
        let found = Device::NAMED.iter().find(|named| named.0 == name);
        Ok(found.ok_or_else(|| PlanError::UnknownDevice(name.into()))?.1)
    }
}
