//! The structural pattern of a result: the coordinates at which some values of the stored entries make it nonzero.
//!
//! A computed result may omit the entries that happen to be zero, although their derivatives are not.

use itertools::Itertools;

use super::PlanError;
use super::inputs::{check, in_order};
use crate::Result;
use crate::element::{Op, Reduction, Scalar};
use crate::kernel::support::{Region, Support};
use crate::lang::Program;
use crate::lang::checked::{Affine, Expr, Source, Statement};
use crate::lang::render::{
    render_affine, render_binder, render_constant, render_operation, render_subscripted,
};
use crate::tensor::Tensor;

/// The text of a `bool` expression, or `None` for one that never holds.
#[derive(Clone)]
struct Condition(Option<String>);

impl Condition {
    fn text(&self) -> &str {
        self.0.as_deref().unwrap_or("false")
    }
}

impl Region for Condition {
    fn nowhere() -> Condition {
        Condition(None)
    }

    fn is_nowhere(&self) -> bool {
        self.0.is_none()
    }

    fn meet(&self, other: &Condition) -> Condition {
        Condition(Some(format!("{} and {}", self.text(), other.text())))
    }

    fn join(&self, other: &Condition) -> Condition {
        Condition(Some(format!("({} or {})", self.text(), other.text())))
    }
}

struct PatternAnalysis {
    /// The support of each input and each earlier statement. Its region holds the name that reads it.
    inputs: Vec<Option<Support<Condition>>>,
    statements: Vec<Option<Support<Condition>>>,
}

/// The text of an expression that reads no tensor.
fn render_index_expr(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Const(value) => Some(render_constant(*value)),
        Expr::Index(index) => Some(format!("i64(i{index})")),
        Expr::Apply(op, operands) => {
            Some(render_operation(*op, &operands.iter().map(render_index_expr).collect::<Option<Vec<_>>>()?))
        }
        Expr::Access(..) | Expr::Reduce(..) => None,
    }
}

impl PatternAnalysis {
    /// `enclosing` is the `min` or `max` directly above `expr`, whose identity absorbs other addends.
    fn find_support(
        &self,
        statement: &Statement,
        expr: &Expr,
        enclosing: Option<Reduction>,
    ) -> Option<Support<Condition>> {
        match expr {
            Expr::Const(value) => Some(Support::constant(*value)),
            Expr::Index(_) => None,
            Expr::Access(source, subscripts) => self.find_access_support(*source, subscripts),
            Expr::Apply(op, operands) => {
                if let Some(condition) = op.is_comparison().then(|| render_index_expr(expr)).flatten() {
                    return Some(Support { fill: Scalar::truth(false), region: Condition(Some(condition)) });
                }
                let enclosing = enclosing.filter(|_| *op == Op::Add);
                let mut supports = Vec::new();
                for operand in operands {
                    supports.push(self.find_support(statement, operand, enclosing));
                }
                let supports = supports.iter().map(Option::as_ref).collect_vec();
                match enclosing.zip(supports.iter().flatten().next().map(|support| support.fill.dtype())) {
                    Some((reduction, dtype)) if dtype.is_float() => {
                        Support::absorbing(reduction.identity(dtype), &supports)
                    }
                    _ => Support::through(*op, &supports),
                }
            }
            Expr::Reduce(reduction, bound, body) => {
                let enclosing = matches!(reduction, Reduction::Min | Reduction::Max).then_some(*reduction);
                let Support { fill, region } = self.find_support(statement, body, enclosing)?;
                let extent = |index: usize| statement.indices[index].1;
                let binders = bound.iter().map(|&index| render_binder(index, extent(index))).join(",");
                Some(Support {
                    fill: bound.iter().fold(fill, |fill, &index| reduction.repeat(fill, extent(index))),
                    region: Condition(region.0.map(|body| format!("any[{binders}]({body})"))),
                })
            }
        }
    }

    fn find_access_support(&self, source: Source, subscripts: &[Affine]) -> Option<Support<Condition>> {
        let Support { fill, region } = match source {
            Source::Input(position) => self.inputs[position].clone()?,
            Source::Statement(position) => self.statements[position].clone()?,
        };
        let subscripts =
            subscripts.iter().map(|affine| render_affine(affine, affine.offset.into())).collect();
        let read = region.0.map(|name| match (source, render_subscripted(&name, subscripts)) {
            (Source::Input(_), read) => format!("stored({read})"),
            (Source::Statement(_), read) => read,
        });
        Some(Support { fill, region: Condition(read) })
    }
}

fn render_statement(name: &str, statement: &Statement, condition: &str) -> String {
    let axes = statement.indices[..statement.rank].iter().enumerate();
    let binders = axes.map(|(index, &(_, extent))| render_binder(index, extent)).collect();
    format!("{} = {condition}\n", render_subscripted(name, binders))
}

/// The text of a program whose `bool` output `pattern` is the structural pattern of `output`.
///
/// Its inputs `t0`, `t1` and so on stand for those of `program`. Each differs from its fill on that input's pattern.
pub fn build_pattern_program(program: &Program, inputs: &[(&str, &Tensor)], output: &str) -> Result<String> {
    let output = PlanError::find("output", output, program.outputs())?;
    let inputs = in_order(program, inputs.iter().copied())?;
    let checked = check(program, |position| inputs[position].map(|tensor| (tensor.ty(), tensor.is_weak())))?;
    let mut analysis = PatternAnalysis { inputs: Vec::new(), statements: Vec::new() };
    for (position, tensor) in inputs.into_iter().flatten().enumerate() {
        analysis.inputs.push(if tensor.is_weak() {
            Some(Support::constant(tensor.item()?))
        } else {
            let region = Condition(Some(format!("t{position}")));
            (!tensor.format().is_dense()).then(|| Support { fill: tensor.fill(), region })
        });
    }
    let (mut text, output) = (String::new(), checked.outputs[output]);
    for (position, statement) in checked.statements[..output].iter().enumerate() {
        let mut support = analysis.find_support(statement, &statement.value, None);
        if let Some(condition) = support.as_mut().and_then(|support| support.region.0.as_mut()) {
            let name = format!("s{position}");
            text += &render_statement(&name, statement, condition);
            *condition = name;
        }
        analysis.statements.push(support);
    }
    let statement = &checked.statements[output];
    let support = analysis.find_support(statement, &statement.value, None).filter(|own| own.fill.is_zero());
    let condition = support.as_ref().map_or("true", |support| support.region.text());
    Ok(text + &render_statement("pattern", statement, condition) + "output pattern")
}
