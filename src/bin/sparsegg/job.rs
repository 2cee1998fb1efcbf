//! A program with its inputs and options: what every command that plans starts from.

use std::path::PathBuf;

use itertools::Itertools;
use sparsegg::explore::{RuleFile, RuleSet};
use sparsegg::io::StagedFiles;
use sparsegg::{
    Blueprint, Budget, Description, Error, FormatSpec, Options, Outputs, Plan, PlanError, Program, Tensor,
    TensorType, with_threads,
};

use crate::args::{InputArgs, JobArgs, Named, PlanningArgs};
use crate::failure::{Failure, Outcome};
use crate::inputs::{Input, Storage};
use crate::source::Source;
use crate::terminal::with_progress;

pub type ByName<T> = Vec<(String, T)>;

pub struct Job {
    pub program: Program,
    pub inputs: ByName<Input>,
    pub options: Options,
    /// The inputs that a plan keeps, and is not passed again.
    pub constants: Vec<String>,
}

/// Does some work on a program given as text or by its file, whose name then shows in any mistake.
pub fn with_program<T>(argument: &str, work: impl FnOnce(Program) -> Outcome<T>) -> Outcome<T> {
    let path = PathBuf::from(argument);
    // Every program has a `=`, and one could end in `.sg` inside a comment.
    let is_file = if argument.ends_with(".sg") {
        !argument.contains('=') || path.exists()
    } else {
        !argument.contains('=') && path.exists()
    };
    if !is_file {
        return work(Program::parse(argument)?);
    }
    let done = Program::read(&path).map_err(Failure::from).and_then(work);
    done.map_err(|failure| match failure {
        Failure::Library(Error::Program(cause)) => Failure::InProgramFile { path, cause },
        other => other,
    })
}

impl PlanningArgs {
    /// Reads and checks the rule files.
    pub fn rule_sets(&self) -> Outcome<Vec<RuleSet>> {
        let check = |path: &PathBuf| {
            with_progress(format_args!("checking {}", path.display()), || RuleFile::read(path)?.check())
        };
        Ok(self.rules.iter().map(check).try_collect()?)
    }

    pub fn options(&self, rule_sets: &[RuleSet]) -> Options {
        let usual = Budget::default();
        let budget = Budget {
            terms: self.max_terms.unwrap_or(usual.terms),
            rounds: self.max_rounds.unwrap_or(usual.rounds),
        };
        let mut options =
            Options::new().device(self.device).strict(self.strict).checked(self.checked).budget(budget);
        options = self.constant.iter().fold(options, Options::constant);
        options = self.disable.iter().fold(options, Options::disable);
        options = self.calls.iter().fold(options, |options, &calls| options.calls(calls as u64));
        options = self.memory.iter().fold(options, |options, &bytes| options.memory(bytes as u64));
        options = rule_sets.iter().fold(options, Options::rules);
        self.threads.into_iter().fold(options, Options::threads)
    }
}

impl InputArgs {
    /// Refuses a missing input, and then any name that the programs do not have.
    pub fn check_names(&self, programs: &[&Program]) -> Outcome {
        let inputs = programs.iter().flat_map(|program| program.inputs()).unique();
        let outputs = programs.iter().flat_map(|program| program.outputs()).unique();
        if let Some(name) = inputs.clone().find(|name| last_for(&self.inputs, name).is_none()) {
            return Err(Failure::Missing { name: name.into(), how: "-i" });
        }
        for Named { name, .. } in self.inputs.iter().chain(&self.fills).chain(&self.dtypes) {
            PlanError::find("input", name, inputs.clone())?;
        }
        for Named { name, .. } in &self.formats {
            PlanError::find("input or output", name, inputs.clone().chain(outputs.clone()))?;
        }
        Ok(())
    }

