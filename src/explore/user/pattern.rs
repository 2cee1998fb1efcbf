//! The parts of a parsed rule, and the element types that it can have.

use crate::element::{DType, Op, Reduction, Scalar};
use crate::rules::inverse;

/// A position in [`Identity::variables`].
pub type Variable = usize;
/// A position in [`Identity::indices`].
pub type Index = usize;

/// More ways than this to give a rule element types would take too long to check.
pub const MOST_TYPINGS: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    /// With no subscripts it stands for any operand, whatever its indices.
    Variable(Variable, Vec<Index>),
    /// Like the next two, it takes its element type from its place.
    Literal(Scalar),
    Size(Index, DType),
    Mask(Box<Pattern>),
    Apply(Op, Vec<Pattern>),
    /// With whether each operand is subtracted or divides.
    Join(Op, Vec<(Pattern, bool)>),
    Fold(Reduction, Vec<Index>, Box<Pattern>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Nonnegative,
    Sparse,
    Dense,
    Constant,
    Scalar,
    Independent(Index),
    Type(Vec<DType>),
}

/// A rule as its file states it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub left: Pattern,
    pub right: Pattern,
    pub conditions: Vec<(Variable, Condition)>,
    pub variables: Vec<String>,
    pub indices: Vec<String>,
}

/// One way to give a rule element types.
#[derive(Clone, Debug)]
pub struct Typing {
    pub result: DType,
    pub variables: Vec<DType>,
    /// With every literal, size and mask in its own type.
    pub left: Pattern,
    pub right: Pattern,
}

/// A literal in this type, unless the type has no such value.
pub fn literal_in(value: Scalar, dtype: DType) -> Option<Scalar> {
    let cast = value.cast(dtype);
    let fits = if dtype.is_inexact() {
        cast.to_f64().is_finite() == value.to_f64().is_finite() && cast.is_zero() == value.is_zero()
    } else {
        cast.cast(value.dtype()).same_as(value)
    };
    (fits && (dtype == DType::Bool) == (value.dtype() == DType::Bool)).then_some(cast)
}

impl Pattern {
    pub fn operands(&self) -> Vec<&Pattern> {
        match self {
            Pattern::Mask(only) | Pattern::Fold(_, _, only) => vec![only],
            Pattern::Apply(_, operands) => operands.iter().collect(),
            Pattern::Join(_, operands) => operands.iter().map(|(operand, _)| operand).collect(),
            _ => Vec::new(),
        }
    }

    /// Itself and all that is under it.
    pub fn parts(&self) -> Vec<&Pattern> {
        [self].into_iter().chain(self.operands().into_iter().flat_map(Pattern::parts)).collect()
    }

    pub fn is_bare_variable(&self) -> bool {
        matches!(self, Pattern::Variable(_, subscripts) if subscripts.is_empty())
    }

    /// The type that its variables give it, of which the first few have these.
    fn natural_type(&self, types: &[DType]) -> Option<DType> {
        let among = |operands: &[&Pattern]| operands.iter().find_map(|operand| operand.natural_type(types));
        match self {
            Pattern::Variable(variable, _) => types.get(*variable).copied(),
            Pattern::Mask(_) => None,
            Pattern::Apply(Op::Cast(dtype), _) => Some(*dtype),
            Pattern::Apply(op, _) if op.is_comparison() => Some(DType::Bool),
            Pattern::Apply(Op::Where, _) => among(&self.operands()[1..]),
            Pattern::Apply(op, _) => among(&self.operands()).map(|dtype| op.result_type(dtype)),
            _ => among(&self.operands()),
        }
    }

