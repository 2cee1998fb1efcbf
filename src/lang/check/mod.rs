//! Finds extents and types, and reduces the syntax to a [`Checked`] program.

mod affine;
mod extents;
mod narrow;
mod promote;
mod statement;
mod torch;
mod value;

use rustc_hash::FxHashMap;

use self::promote::Type;
use super::checked::{self, Checked, Source};
use super::error::{Outcome, Problem};
use super::{Program, limit, syntax};
use crate::element::{DType, Scalar};
use crate::wording::similar;

/// What checking needs to know about an input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Signature {
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// A bare number, which takes the other operand's type like a literal.
    pub weak: bool,
    pub fill: Scalar,
}

/// An input or an earlier result.
struct Tensor {
    source: Source,
    shape: Vec<usize>,
    ty: Type,
    fill: Scalar,
}

/// What the statements checked so far have established.
struct Context<'a> {
    text: &'a str,
    tensors: FxHashMap<&'a str, Tensor>,
    inputs: Vec<checked::Input>,
    statements: Vec<checked::Statement>,
}

impl Context<'_> {
    fn tensor(&self, name: &syntax::Name) -> &Tensor {
        &self.tensors[name.text.as_str()]
    }

    fn source_dtype(&self, source: Source) -> DType {
        match source {
            Source::Input(position) => self.inputs[position].dtype,
            Source::Statement(position) => self.statements[position].dtype,
        }
    }
}

pub fn check(program: &Program, signature: &dyn Fn(&str) -> Option<Signature>) -> Outcome<Checked> {
    let mut context = Context {
        text: &program.text,
        tensors: FxHashMap::default(),
        inputs: Vec::new(),
        statements: Vec::new(),
    };
    for (position, input) in program.inputs.iter().enumerate() {
        let name = &input.name.text;
        let Some(Signature { shape, dtype, weak, fill }) = signature(name) else {
            let assigned = program.statements.iter().map(|statement| statement.name.text.as_str());
            let given = program.inputs().filter(|other| signature(other).is_some());
            let similar = similar(name, assigned.chain(given));
            return Err(Problem::MissingInput { name: name.clone(), similar }.at(input.name.span));
        };
        let shape = as_subscripted(input, shape)?;
        context.inputs.push(checked::Input { name: name.clone(), dtype, shape: shape.clone() });
        let ty = Type::of_input(dtype, weak);
        context.tensors.insert(name, Tensor { source: Source::Input(position), shape, ty, fill });
    }
    for (position, statement) in program.statements.iter().enumerate() {
        let (checked, ty) = statement::check(&context, statement)?;
        let shape = checked.indices[..checked.rank].iter().map(|index| index.1).collect();
        let tensor = Tensor { source: Source::Statement(position), shape, ty, fill: Scalar::zero(ty.dtype) };
        context.tensors.insert(&statement.name.text, tensor);
        context.statements.push(checked);
    }
    Ok(Checked { inputs: context.inputs, statements: context.statements, outputs: program.outputs.clone() })
}

fn as_subscripted(input: &syntax::Input, shape: Vec<usize>) -> Outcome<Vec<usize>> {
    let syntax::Input { name, rank } = input;
    limit::RANK.check(shape.len(), name.span)?;
    if shape.iter().any(|&length| i64::try_from(length).is_err()) {
        return Err(Problem::Overflow.at(name.span));
    }
    match (*rank, shape.as_slice()) {
        (Some(1), &[length, 1] | &[1, length]) => Ok(vec![length]),
        (Some(subscripts), _) if subscripts != shape.len() => {
            Err(Problem::WrongRank { name: name.text.clone(), shape, subscripts }.at(name.span))
        }
        _ => Ok(shape),
    }
}