    /// Reads the inputs. The formats that are left for a plan to apply come second.
    pub fn load(&self, threads: usize) -> Outcome<(ByName<Input>, ByName<FormatSpec>)> {
        if let Some(name) = self.inputs.iter().map(|input| &input.name).duplicates().next() {
            return Err(PlanError::Repeated(name.clone()).into());
        }
        // Every word is checked before any file is read.
        let mut formats = Vec::new();
        for Named { name, value } in
            self.formats.iter().filter(|own| last_for(&self.inputs, &own.name).is_none())
        {
            formats.push((name.clone(), value.parse().map_err(|error| Failure::Library(error).about(name))?));
        }
        let parse = |Named { name, value }: &Named| {
            let [dtype, fill, format] =
                [&self.dtypes, &self.fills, &self.formats].map(|all| last_for(all, name));
            let parsed =
                Storage::parse(dtype, fill, format).and_then(|storage| Ok((value.parse()?, storage)));
            parsed.map_err(|failure| failure.about(name))
        };
        let parsed: Vec<(Source, Storage)> = self.inputs.iter().map(parse).try_collect()?;
        let mut inputs = Vec::new();
        for (Named { name, value }, (source, mut storage)) in self.inputs.iter().zip(parsed) {
            let load = || {
                let input = Input::load(name, &source)?;
                formats.extend(storage.defer_format(&input).map(|format| (name.clone(), format)));
                input.stored(&storage)
            };
            let input = with_progress(format_args!("loading {value}"), || with_threads(threads, load));
            inputs.push((name.clone(), input.map_err(|failure| failure.about(name))?));
        }
        Ok((inputs, formats))
    }
}

pub fn descriptions(inputs: &[(String, Input)]) -> Outcome<Vec<(&str, Description)>> {
    inputs.iter().map(|(name, input)| Ok((name.as_str(), input.description()?))).collect()
}

fn last_for<'a>(settings: &'a [Named], name: &str) -> Option<&'a str> {
    settings.iter().rfind(|setting| setting.name == name).map(|setting| setting.value.as_str())
}

impl JobArgs {
    /// Reads the inputs, and adds the formats that are left to the options.
    pub fn load(&self, options: Options) -> Outcome<(ByName<Input>, Options)> {
        let (inputs, formats) = self.inputs.load(options.thread_count())?;
        Ok((
            inputs,
            formats.into_iter().fold(options, |options, (name, format)| options.format(name, format)),
        ))
    }
}

impl Job {
    /// The names must have been [checked](InputArgs::check_names).
    pub fn new(program: Program, args: &JobArgs) -> Outcome<Job> {
        let options = args.planning.options(&args.planning.rule_sets()?);
        options.check(&program)?;
        let (inputs, options) = args.load(options)?;
        Ok(Job { program, inputs, options, constants: args.planning.constant.clone() })
    }

    pub fn tensors(&self) -> Outcome<Vec<(&str, &Tensor<'static>)>> {
        self.inputs.iter().map(|(name, input)| Ok((name.as_str(), input.tensor(name)?))).collect()
    }

    /// Makes something from the tensors, or from descriptions if some input has no values.
    pub fn planned<T>(
        &self,
        for_tensors: impl FnOnce(&Program, &[(&str, &Tensor)], &Options) -> sparsegg::Result<T>,
        for_descriptions: impl FnOnce(&Program, &[(&str, Description)], &Options) -> sparsegg::Result<T>,
    ) -> Outcome<T> {
        with_progress("planning", || {
            if let Ok(tensors) = self.tensors() {
                return Ok(for_tensors(&self.program, &tensors, &self.options)?);
            }
            Ok(for_descriptions(&self.program, &descriptions(&self.inputs)?, &self.options)?)
        })
    }

    pub fn blueprint(&self) -> Outcome<Blueprint> {
        self.planned(Blueprint::for_tensors, Blueprint::new)
    }

    /// The compiled plan, and the inputs that a call to it takes. It fails if one of `files` cannot hold its output.
    pub fn compile(&self, files: &[Named]) -> Outcome<(Plan, Vec<(&str, &Tensor<'static>)>)> {
        let mut tensors = self.tensors()?;
        let check_output = |name: &str, ty: &TensorType| {
            files
                .iter()
                .filter(|file| file.name == name)
                .try_for_each(|file| StagedFiles::check_type(&file.value, ty))
        };
        let plan = with_progress("planning", || {
            Plan::with_output_check(&self.program, &tensors, &self.options, check_output)
        })?;
        tensors.retain(|(name, _)| !self.constants.iter().any(|constant| constant == name));
        Ok((plan, tensors))
    }

    pub fn run(&self, files: &[Named]) -> Outcome<Outputs> {
        let (plan, tensors) = self.compile(files)?;
        Ok(with_progress("running", || plan.run(&tensors))?)
    }
}