    /// The pattern as a value of type `wanted`, if it can be one. A variable past `types` fits anywhere.
    fn typed(&self, wanted: DType, types: &[DType]) -> Option<Pattern> {
        let is_open =
            |part: &&Pattern| matches!(part, Pattern::Variable(variable, _) if *variable >= types.len());
        match self {
            Pattern::Variable(variable, _) => {
                types.get(*variable).is_none_or(|&own| own == wanted).then(|| self.clone())
            }
            Pattern::Literal(value) => literal_in(*value, wanted).map(Pattern::Literal),
            Pattern::Size(index, _) => (wanted != DType::Bool).then_some(Pattern::Size(*index, wanted)),
            Pattern::Mask(condition) => {
                Some(Pattern::Apply(Op::Cast(wanted), vec![condition.typed(DType::Bool, types)?]))
            }
            Pattern::Apply(op, operands) => {
                let natural = operands.iter().find_map(|operand| operand.natural_type(types));
                let dtypes = match (op, natural) {
                    (Op::Where, _) => vec![DType::Bool, wanted, wanted],
                    (_, Some(dtype)) => vec![dtype; operands.len()],
                    _ if self.parts().iter().any(is_open) => return Some(self.clone()),
                    _ if matches!(op, Op::Cast(_)) || op.is_comparison() => return None,
                    _ => vec![wanted; operands.len()],
                };
                let operands =
                    operands.iter().zip(&dtypes).map(|(operand, &dtype)| operand.typed(dtype, types));
                let fits = op.takes(&dtypes) && op.result_type(dtypes[dtypes.len() - 1]) == wanted;
                Some(Pattern::Apply(*op, operands.collect::<Option<_>>().filter(|_| fits)?))
            }
            Pattern::Join(combine, operands) => {
                let typed = |(operand, inverted): &(Pattern, bool)| {
                    let op = if *inverted { inverse(*combine) } else { *combine };
                    Some((operand.typed(wanted, types).filter(|_| op.takes(&[wanted; 2]))?, *inverted))
                };
                Some(Pattern::Join(*combine, operands.iter().map(typed).collect::<Option<_>>()?))
            }
            Pattern::Fold(fold, indices, body) => {
                let body = body.typed(wanted, types).filter(|_| fold.op().takes(&[wanted; 2]))?;
                Some(Pattern::Fold(*fold, indices.clone(), body.into()))
            }
        }
    }
}

impl Identity {
    pub fn conditions_on(&self, variable: Variable) -> impl Iterator<Item = &Condition> + Clone {
        self.conditions.iter().filter(move |(own, _)| *own == variable).map(|(_, condition)| condition)
    }

    /// Complex numbers break many identities of the reals, so a rule has to ask for them.
    fn allows(&self, variable: Variable, dtype: DType) -> bool {
        let mut conditions = self.conditions_on(variable);
        let is_asked = conditions.clone().any(|condition| matches!(condition, Condition::Type(_)));
        (is_asked || !dtype.is_complex())
            && conditions.all(|condition| match condition {
                Condition::Type(dtypes) => dtypes.contains(&dtype),
                Condition::Nonnegative => dtype.is_float(),
                _ => true,
            })
    }

    /// Every way to give both sides the same type, with `f64` first. Nothing if there are too many.
    pub fn typings(&self) -> Option<Vec<Typing>> {
        let mut dtypes = DType::ALL;
        dtypes.sort_by_key(|&dtype| (dtype.is_complex(), std::cmp::Reverse(dtype)));
        let typing = |result: DType, variables: Vec<DType>| {
            let (left, right) = (self.left.typed(result, &variables)?, self.right.typed(result, &variables)?);
            Some(Typing { result, variables, left, right })
        };
        let mut typings: Vec<Typing> =
            dtypes.iter().filter_map(|&result| typing(result, Vec::new())).collect();
        for variable in 0..self.variables.len() {
            let allowed = dtypes.into_iter().filter(|&dtype| self.allows(variable, dtype));
            let extended = itertools::iproduct!(&typings, allowed)
                .filter_map(|(known, dtype)| typing(known.result, [&known.variables[..], &[dtype]].concat()));
            typings = Some(extended.take(MOST_TYPINGS + 1).collect::<Vec<_>>())
                .filter(|all| all.len() <= MOST_TYPINGS)?;
        }
        Some(typings)
    }

    /// Whether both sides add or multiply, so that it may change a written grouping.
    pub fn regroups(&self) -> bool {
        let is_arithmetic = |part: &Pattern| {
            matches!(
                part,
                Pattern::Join(Op::Add | Op::Mul, _) | Pattern::Fold(Reduction::Sum | Reduction::Prod, ..)
            )
        };
        [&self.left, &self.right].iter().all(|side| side.parts().into_iter().any(is_arithmetic))
    }
}
