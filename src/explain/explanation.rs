//! A plan with the reasons for it.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Alternative, StepTiming, Summary, Timing};
use crate::Result;
use crate::backend::{Action, Watch};
use crate::explore::{Choice, Definition, Derivation, Exploration, Snapshot};
use crate::plan::{Blueprint, Options, Plan, Task};
use crate::rules::{Budget, Saturation};
use crate::tensor::Tensor;

/// [`Plan::analyze`] calls a plan until this time has passed, or it has made this many calls.
const TIMING: (Duration, usize) = (Duration::from_millis(200), 200);

/// A plan beside the others that it beat. It prints as text, in colour with `{:#}`, and serializes to
/// what `sparsegg explain --json` prints. Each `with_` method adds a section.
///
/// ```
/// use sparsegg::{Blueprint, Format, Options, Program, generate};
///
/// let program = Program::parse("B[i,k] = A[i,j] * A[j,k]; y[i] = B[i,k] * x[k]")?;
/// let (a, x) = (generate::uniform(&[500, 500], 5000, &Format::csr(), 1)?, generate::dense(&[500], 2)?);
/// let blueprint = Blueprint::for_tensors(&program, &[("A", &a), ("x", &x)], &Options::new())?;
/// let explanation = blueprint.explain().with_runners_up(2)?;
/// assert!(explanation.as_written.as_ref().is_some_and(|written| written.ratio > 5.0));
/// println!("{explanation}");
/// # Ok::<(), sparsegg::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The chosen plan.
    #[serde(flatten)]
    pub plan: Summary,
    /// The plan that takes each statement as written, if there is one.
    pub as_written: Option<Alternative>,
    /// The plan under the default rules and budget, if the options changed those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_default: Option<Alternative>,
    /// The next best plans, cheapest first, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runners_up: Option<Vec<Alternative>>,
    /// The program and the plan as s-expressions, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    /// The rules that lead from the program to the plan, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derivation: Option<Derivation>,
    /// The CUDA C that the device would compile, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What each rule did.
    pub saturation: Saturation,
    /// The e-graph with the plan's terms marked, if it was asked for.
    #[serde(skip)]
    pub egraph: Option<Snapshot>,
    /// The search again, with its reasons recorded. Made once, for the sections that need it.
    #[serde(skip)]
    replayed: Option<(Vec<Definition>, Choice)>,
    #[serde(skip)]
    pub(super) shows_written: bool,
    #[serde(skip)]
    pub(super) shows_statistics: bool,
    #[serde(skip)]
    pub(super) blueprint: Blueprint,
}

/// A program and its plan, in the notation of rules.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Terms {
    /// Each statement.
    pub written: Vec<Definition>,
    /// Each step.
    pub planned: Vec<Definition>,
}

impl Blueprint {
    /// The plan, beside the cost of the program as written.
    pub fn explain(&self) -> Explanation {
        let options = &self.task.options;
        let usual = Options {
            disabled: Vec::new(),
            user_rules: Vec::new(),
            strict: false,
            budget: Budget::default(),
            ..options.clone()
        };
        let by_default =
            (usual != *options).then(|| Task { options: usual, ..Task::clone(&self.task) }.best());
        // A comparison that cannot be planned takes nothing from the plan that could.
        let beside = |other: Result<Blueprint>| other.ok().map(|other| Alternative::to(self, &other));
        Explanation {
            plan: self.summary(),
            as_written: beside(self.as_written()),
            by_default: by_default.and_then(beside),
            runners_up: None,
            terms: None,
            source: None,
            derivation: None,
            egraph: None,
            replayed: None,
            saturation: self.saturation.clone(),
            shows_written: false,
            shows_statistics: false,
            blueprint: self.clone(),
        }
    }
}

impl Plan {
    /// Explains the plan, with the time and entries measured over some calls on these inputs.
    pub fn analyze(&self, inputs: &[(&str, &Tensor)]) -> Result<Explanation> {
        let blueprint = self.blueprint_for(inputs)?;
        let (mut explanation, began) = (blueprint.explain(), Instant::now());
        let mut timing = Timing { seconds: f64::INFINITY, calls: 0 };
        while timing.calls == 0 || began.elapsed() < TIMING.0 && timing.calls < TIMING.1 {
            let started = Instant::now();
            let outputs = self.run(inputs)?;
            timing = Timing {
                seconds: timing.seconds.min(started.elapsed().as_secs_f64()),
                calls: timing.calls + 1,
            };
            drop(outputs);
            // Reading the clock around each tile takes time, so the steps get a call of their own.
            let mut watch = Watch { measurements: Some(Vec::new()), ..Watch::default() };
            self.run_watched(inputs, &mut [], &mut watch)?;
            let steps = explanation.plan.steps.iter_mut().zip(watch.measurements.unwrap_or_default());
            for (step, measurement) in steps.filter(|(step, _)| !step.constant) {
                let best = step.measured.map_or(f64::INFINITY, |earlier| earlier.seconds);
                let seconds = best.min(measurement.time.as_secs_f64());
                step.measured = Some(StepTiming { seconds, entries: measurement.stored });
            }
        }
        explanation.plan.measured = Some(timing);
        Ok(explanation)
    }
}

impl Explanation {
    /// Adds up to `count` of the next best plans, and why each lost.
    pub fn with_runners_up(self, count: usize) -> Result<Explanation> {
        let others = self.blueprint.runners_up(count)?;
        let runners_up = Some(others.iter().map(|other| Alternative::to(&self.blueprint, other)).collect());
        Ok(Explanation { runners_up, ..self })
    }

    /// Adds the program and the plan as s-expressions.
    pub fn with_terms(mut self) -> Result<Explanation> {
        let (written, choice) = self.replay()?;
        self.terms = Some(Terms { written: written.clone(), planned: choice.terms.clone() });
        Ok(self)
    }

    /// Adds the chain of rules from the program to the plan.
    pub fn with_derivation(mut self) -> Result<Explanation> {
        self.derivation = Some(self.replay()?.1.derivation.clone());
        Ok(self)
    }

    /// Adds the e-graph, which only pages show.
    pub fn with_egraph(mut self) -> Result<Explanation> {
        self.egraph = Some(self.replay()?.1.snapshot.clone());
        Ok(self)
    }

    fn replay(&mut self) -> Result<&(Vec<Definition>, Choice)> {
        let replayed = match self.replayed.take() {
            Some(replayed) => replayed,
            None => {
                let mut exploration = Exploration::of(&self.blueprint);
                let written = exploration.written();
                exploration.finish();
                (written, exploration.choose()?)
            }
        };
        Ok(self.replayed.insert(replayed))
    }

    /// Adds each step's generated loops, or the whole source if the device compiles source.
    /// Library kernels have none.
    pub fn with_code(mut self) -> Explanation {
        if let Some(source) = self.blueprint.source() {
            return Explanation { source: Some(source).filter(|source| !source.is_empty()), ..self };
        }
        for (summary, step) in self.plan.steps.iter_mut().zip(&self.blueprint.schedule.steps) {
            if let Action::Loops(lowered) = &step.action {
                summary.code = Some(lowered.function.to_string());
            }
        }
        self
    }

    /// Prints the steps of the program as written too. Pages and JSON always have them.
    pub fn with_written_steps(self) -> Explanation {
        Explanation { shows_written: true, ..self }
    }

    /// Prints what each rule did too. Pages and JSON always have it.
    pub fn with_statistics(self) -> Explanation {
        Explanation { shows_statistics: true, ..self }
    }
}
