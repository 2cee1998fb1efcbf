//! Whether two programs are equal: by a proof in one e-graph, or refuted by the oracle.

use std::fmt;

use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::derivation::{Derivation, derive};
use super::error::RuleError;
use super::sample::{Counterexample, Dice, Regime, Sample, shrink};
use crate::lang::checked::{Checked, Expr, Source};
use crate::lang::oracle::{Array, evaluate_checked};
use crate::plan::Task;
use crate::rules::{Action, Axes, Graph, Head, Knowledge, Operand, load};
use crate::{Description, Options, Program, Result, TensorType};

/// The most points that the oracle visits in one trial, and in all the trials at one size.
const LARGEST_TRIAL: f64 = 2e5;
const ALL_TRIALS: f64 = 1e6;
const MOST_TRIALS: usize = 300;

/// What is known of whether two programs are equal.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// These rules lead from the first to the second.
    Equal(Derivation),
    /// They disagree on these inputs.
    Different(Box<Counterexample>),
    /// The rules found no proof, and the oracle no counterexample.
    Undecided {
        /// How many sets of random inputs they agreed on.
        trials: usize,
    },
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Verdict::Equal(proof) if proof.steps.is_empty() => writeln!(f, "equal: they are the same terms"),
            Verdict::Equal(proof) => write!(f, "equal, by these rules:\n{proof}"),
            Verdict::Different(counterexample) => writeln!(f, "not equal: {counterexample}"),
            Verdict::Undecided { trials } => writeln!(
                f,
                "undecided: the rules found no proof, but the programs agree on {trials} random inputs"
            ),
        }
    }
}

/// Compares two programs on inputs like these, each of which one or both may read.
///
/// Outputs are paired by name if the programs have the same names, and otherwise in order.
pub fn compare(
    first: &Program,
    second: &Program,
    inputs: &[(&str, Description)],
    options: &Options,
) -> Result<Verdict> {
    if first.outputs().len() != second.outputs().len() {
        return Err(RuleError::Incomparable(first.outputs().len(), second.outputs().len()).into());
    }
    let task = joint([first, second], inputs, options)?;
    if let Some(proof) = prove(&task) {
        return Ok(Verdict::Equal(proof));
    }
    // An interrupted search finds no proof either.
    crate::interrupt::check()?;
    let (trials, found) = refute(&task);
    if trials > 0 && found.is_none() {
        return Ok(Verdict::Undecided { trials });
    }
    // Smaller inputs make a counterexample that can be read, or one that can be found at all.
    let small = scaled_down(inputs).and_then(|inputs| joint([first, second], &inputs, options));
    let (trials, smaller) = small.map_or((0, None), |task| refute(&task));
    let cause = if found.is_some() { DIFFER } else { "the outputs differ on smaller inputs" };
    let found = smaller.map(|smaller| Counterexample { cause, ..smaller }).or(found);
    Ok(found.map_or(Verdict::Undecided { trials }, |found| Verdict::Different(found.into())))
}

const DIFFER: &str = "the outputs differ";

