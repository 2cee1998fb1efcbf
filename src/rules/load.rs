//! Puts a checked program into the e-graph, as written.

use egg::Id;
use itertools::Itertools;

use super::analysis::{Facts, Knowledge};
use super::graph::Graph;
use super::rewriter::Rewriter;
use super::term::{Axes, Form, Head, Operand, Term};
use crate::element::{Op, Reduction, Scalar};
use crate::kernel::{Constraint, affine_of, spanning};
use crate::lang::checked::{Affine, Checked, Expr, Source};

/// The most addends in one term. A longer sum nests.
pub const MOST_ADDENDS: usize = 16;
/// The most factors in one term.
pub const MOST_FACTORS: usize = 256;

/// With `strict`, each join has two operands, so that the written grouping stays.
pub fn load(program: &Checked, knowledge: Knowledge, strict: bool) -> Graph {
    let mut graph = Graph::new(knowledge);
    let mut inputs = Vec::new();
    for (position, input) in program.inputs.iter().enumerate() {
        let form = Form { own: (0..input.shape.len()).collect(), ..Form::new(Head::Input(position), []) };
        inputs.push(graph.add(form, &input.shape));
    }
    for statement in &program.statements {
        let extents: Vec<usize> = statement.indices.iter().map(|&(_, extent)| extent).collect();
        let shape = extents[..statement.rank].to_vec();
        let mut loader =
            Loader { rewriter: Rewriter { graph: &mut graph, extents, calls: 1.0 }, inputs: &inputs, strict };
        let mut value = loader.load(&statement.value);
        let is_transposition =
            value.axes.len() == shape.len() && value.covers(&(0..shape.len()).collect::<Axes>());
        if !is_transposition {
            value = Operand::new(graph.view(value, &shape), 0..shape.len());
        }
        graph.statements.push(value);
    }
    graph.rebuild();
    graph.written_count = graph.added.len();
    graph.sealed = compared_with_own_extreme(&graph);
    graph
}

/// Tensors like `S` in `S[i,j] == max[k](S[i,k])`, which finds nothing if the two round differently.
fn compared_with_own_extreme(graph: &Graph) -> Vec<Id> {
    let is_extreme_of = |extreme: Id, class: Id| {
        let folds =
            |term: &Term| matches!(term.head, Head::Join { fold: Some(Reduction::Min | Reduction::Max), .. });
        graph.terms(extreme).iter().any(|term| folds(term) && term.children[..] == [class])
    };
    let comparisons =
        graph.added.iter().filter(|added| matches!(added.term.head, Head::Apply(op) if op.is_comparison()));
    let sides =
        comparisons.flat_map(|added| [[0, 1], [1, 0]].map(|pair| pair.map(|side| added.term.children[side])));
    let compared = sides
        .filter(|&[class, extreme]| graph.facts(class).dtype.is_float() && is_extreme_of(extreme, class));
    compared.map(|[class, _]| class).collect()
}

struct Loader<'a> {
    rewriter: Rewriter<'a>,
    inputs: &'a [Operand],
    strict: bool,
}

