//! Evaluates every term of a saturated e-graph with the oracle, to test the rules themselves.

use std::collections::BTreeMap;

use egg::Id;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::derivation::rule_name;
use super::judge::{application, combined, literal, objection};
use super::print::{Glossary, Printer, Room};
use crate::backend::Routine;
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::renamed;
use crate::lang::checked::{Affine, Checked, Expr, Source, Statement};
use crate::lang::oracle::{Array, Expected, evaluate_checked};
use crate::plan::Task;
use crate::rules::{Graph, Head, Rule, Saturation, Term};
use crate::{Description, Format, Options, Program, Result, Tensor, TensorType};

/// A term with more points than this is not evaluated, and nor are the terms over it.
const LARGEST_TERM: f64 = 5000.0;
/// A sparse input claims to have this share of its cells, whatever it has.
const CLAIMED_DENSITY: f64 = 0.02;
/// What joined two members of a class, where no one rule did.
const SEVERAL: &str = "several rules";

/// What [`audit`] found.
#[derive(Clone, Debug)]
pub struct Audit {
    /// What the rules did.
    pub saturation: Saturation,
    /// How many terms were evaluated.
    pub evaluated: usize,
    /// How many were too large for that.
    pub skipped: usize,
    /// The first two members of a class that disagree, with the rule that joined them.
    pub disagreement: Option<String>,
}

/// Saturates a program as if these small inputs were large, and checks that the members of each class agree.
pub fn audit(program: &Program, arrays: &BTreeMap<String, Array>, options: &Options) -> Result<Audit> {
    let task = task(program, arrays, &options.clone().force_expansions(true))?;
    let rules = task.options.enabled_rules();
    let mut graph = task.load().explained();
    let mut saturator = task.saturator(&graph);
    saturator.finish(&mut graph, &rules);
    let results = evaluate(&task.program, &graph, arrays);
    let evaluated = results.iter().flatten().count();
    let disagreement = disagreement(&task.program, &graph, &rules, &results);
    Ok(Audit { saturation: saturator.report, evaluated, skipped: results.len() - evaluated, disagreement })
}

fn task(program: &Program, arrays: &BTreeMap<String, Array>, options: &Options) -> Result<Task> {
    // Planning looks only at the signs of these.
    let tensor = |array: &Array| match array.values() {
        values if array.weak => Ok(Tensor::number(values[0])),
        values => Tensor::dense(&array.shape, values.into_iter().map(Scalar::to_f64).collect_vec())?
            .cast(array.dtype()),
    };
    let tensors: Vec<Tensor> = arrays.values().map(tensor).try_collect()?;
    let mut task =
        Task::for_tensors(program, &arrays.keys().map(String::as_str).zip(&tensors).collect_vec(), options)?;
    for (described, input) in task.inputs.iter_mut().zip(&task.program.inputs) {
        let array = &arrays[&input.name];
        if array.cells.contains(&None) && !input.shape.is_empty() {
            let entries = (CLAIMED_DENSITY * array.cells.len() as f64).ceil() as u64;
            let ty = TensorType::new(
                &input.shape,
                input.dtype,
                &Format::csf(input.shape.len()),
                array.fill,
                entries,
            )?;
            *described = Description::assumed(ty, entries);
        }
    }
    Ok(task)
}

/// A term as an expression, in which statement `n` is the graph's term `n`.
fn expr(graph: &Graph, term: &Term, dtype: DType) -> Expr {
    let plain = |&label: &usize| Affine { terms: vec![(label, 1)], offset: 0 };
    let own = |affine: &Affine| renamed(affine, |position| term.own[position]);
    let read = |(&child, (axes, _)): (&Id, &(crate::rules::Axes, bool))| match (
        &graph.egraph.id_to_node(child).head,
        &term.head,
    ) {
        (Head::Const(value), _) => literal(*value),
        (_, Head::Window(subscripts)) => {
            Expr::Access(Source::Statement(child.into()), subscripts.iter().map(own).collect())
        }
        _ => Expr::Access(Source::Statement(child.into()), axes.iter().map(plain).collect()),
    };
    let mut operands = term.children.iter().zip(&term.uses).map(read).collect_vec();
    let integer = |value: i64| Expr::Const(Scalar::integer(DType::I64, value));
    let (combine, fold) = match &term.head {
        Head::Input(input) => {
            return Expr::Access(Source::Input(*input), term.own.iter().map(plain).collect());
        }
        Head::Const(value) => return literal(*value),
        Head::Index => return Expr::Index(term.own[0]),
        Head::Constraint(constraint) => {
            let Affine { terms, offset } = own(&constraint.affine);
            let terms = terms
                .into_iter()
                .map(|(label, by)| Expr::Apply(Op::Mul, vec![integer(by), Expr::Index(label)]));
            let sum = terms.fold(integer(offset), |sum, term| Expr::Apply(Op::Add, vec![sum, term]));
            return Expr::Apply(if constraint.equality { Op::Eq } else { Op::Ge }, vec![sum, integer(0)]);
        }
        Head::View | Head::Window(_) | Head::Expanded | Head::Rare(_) | Head::Store(_) => {
            return operands.remove(0);
        }
        Head::Apply(op) => return application(*op, operands, graph.facts(term.children[0]).dtype),
        Head::Join { combine, fold } => (*combine, *fold),
        Head::Call(routine) => {
            if *routine == Routine::SddmmMask {
                let is_stored =
                    Expr::Apply(Op::Ne, vec![operands[0].clone(), Expr::Const(Scalar::zero(dtype))]);
                operands[0] = application(Op::Cast(dtype), vec![is_stored], DType::Bool);
            }
            (Op::Mul, Some(Reduction::Sum))
        }
    };
    let body = combined(combine, dtype, operands.into_iter().zip(term.uses.iter().map(|used| used.1)));
    let Some(fold) = fold else { return body };
    let folded = Expr::Reduce(fold, (term.rank..term.extents.len()).collect(), body.into());
    // Generated code lets the least of some absent zeros and other values hide NaN too.
    if fold == Reduction::Min && term.children.iter().any(|&child| graph.facts(child).hollow) {
        let zero = Expr::Const(Scalar::zero(dtype));
        return Expr::Apply(
            Op::Where,
            vec![Expr::Apply(Op::Ne, vec![folded.clone(), zero.clone()]), folded, zero],
        );
    }
    folded
}