/// Both programs as one, whose outputs are the first's and then their partners.
fn joint(programs: [&Program; 2], inputs: &[(&str, Description)], options: &Options) -> Result<Task> {
    let [first, second] = [0, 1].map(|side| {
        let reads = |side: usize, name: &str| programs[side].inputs().contains(&name);
        let writes = |side: usize, name: &str| programs[side].outputs().contains(&name);
        // A name that neither program has stays in, to be refused.
        let is_kept = |name: &str| {
            reads(side, name) || writes(side, name) || !(reads(1 - side, name) || writes(1 - side, name))
        };
        let mut options = options.clone();
        options.constant.retain(|name| is_kept(name));
        options.formats.retain(|(name, _)| is_kept(name));
        let inputs = inputs.iter().filter(|(name, _)| reads(side, name) || !reads(1 - side, name));
        Task::new(programs[side], &inputs.cloned().collect_vec(), &options)
    });
    let (mut task, other) = (first?, second?);
    let mut positions = Vec::new();
    for (input, described) in other.program.inputs.into_iter().zip(other.inputs) {
        positions.push(task.program.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            task.program.inputs.push(input);
            task.inputs.push(described);
            task.signs.nonnegative.push(false);
            task.inputs.len() - 1
        }));
    }
    let offset = task.program.statements.len();
    let namesake = |name: &str| programs[1].outputs().position(|other| other == name);
    let partners: Option<Vec<usize>> = programs[0].outputs().map(namesake).collect();
    let partners = partners.unwrap_or_else(|| (0..other.program.outputs.len()).collect());
    task.program.outputs.extend(partners.into_iter().map(|partner| offset + other.program.outputs[partner]));
    for mut statement in other.program.statements {
        relocate(&mut statement.value, &positions, offset);
        if task.program.statements[..offset].iter().any(|own| own.name == statement.name) {
            statement.name.push('\'');
        }
        task.program.statements.push(statement);
    }
    task.signs.ordered &= other.signs.ordered;
    Ok(Task { options: options.clone(), ..task })
}

fn relocate(expr: &mut Expr, inputs: &[usize], offset: usize) {
    match expr {
        Expr::Access(Source::Input(input), _) => *input = inputs[*input],
        Expr::Access(Source::Statement(statement), _) => *statement += offset,
        Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| relocate(operand, inputs, offset)),
        Expr::Reduce(_, _, body) => relocate(body, inputs, offset),
        Expr::Const(_) | Expr::Index(_) => {}
    }
}

fn pairs<T>(outputs: &[T]) -> impl Iterator<Item = (&T, &T)> {
    outputs.iter().zip(&outputs[outputs.len() / 2..])
}

fn prove(task: &Task) -> Option<Derivation> {
    let (program, mut rules) = (&task.program, task.options.enabled_rules());
    for rule in &mut rules {
        // No plan comes of this graph, so the sides of a user's rule can share a class.
        if let Action::User { one_way, .. } = &mut rule.action {
            *one_way = false;
        }
    }
    let shape = |output: usize| {
        let statement = &program.statements[output];
        statement.indices[..statement.rank].iter().map(|&(_, extent)| extent)
    };
    if pairs(&program.outputs).any(|(&a, &b)| !shape(a).eq(shape(b))) {
        return None;
    }
    let mut graph =
        load(program, Knowledge { reorders_sums: true, ..task.knowledge() }, task.options.strict).explained();
    let mut saturator = task.saturator(&graph);
    loop {
        let links =
            pairs(&program.outputs).map(|(&a, &b)| link(&graph, &graph.statements[a], &graph.statements[b]));
        if let Some(links) = links.collect::<Option<Vec<_>>>() {
            return Some(derive(program, &mut graph, &rules, &links.concat()));
        } else if !saturator.step(&mut graph, &rules) {
            return None;
        }
    }
}

/// The classes that an operand is a view of. For each, the term reached and the equalities on the way.
type Views = FxHashMap<(Id, Axes), (Id, Vec<(Id, Id)>)>;

fn views(graph: &Graph, start: &Operand) -> Views {
    const MOST_VIEWS: usize = 64;
    let (mut views, mut pending) = (Views::default(), vec![(start.class, start.axes.clone(), Vec::new())]);
    while let Some((id, axes, path)) = pending.pop().filter(|_| views.len() < MOST_VIEWS) {
        let key = (graph.find(id), axes.clone());
        if views.contains_key(&key) {
            continue;
        }
        for (view, term) in (0..).map(Id::from).zip(graph.egraph.nodes()) {
            if matches!(term.head, Head::View | Head::Expanded) && graph.find(view) == key.0 {
                let axes = term.uses[0].0.iter().map(|&label| axes[label]).collect();
                pending.push((term.children[0], axes, [&path[..], &[(id, view)]].concat()));
            }
        }
        views.insert(key, (id, path));
    }
    views
}