impl Loader<'_> {
    fn load(&mut self, expr: &Expr) -> Operand {
        let form = self.form(expr);
        self.rewriter.add(form)
    }

    fn form(&mut self, expr: &Expr) -> Form {
        match expr {
            Expr::Const(value) => Form::new(Head::Const(*value), []),
            Expr::Index(index) => Form { own: [*index].into_iter().collect(), ..Form::new(Head::Index, []) },
            Expr::Access(source, subscripts) => self.access(*source, subscripts),
            Expr::Apply(op, operands) => {
                self.constraint(*op, operands).unwrap_or_else(|| self.application(*op, operands))
            }
            Expr::Reduce(Reduction::Prod, indices, body) => self.product(indices, body),
            Expr::Reduce(fold, indices, body) => match self.form(body) {
                Form { head: Head::Join { combine, fold: None }, operands, .. } => {
                    Form::join(combine, Some(*fold), indices, operands)
                }
                other => Form::join(Op::Mul, Some(*fold), indices, [self.rewriter.add(other)]),
            }
            .normalized(&mut self.rewriter),
        }
    }

    /// One absent zero makes the whole product zero, whatever the other factors come to.
    fn product(&mut self, indices: &[usize], body: &Expr) -> Form {
        let factor = self.load(body);
        let product = Form::fold(Reduction::Prod, indices, factor.clone());
        let Facts { dtype, hollow, .. } = *self.rewriter.facts(&factor);
        if !(hollow && dtype.is_inexact()) {
            return product;
        }
        let zero = self.rewriter.literal(Scalar::zero(dtype));
        let is_zero = self.rewriter.apply(Op::Eq, [factor, zero.clone()]);
        let has_zero = self.rewriter.add(Form::fold(Reduction::Any, indices, is_zero));
        Form::new(Head::Apply(Op::Where), [has_zero, zero, self.rewriter.add(product)])
    }

    fn access(&mut self, source: Source, subscripts: &[Affine]) -> Form {
        let tensor = match source {
            Source::Input(input) => self.inputs[input].clone(),
            Source::Statement(statement) => self.rewriter.graph.statements[statement].clone(),
        };
        let mut subscripts: Vec<Affine> = tensor.axes.iter().map(|&axis| subscripts[axis].clone()).collect();
        let plain = subscripts
            .iter()
            .zip(&self.rewriter.facts(&tensor).shape)
            .map(|(subscript, &extent)| spanning(subscript, &self.rewriter.extents, extent));
        if let Some(axes) = plain.collect::<Option<Axes>>() {
            return Form::view(Operand::new(tensor.class, axes));
        }
        let own = own_labels(&mut subscripts);
        Form { own, ..Form::new(Head::Window(subscripts), [Operand::new(tensor.class, [])]) }
    }

    fn application(&mut self, op: Op, operands: &[Expr]) -> Form {
        let combine = match op {
            Op::Add | Op::Sub => Op::Add,
            Op::Mul | Op::Div => Op::Mul,
            Op::Min | Op::Max | Op::And | Op::Or => op,
            _ => return Form::new(Head::Apply(op), operands.iter().map(|operand| self.load(operand))),
        };
        let head = Head::Join { combine, fold: None };
        let mut joined = Form::new(head, []);
        for (position, operand) in operands.iter().enumerate() {
            let inverted = position == 1 && op != combine;
            let form = self.form(operand);
            let room = if combine == Op::Mul { MOST_FACTORS } else { MOST_ADDENDS } - 1;
            // Whether a denominator may be taken apart is for the rules to say.
            let merges = !(self.strict || inverted && op == Op::Div) && form.head == joined.head;
            // The operand that follows may be a literal too.
            let later =
                operands[position + 1..].iter().filter(|later| merges && matches!(later, Expr::Const(_)));
            let later = later.map(|later| self.load(later)).collect_vec();
            let merges = merges
                && (combine != Op::Mul
                    || self
                        .rewriter
                        .literals_stay_in_range(joined.operands.iter().chain(&form.operands).chain(&later)));
            let keeps_order = merges && self.rewriter.keeps_order(&form);
            // An ordered sum can take in only one of its two operands, whose addends then come first.
            if merges
                && joined.operands.len() + form.operands.len() <= room
                && !(keeps_order && joined.operands.len() > 1)
            {
                let start = if keeps_order { 0 } else { joined.operands.len() };
                let parts = form.operands.iter().map(|part| part.with_inversion(part.inverted != inverted));
                joined.operands.splice(start..start, parts);
            } else {
                joined.operands.push(self.rewriter.add(form).with_inversion(inverted));
            }
        }
        joined
    }

    /// A comparison of affine expressions, which lowering can turn into loop bounds.
    fn constraint(&mut self, op: Op, operands: &[Expr]) -> Option<Form> {
        let (sign, margin) = match op {
            Op::Eq | Op::Ne | Op::Ge => (1, 0),
            Op::Gt => (1, -1),
            Op::Le => (-1, 0),
            Op::Lt => (-1, -1),
            _ => return None,
        };
        let mut affine = affine_of(&[(&operands[0], sign), (&operands[1], -sign)])?;
        affine.offset = affine.offset.checked_add(margin)?;
        let reach: f64 = affine
            .terms
            .iter()
            .map(|&(index, by)| (by as f64 * self.rewriter.extents[index] as f64).abs())
            .sum();
        if affine.terms.is_empty() || reach + (affine.offset as f64).abs() > (1i64 << 62) as f64 {
            return None;
        }
        let own = own_labels(std::slice::from_mut(&mut affine));
        let form = Form {
            own,
            ..Form::new(Head::Constraint(Constraint { affine, equality: matches!(op, Op::Eq | Op::Ne) }), [])
        };
        Some(if op == Op::Ne { Form::new(Head::Apply(Op::Not), [self.rewriter.add(form)]) } else { form })
    }
}

impl Form {
    /// A fold over operands that do not distribute has them as one operand.
    fn normalized(self, rewriter: &mut Rewriter) -> Form {
        let Head::Join { combine, fold: Some(fold) } = self.head else { return self };
        let whole = match &self.operands[..] {
            [only] if !only.inverted => only.clone(),
            operands if rewriter.distributes(combine, fold, operands) => return self,
            _ => rewriter.add(Form::join(combine, None, &[], self.operands)),
        };
        Form::fold(fold, &self.folded, whole)
    }

    /// A fold of one operand.
    pub fn fold(fold: Reduction, folded: &[usize], operand: Operand) -> Form {
        let combine = match fold {
            Reduction::Sum | Reduction::Prod => Op::Mul,
            Reduction::Min | Reduction::Max => Op::Add,
            Reduction::Any => Op::And,
            Reduction::All => Op::Or,
        };
        Form::join(combine, Some(fold), folded, [operand])
    }
}

/// Rewrites affine expressions over positions in a list of their labels, and returns the list.
pub fn own_labels(affines: &mut [Affine]) -> Axes {
    let mut own = Axes::new();
    for affine in affines {
        for (label, _) in &mut affine.terms {
            if !own.contains(label) {
                own.push(*label);
            }
            *label = own.iter().position(|other| other == label).expect("it was just noted");
        }
        affine.terms.sort_unstable();
    }
    own
}
