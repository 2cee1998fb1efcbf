//! Recognizes a step that only scales a library call's result and adds to it, as the call could itself.

use itertools::Itertools;

use crate::backend::{Action, Factor, Scaling, Schedule, SlotId, Step};
use crate::element::{Op, Scalar};
use crate::ir::{Expr, Stmt, Var};

/// A step with more variables than this is not that simple.
const MOST_VARIABLES: usize = 24;

/// A factor, perhaps times an operand's cell.
type Term = (Factor, Option<usize>);

/// The step as `alpha * product + beta * addend`. Its factors and addend go by the step's own operands.
pub fn recognize(schedule: &Schedule, step: &Step, product: SlotId) -> Option<Scaling> {
    let (Action::Loops(lowered), result) = (&step.action, &schedule.slots[step.result].ty) else {
        return None;
    };
    let mut types = step.operands.iter().map(|operand| &operand.ty).chain([result]);
    let is_plain = types.all(|ty| {
        ty.format().is_dense()
            && ty.dtype() == result.dtype()
            && (ty.rank() == 0 || ty.volume() == result.volume())
    });
    if !is_plain || step.sweep.blank.is_some() || lowered.function.variables.len() > MOST_VARIABLES {
        return None;
    }
    let (at, value) = only_store(&lowered.function.body, &mut Vec::new())?;
    let terms = Reader { schedule, step, at }.terms(&value)?;
    let (products, others): (Vec<Term>, Vec<Term>) = terms
        .into_iter()
        .partition(|(_, operand)| operand.is_some_and(|operand| step.operands[operand].slot == product));
    let (alpha, _) = products.into_iter().exactly_one().ok()?;
    match others[..] {
        [] => Some(Scaling { alpha, addend: None }),
        [(beta, Some(addend))] => Some(Scaling { alpha, addend: Some((beta, addend)) }),
        _ => None,
    }
}

/// The place and value of the one store in a nest over whole axes, with every variable but the counters written out.
fn only_store(block: &[Stmt], known: &mut Vec<(Var, Expr)>) -> Option<(Expr, Expr)> {
    let expand = |expr: &Expr, known: &[(Var, Expr)]| {
        let mut expr = expr.clone();
        known.iter().for_each(|(var, value)| expr.replace(&(*var).into(), value));
        expr
    };
    let (last, others) = block.split_last()?;
    for statement in others {
        let Stmt::Let(var, value) = statement else { return None };
        known.push((*var, expand(value, known)));
    }
    match last {
        Stmt::For { start, end, body, .. } => {
            let is_whole = (start, end) == (&Var::START.into(), &Var::END.into())
                || start.as_index() == Some(0) && end.as_index().is_some();
            only_store(body, known).filter(|_| is_whole)
        }
        Stmt::Store { at, value, fold: None, .. } => Some((expand(at, known), expand(value, known))),
        _ => None,
    }
}

struct Reader<'a> {
    schedule: &'a Schedule,
    step: &'a Step,
    at: Expr,
}

impl Reader<'_> {
    fn terms(&self, expr: &Expr) -> Option<Vec<Term>> {
        let one = Factor { constant: Scalar::one(self.step.operands[0].ty.dtype()), operand: None };
        let negated = |terms: Vec<Term>| {
            terms.into_iter().map(|(factor, cell)| {
                (Factor { constant: Op::Neg.apply(&[factor.constant]), ..factor }, cell)
            })
        };
        match expr {
            Expr::Const(constant) => Some(vec![(Factor { constant: *constant, ..one }, None)]),
            // Every operand is dense, and so has one array.
            Expr::Load(array, at) => {
                let (position, operand) = (array.0 as usize, self.step.operands.get(array.0 as usize)?);
                if operand.ty.rank() > 0 {
                    return (**at == self.at).then(|| vec![(one, Some(position))]);
                }
                // The libraries read factors on the host, which would have to wait for a computed one.
                let is_input = self.schedule.steps.iter().all(|step| step.result != operand.slot);
                is_input.then(|| vec![(Factor { operand: Some(position), ..one }, None)])
            }
            Expr::Apply(op, operands) => match (op, &operands[..]) {
                (Op::Neg, [only]) => Some(negated(self.terms(only)?).collect()),
                (Op::Add, [a, b]) => Some([self.terms(a)?, self.terms(b)?].concat()),
                (Op::Sub, [a, b]) => {
                    Some(self.terms(a)?.into_iter().chain(negated(self.terms(b)?)).collect())
                }
                (Op::Mul, [a, b]) => {
                    self.terms(a)?.into_iter().cartesian_product(self.terms(b)?).map(multiplied).collect()
                }
                (Op::Where, _) => self.terms(unguarded(expr)?),
                _ => None,
            },
            _ => None,
        }
    }
}

fn multiplied(((a, a_cell), (b, b_cell)): (Term, Term)) -> Option<Term> {
    let at_most_one = |a: Option<usize>, b: Option<usize>| a.zip(b).is_none().then_some(a.or(b));
    let factor = Factor {
        constant: Op::Mul.apply(&[a.constant, b.constant]),
        operand: at_most_one(a.operand, b.operand)?,
    };
    Some((factor, at_most_one(a_cell, b_cell)?))
}

/// `x * y`, from `where(x == 0, 0, x * y)`. The guard matters only for factors that calls refuse.
fn unguarded(expr: &Expr) -> Option<&Expr> {
    let is_zero = |expr: &Expr| matches!(expr, Expr::Const(value) if value.is_zero());
    match expr {
        Expr::Apply(Op::Mul, _) => Some(expr),
        Expr::Apply(Op::Where, operands) => {
            let [Expr::Apply(Op::Eq, sides), then, otherwise] = &operands[..] else { return None };
            unguarded(otherwise).filter(|product| {
                is_zero(&sides[1]) && is_zero(then) && product.operands().contains(&sides[0])
            })
        }
        _ => None,
    }
}