/// Pairs of equal terms that lead from one operand to the other, perhaps through transpositions.
fn link(graph: &Graph, from: &Operand, to: &Operand) -> Option<Vec<(Id, Id)>> {
    let (ours, theirs) = (views(graph, from), views(graph, to));
    let meetings = ours.iter().filter_map(|(key, ours)| Some((key, ours, theirs.get(key)?)));
    let (_, (our_end, there), (their_end, back)) =
        meetings.min_by_key(|(key, a, b)| (a.1.len() + b.1.len(), *key))?;
    let back = back.iter().rev().map(|&(a, b)| (b, a));
    Some(there.iter().copied().chain([(*our_end, *their_end)]).chain(back).collect())
}

/// The inputs with short axes. Lengths that differ still do, in the same order.
fn scaled_down<'a>(inputs: &[(&'a str, Description)]) -> Result<Vec<(&'a str, Description)>> {
    let lengths = inputs
        .iter()
        .flat_map(|(_, input)| input.ty.shape())
        .filter(|&&length| length > 1)
        .sorted()
        .dedup()
        .collect_vec();
    let scaled = |(name, Description { ty, .. }): &(&'a str, Description)| {
        let short = |length: &usize| {
            lengths.iter().position(|&other| other == length).map_or(*length, |rank| rank + 2)
        };
        let shape = ty.shape().iter().map(short).collect_vec();
        let format =
            if ty.format().is_dense() { ty.format().clone() } else { crate::Format::csf(shape.len()) };
        Ok((*name, Description::assumed(TensorType::new(&shape, ty.dtype(), &format, ty.fill(), 0)?, 1)))
    };
    inputs.iter().map(scaled).collect()
}

/// About how many points the oracle visits in a program.
fn points(program: &Checked) -> f64 {
    fn visits(expr: &Expr, extent: &impl Fn(&usize) -> f64) -> f64 {
        match expr {
            Expr::Apply(_, operands) => operands.iter().map(|operand| visits(operand, extent)).sum(),
            Expr::Reduce(_, indices, body) => {
                indices.iter().map(extent).product::<f64>() * visits(body, extent)
            }
            _ => 1.0,
        }
    }
    let inputs = program
        .inputs
        .iter()
        .map(|input| input.shape.iter().map(|&length| length.max(1) as f64).product::<f64>());
    let statements = program.statements.iter().map(|statement| {
        let extent = |&index: &usize| statement.indices[index].1.max(1) as f64;
        (0..statement.rank).map(|index| extent(&index)).product::<f64>() * visits(&statement.value, &extent)
    });
    inputs.chain(statements).sum()
}

/// How many trials were run, which is none if the inputs are large, and the first that failed.
fn refute(task: &Task) -> (usize, Option<Counterexample>) {
    let (program, points, mut dice) = (&task.program, points(&task.program), Dice::default());
    let affordable = if points <= LARGEST_TRIAL { (ALL_TRIALS / points) as usize } else { 0 };
    let disagreement = |arrays: &[Array]| {
        let results = evaluate_checked(program, &arrays.iter().collect_vec());
        let (first, second) = pairs(&results).find(|(first, second)| first.agrees_with(second).is_err())?;
        Some([first, second].map(|result| Sample::result(result.name.clone(), result)))
    };
    let trials = affordable.min(MOST_TRIALS);
    for trial in 0..trials {
        let regime = [Regime::Whole, Regime::Moderate][trial % 2];
        let array = |Description { ty, .. }: &Description| {
            dice.array(ty.shape(), ty.fill(), regime, if ty.format().is_dense() { 0.0 } else { 0.4 })
        };
        let mut arrays = task.inputs.iter().map(array).collect_vec();
        if disagreement(&arrays).is_some() {
            shrink(&mut arrays, affordable, |arrays| disagreement(arrays).is_some());
            let inputs = program
                .inputs
                .iter()
                .zip(&arrays)
                .map(|(input, array)| Sample::input(input.name.clone(), array));
            let found = disagreement(&arrays).map(|[left, right]| Counterexample {
                cause: DIFFER,
                inputs: inputs.collect(),
                left,
                right,
            });
            return (trial + 1, found);
        }
    }
    (trials, None)
}