/// The value of each of the graph's terms, on its very operands and not on their classes.
fn evaluate(program: &Checked, graph: &Graph, arrays: &BTreeMap<String, Array>) -> Vec<Option<Expected>> {
    let (mut statements, mut is_known) = (Vec::new(), Vec::new());
    for (id, term) in (0..).map(Id::from).zip(graph.egraph.nodes()) {
        let is_small = term.extents.iter().map(|&extent| extent as f64).product::<f64>() <= LARGEST_TERM;
        is_known.push(is_small && term.children.iter().all(|&child| is_known[usize::from(child)]));
        let (dtype, indices) =
            (graph.facts(id).dtype, term.extents.iter().map(|&extent| (String::new(), extent)).collect());
        let (rank, value) = if is_known[usize::from(id)] {
            (term.rank, expr(graph, term, dtype))
        } else {
            (0, Expr::Const(Scalar::zero(dtype)))
        };
        statements.push(Statement { name: "the term".into(), dtype, indices, rank, value });
    }
    let all =
        Checked { inputs: program.inputs.clone(), outputs: (0..statements.len()).collect(), statements };
    let results =
        evaluate_checked(&all, &program.inputs.iter().map(|input| &arrays[&input.name]).collect_vec());
    results.into_iter().zip(is_known).map(|(result, is_known)| is_known.then_some(result)).collect()
}

fn disagreement(
    program: &Checked,
    graph: &Graph,
    rules: &[Rule],
    results: &[Option<Expected>],
) -> Option<String> {
    let glossary = Glossary::new(program);
    let print = |id: Id| Printer::new(graph, &glossary).term(graph.egraph.id_to_node(id), Room::DEFINITION);
    let unions = graph.egraph.get_union_equalities().into_iter().sorted_by_key(|&(from, to, _)| from.max(to));
    let unions = unions.map(|(from, to, label)| (from, to, rule_name(rules, label.as_str())));
    let mut oldest: FxHashMap<Id, Id> = FxHashMap::default();
    let members =
        (0..results.len()).map(Id::from).map(|id| (*oldest.entry(graph.find(id)).or_insert(id), id, SEVERAL));
    for (from, to, rule) in unions.chain(members) {
        let (Some(left), Some(right)) = (&results[usize::from(from)], &results[usize::from(to)]) else {
            continue;
        };
        // An expansion equals its class only where its guards pass, and they reject NaN.
        let is_expansion = |id: Id| graph.egraph.id_to_node(id).head == Head::Expanded;
        let has_nan = |side: &Expected| side.values().iter().any(|value| !value.to_complex().is_finite());
        if is_expansion(from) && has_nan(left) || is_expansion(to) && has_nan(right) {
            continue;
        }
        let is_negative =
            graph.facts(to).nonnegative && right.values().iter().any(|value| value.to_f64() < 0.0);
        let cause = match left.agrees_with(right) {
            Err(mismatch) => Some(mismatch.to_string()),
            Ok(()) if is_negative && right.unspecified() == 0 => {
                Some("a class said to be nonnegative is not".into())
            }
            Ok(()) if rule == SEVERAL => None,
            // A rule's result must also be as good as the term that it rewrote.
            Ok(()) => objection(left, right).map(String::from),
        };
        if let Some(cause) = cause {
            let [left, right] = [left, right].map(|side| side.values().iter().join(" "));
            return Some(format!(
                "{rule}: {cause}\n    {}\n  = {}\n  left: {left}\n  right: {right}",
                print(from),
                print(to)
            ));
        }
    }
    None
}
