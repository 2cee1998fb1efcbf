//! The format that a result has unless another is asked for.
//!
//! It follows from the program and the inputs' formats alone, so that neither data nor rules change it.

use super::{Description, Wanted};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::kernel::support::{Region, Support};
use crate::kernel::{Label, Labels, affine_of};
use crate::lang::checked::{Checked, Expr, Source, Statement};
use crate::tensor::Format;

/// Beyond this many rows, a matrix gets a position for each only if some input has one too.
const MOST_DENSE_ROWS: usize = 1 << 26;

/// Groups of indices whose combinations sparse operands restrict.
#[derive(Clone, Debug, Default)]
struct Bounds {
    groups: Vec<Labels>,
    /// Whether a sparse input has a part in it. Equations of indices alone leave a result dense.
    is_stored: bool,
    is_nowhere: bool,
}

impl Region for Bounds {
    fn nowhere() -> Bounds {
        Bounds { is_nowhere: true, ..Bounds::default() }
    }

    fn is_nowhere(&self) -> bool {
        self.is_nowhere
    }

    fn meet(&self, other: &Bounds) -> Bounds {
        let mut groups = self.groups.clone();
        for &group in &other.groups {
            let linked =
                groups.extract_if(.., |own| !(*own & group).is_empty()).fold(group, |all, own| all | own);
            groups.push(linked);
        }
        Bounds { groups, is_stored: self.is_stored || other.is_stored, is_nowhere: false }
    }

    fn join(&self, other: &Bounds) -> Bounds {
        let pairs =
            self.groups.iter().flat_map(|&ours| other.groups.iter().map(move |&theirs| (ours, theirs)));
        let groups = pairs
            .filter(|&(ours, theirs)| ours == theirs || (ours & theirs).len() > 1)
            .map(|(ours, theirs)| ours & theirs)
            .collect();
        Bounds { groups, is_stored: self.is_stored || other.is_stored, is_nowhere: false }
    }
}

type Known = Option<Support<Bounds>>;

struct Analysis<'a> {
    inputs: &'a [Description],
    statements: Vec<Known>,
}

impl Analysis<'_> {
    /// `absorbing` is the infinity that the enclosing minimum or maximum ignores.
    fn of(&self, statement: &Statement, expr: &Expr, absorbing: Option<Reduction>) -> Known {
        match expr {
            Expr::Const(value) => Some(Support::constant(*value)),
            Expr::Index(_) => None,
            Expr::Access(source, subscripts) => {
                let mut whole = match *source {
                    Source::Statement(earlier) => self.statements[earlier].clone()?,
                    Source::Input(input) => {
                        let ty = Some(&self.inputs[input].ty).filter(|ty| !ty.format().is_dense())?;
                        Support {
                            fill: ty.fill(),
                            region: Bounds {
                                groups: vec![Labels::below(ty.rank())],
                                is_stored: true,
                                is_nowhere: false,
                            },
                        }
                    }
                };
                let indices = |axis: Label| subscripts[axis].terms.iter().map(|&(index, _)| index);
                whole
                    .region
                    .groups
                    .iter_mut()
                    .for_each(|group| *group = group.iter().flat_map(indices).collect());
                Some(whole)
            }
            Expr::Apply(op, operands) => {
                if let Some(difference) =
                    (*op == Op::Eq).then(|| affine_of(&[(&operands[0], 1), (&operands[1], -1)])).flatten()
                {
                    let groups = vec![difference.terms.iter().map(|&(index, _)| index).collect()];
                    return (!difference.terms.is_empty()).then(|| Support {
                        fill: Scalar::truth(false),
                        region: Bounds { groups, ..Bounds::default() },
                    });
                }
                let absorbing = absorbing.filter(|_| *op == Op::Add);
                let operands: Vec<Known> =
                    operands.iter().map(|operand| self.of(statement, operand, absorbing)).collect();
                let operands: Vec<_> = operands.iter().map(Option::as_ref).collect();
                let dtype = operands.iter().flatten().next().map_or(DType::Bool, |known| known.fill.dtype());
                match absorbing.filter(|_| dtype.is_float()) {
                    Some(fold) => Support::absorbing(fold.identity(dtype), &operands),
                    None => Support::through(*op, &operands),
                }
            }
            Expr::Reduce(fold, indices, body) => {
                let mut body = self.of(
                    statement,
                    body,
                    Some(*fold).filter(|fold| matches!(fold, Reduction::Min | Reduction::Max)),
                )?;
                let folded: Labels = indices.iter().copied().collect();
                body.fill = indices
                    .iter()
                    .fold(body.fill, |fill, &index| fold.repeat(fill, statement.indices[index].1));
                // Which rows of a matrix are empty bounds nothing.
                body.region.groups.retain(|&group| (group & folded).is_empty() || (group - folded).len() > 1);
                body.region.groups.iter_mut().for_each(|group| *group = *group - folded);
                Some(body)
            }
        }
    }
}

/// For each output: dense, or compressed where sparse operands bound two or more of its axes.
pub fn natural_outputs(program: &Checked, inputs: &[Description]) -> Vec<Wanted> {
    let mut analysis = Analysis { inputs, statements: Vec::new() };
    for statement in &program.statements {
        let known = analysis.of(statement, &statement.value, None);
        analysis.statements.push(known);
    }
    let has_rows = |rows: usize| {
        let has_level = |ty: &crate::tensor::TensorType| {
            ty.format().levels().iter().any(|level| level.properties().full && ty.shape()[level.axis] >= rows)
        };
        rows <= MOST_DENSE_ROWS || inputs.iter().any(|input| has_level(&input.ty))
    };
    let wanted = |&output: &usize| {
        let (statement, known) = (&program.statements[output], analysis.statements[output].as_ref());
        let bounded = known
            .filter(|known| known.region.is_stored)
            .map_or(0, |known| known.region.groups.iter().map(|group| group.len()).sum());
        let fill = known
            .map(|known| known.fill)
            .filter(|fill| !fill.is_zero())
            .unwrap_or(Scalar::zero(statement.dtype));
        let format = match statement.rank {
            rank if rank < 2 || bounded < 2 => Format::dense(rank),
            2 if has_rows(statement.indices[0].1) => Format::csr(),
            rank => Format::csf(rank),
        };
        Wanted { format, fill }
    };
    program.outputs.iter().map(wanted).collect()
}
