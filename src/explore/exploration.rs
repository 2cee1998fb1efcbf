//! A program in an e-graph that records why its terms are equal.

use std::sync::Arc;

use egg::{Id, Language};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::derivation::{Derivation, DerivationStep, derive};
use super::print::{Definition, Glossary, Printer, Room, declared};
use super::snapshot::Snapshot;
use crate::extract::{Chosen, choose};
use crate::lang::checked::Checked;
use crate::plan::Task;
use crate::rules::{Action, Graph, Head, Round, Rule, Saturation, Saturator};
use crate::{Blueprint, Description, Options, Program, Result, Tensor};

/// The optimizer's search for equal programs, open to inspection after each round.
#[derive(Clone)]
pub struct Exploration {
    task: Arc<Task>,
    graph: Graph,
    saturator: Saturator,
}

/// The best plan in an e-graph, and how it follows from the program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The plan.
    pub blueprint: Blueprint,
    /// The term of each of its steps, with operands before their readers.
    pub terms: Vec<Definition>,
    /// The rules that lead from the program to those terms.
    pub derivation: Derivation,
    /// The e-graph, with those terms marked.
    pub snapshot: Snapshot,
}

impl Exploration {
    /// Loads a program for inputs like these. No round has run yet.
    pub fn new(program: &Program, inputs: &[(&str, Description)], options: &Options) -> Result<Exploration> {
        Ok(Exploration::load(Task::new(program, inputs, options)?.into()))
    }

    /// The same, for these very inputs.
    pub fn for_tensors(
        program: &Program,
        inputs: &[(&str, &Tensor)],
        options: &Options,
    ) -> Result<Exploration> {
        Ok(Exploration::load(Task::for_tensors(program, inputs, options)?.into()))
    }

    /// The same, for the program, inputs and options that a plan was made with.
    pub fn of(blueprint: &Blueprint) -> Exploration {
        Exploration::load(blueprint.task.clone())
    }

    fn load(task: Arc<Task>) -> Exploration {
        let graph = task.load().explained();
        Exploration { saturator: task.saturator(&graph), graph, task }
    }

    /// Runs the next round, if any is left.
    pub fn step(&mut self) -> Option<&Round> {
        let has_run = self.saturator.step(&mut self.graph, &self.task.options.enabled_rules());
        self.saturation().rounds.last().filter(|_| has_run)
    }

    /// Runs the rounds that are left.
    pub fn finish(&mut self) {
        self.saturator.finish(&mut self.graph, &self.task.options.enabled_rules());
    }

    /// Whether no round is left.
    pub fn is_finished(&self) -> bool {
        self.saturator.is_finished()
    }

    /// What the rules have done so far.
    pub fn saturation(&self) -> &Saturation {
        &self.saturator.report
    }

    /// Each statement as it was loaded.
    pub fn written(&self) -> Vec<Definition> {
        let (program, graph) = (&self.task.program, &self.graph);
        let mut glossary = Glossary::new(program);
        let define = |statement: usize| {
            let (root, named) = (graph.statements[statement].class, declared(program, graph, statement));
            let indices = indices_of(program, statement);
            let definition = Printer::new(graph, &glossary).definition(root, &named, &indices, true);
            glossary.name_statement(program, graph, statement);
            definition
        };
        (0..program.statements.len()).map(define).collect()
    }

    /// The e-graph as it stands, with no term marked.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.task.program, &self.graph, &Chosen::default())
    }

    /// The best plan so far, whether or not it fits in memory. Once finished, it is the optimizer's own.
    ///
    /// Before that, kernels and placements are added to a copy of the e-graph, since a plan needs them.
    pub fn choose(&self) -> Result<Choice> {
        let Exploration { task, mut graph, mut saturator } = self.clone();
        let (program, rules) = (&task.program, task.options.enabled_rules());
        saturator.cut_short(&graph);
        saturator.finish(&mut graph, &rules);
        let (schedule, chosen) = task.pose(&graph, choose)?;
        let blueprint = task.clone().blueprints(&graph, &saturator.report, vec![schedule]).remove(0);
        let snapshot = Snapshot::new(program, &graph, &chosen);

        let mut glossary = Glossary::new(program);
        glossary.names.extend(chosen.steps.iter().cloned());
        let printer = Printer {
            graph: &graph,
            terms: &chosen.terms,
            classes: Some(&chosen.classes),
            glossary: &glossary,
        };
        let (terms, placements) =
            (step_terms(program, printer, &chosen), placements(printer, &chosen, &rules));

        let exact = exact_ids(&mut graph, &chosen);
        let ends = program.outputs.iter().zip(&chosen.outputs);
        let pairs = ends
            .map(|(&output, &root)| (graph.statements[output].class, exact[usize::from(root)]))
            .collect_vec();
        let mut derivation = derive(program, &mut graph, &rules, &pairs);
        placements.into_iter().for_each(|step| derivation.push(|| step));
        Ok(Choice { blueprint, terms, derivation, snapshot })
    }
}

fn indices_of(program: &Checked, statement: usize) -> Vec<String> {
    let statement = &program.statements[statement];
    statement.indices[..statement.rank].iter().map(|(index, _)| index.clone()).collect()
}

fn step_terms(program: &Checked, printer: Printer, chosen: &Chosen) -> Vec<Definition> {
    let numbers: FxHashMap<&str, usize> =
        program.statements.iter().map(|own| own.name.as_str()).zip(0..).collect();
    let indices =
        |name: &str| numbers.get(name).map_or(Vec::new(), |&statement| indices_of(program, statement));
    chosen
        .steps
        .iter()
        .map(|(root, named)| printer.definition(*root, named, &indices(&named.name), false))
        .collect()
}

/// A step for each placement that a rule offered. An output is also copied into its format with no rule.
fn placements(printer: Printer, chosen: &Chosen, rules: &[Rule]) -> Vec<DerivationStep> {
    let steps = chosen.terms.iter().zip(&chosen.classes).filter_map(|(term, &class)| {
        let offers = |rule: &&Rule| {
            matches!(rule.action, Action::Offer(own, _) if term.head == Head::Store(own) && printer.graph.offers(class, own))
        };
        let rule = rules.iter().find(offers)?.name.into();
        let plain = crate::rules::Term { head: Head::View, ..term.clone() };
        let [before, after] = [&plain, term].map(|term| printer.term(term, Room::STEP));
        Some(DerivationStep { rule, reversed: false, before, after })
    });
    steps.unique().collect()
}

/// Adds a plan's terms to the e-graph as they are, so that egg can explain them. Placements are left out.
fn exact_ids(graph: &mut Graph, chosen: &Chosen) -> Vec<Id> {
    let mut ids: Vec<Id> = Vec::new();
    for term in &chosen.terms {
        let term = term.clone().map_children(|child| ids[usize::from(child)]);
        ids.push(if matches!(term.head, Head::Store(_)) {
            term.children[0]
        } else {
            graph.egraph.add_uncanonical(term)
        });
    }
    ids
}
