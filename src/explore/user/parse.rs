//! Reads rules from s-expressions.

use itertools::Itertools;
use symbolic_expressions::Sexp;

use super::mistake::{Mistake, mistake};
use super::pattern::{Condition, Identity, Index, Pattern, Variable};
use crate::element::{DType, Op, Reduction, Scalar};
use crate::wording::similar;

const MOST_VARIABLES: usize = 16;
/// The check's tensors have an axis for each index.
const MOST_INDICES: usize = 6;

const SHAPE: &str =
    "a rule is written `(rule NAME LEFT RIGHT)` or `(rule NAME LEFT RIGHT (if CONDITION...))`";
const CONDITIONS: &str = "nonnegative, sparse, dense, constant, scalar, independent and type";
/// Each reads as the sum of products that it computes.
const KERNELS: [&str; 7] = ["spmv", "spmm", "sddmm", "spgemm", "gemm", "gemv", "mttkrp"];

/// An s-expression on one line. The library's own printer would quote operators.
pub fn text_of(sexp: &Sexp) -> String {
    match sexp {
        Sexp::String(atom) => atom.clone(),
        Sexp::List(items) => format!("({})", items.iter().map(text_of).join(" ")),
        Sexp::Empty => String::new(),
    }
}

fn atom(sexp: &Sexp) -> Option<&str> {
    if let Sexp::String(atom) = sexp { Some(atom) } else { None }
}

/// The head and the rest of a list that starts with a word.
fn call(sexp: &Sexp) -> Option<(&str, &[Sexp])> {
    let Sexp::List(items) = sexp else { return None };
    Some((atom(items.first()?)?, &items[1..]))
}

fn heads() -> impl Iterator<Item = &'static str> {
    Op::all().map(Op::name).chain(Reduction::ALL.map(Reduction::name)).chain(KERNELS).chain(["mask", "size"])
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

fn literal(word: &str) -> Option<Scalar> {
    let integer = word.parse().ok().map(|value| Scalar::integer(DType::I64, value));
    let real = word.parse().ok().map(|value| Scalar::float(DType::F64, value));
    integer.or(real).or(word.parse().ok().map(Scalar::truth))
}

fn is_index(word: &str) -> bool {
    is_name(word) && literal(word).is_none() && heads().all(|head| head != word)
}

/// The position of a name, which is added if it is new.
fn intern(names: &mut Vec<String>, name: &str, most: usize, what: &str) -> Result<usize, Mistake> {
    match names.iter().position(|known| known == name) {
        Some(position) => Ok(position),
        None if names.len() == most => mistake(name, format!("a rule may have at most {most} {what}")),
        None => {
            names.push(name.into());
            Ok(names.len() - 1)
        }
    }
}

pub fn parse(sexp: &Sexp) -> Result<Identity, Mistake> {
    let (name, left, right, conditions) = match call(sexp) {
        Some(("rule", [Sexp::String(name), left, right])) => (name, left, right, &[][..]),
        Some(("rule", [Sexp::String(name), left, right, last])) => match call(last) {
            Some(("if", conditions)) => (name, left, right, conditions),
            _ => return mistake("", SHAPE),
        },
        _ => return mistake("", SHAPE),
    };
    let mut names = Names::default();
    let left = names.pattern(left)?;
    let bound = names.variables.len();
    let right = names.pattern(right)?;
    if let Some(stray) = names.variables.get(bound) {
        return mistake(stray, format!("`{stray}` is not on the left side"));
    } else if left.operands().is_empty() {
        return mistake(name, "the left side must be an operation");
    } else if left.parts().iter().any(|part| matches!(part, Pattern::Size(..))) {
        return mistake("size", "`size` can stand only on the right side");
    }
    let conditions =
        conditions.iter().map(|condition| names.conditions(condition)).flatten_ok().try_collect()?;
    Ok(Identity {
        name: name.clone(),
        left,
        right,
        conditions,
        variables: names.variables,
        indices: names.indices,
    })
}

#[derive(Default)]
struct Names {
    variables: Vec<String>,
    indices: Vec<String>,
}

impl Names {
    fn index(&mut self, word: &str) -> Result<Index, Mistake> {
        if !is_index(word) {
            return mistake(word, format!("`{word}` is not an index, which is a plain name such as `j`"));
        }
        intern(&mut self.indices, word, MOST_INDICES, "indices")
    }

    fn leaf(&mut self, word: &str) -> Result<Pattern, Mistake> {
        if let Some(value) = literal(word) {
            return Ok(Pattern::Literal(value));
        }
        let subscripted = word.strip_suffix(']').and_then(|word| word.split_once('['));
        let name = subscripted.map_or(word, |(name, _)| name);
        if !name.strip_prefix('?').is_some_and(is_name) {
            return mistake(
                word,
                format!("`{word}` is neither a number nor a variable, such as `?x` or `?A[i,j]`"),
            );
        }
        let subscripts = subscripted.iter().flat_map(|(_, list)| list.split(','));
        let subscripts: Vec<Index> = subscripts.map(|index| self.index(index)).try_collect()?;
        if subscripts.len() > MOST_INDICES {
            return mistake(word, format!("a variable may have at most {MOST_INDICES} subscripts"));
        }
        Ok(Pattern::Variable(intern(&mut self.variables, name, MOST_VARIABLES, "variables")?, subscripts))
    }

    fn pattern(&mut self, sexp: &Sexp) -> Result<Pattern, Mistake> {
        if let Some(word) = atom(sexp) {
            return self.leaf(word);
        }
        let Some((head, rest)) = call(sexp) else {
            return mistake("", "a list must start with an operation");
        };
        let indices = match rest.first() {
            Some(Sexp::List(items)) if !items.is_empty() => {
                items.iter().map(atom).collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        let fold = Reduction::ALL.into_iter().find(|fold| fold.name() == head);
        // `min` and `max` are also pointwise.
        let is_pointwise =
            matches!(head, "min" | "max") && !indices.as_ref().is_some_and(|list| is_index(list[0]));
        if fold.is_some() && !is_pointwise || KERNELS.contains(&head) {
            let Some(indices) = indices.filter(|_| rest.len() == 2 || fold.is_none() && rest.len() > 2)
            else {
                return mistake(
                    head,
                    format!("`{head}` takes a list of indices and then its body, as in `(sum (j) ?x)`"),
                );
            };
            let indices = indices.into_iter().map(|index| self.index(index)).try_collect()?;
            let body =
                if let [only] = &rest[1..] { self.pattern(only)? } else { self.operation("*", &rest[1..])? };
            return Ok(Pattern::Fold(fold.unwrap_or(Reduction::Sum), indices, body.into()));
        }
        match (head, rest) {
            ("size", [Sexp::String(index)]) => Ok(Pattern::Size(self.index(index)?, DType::I64)),
            ("size", _) => mistake(head, "`size` takes one index"),
            ("mask", [condition]) => Ok(Pattern::Mask(self.pattern(condition)?.into())),
            ("mask", _) => mistake(head, "`mask` takes one condition"),
            _ => self.operation(head, rest),
        }
    }

    fn operation(&mut self, head: &str, operands: &[Sexp]) -> Result<Pattern, Mistake> {
        let named = Op::all().filter(|op| op.name() == head);
        let Some(op) = named.min_by_key(|op| op.arity().abs_diff(operands.len())) else {
            let hint =
                similar(head, heads()).map_or(String::new(), |known| format!("; did you mean `{known}`?"));
            return mistake(head, format!("there is no operation `{head}`{hint}"));
        };
        let combine = match op {
            Op::Add | Op::Sub => Some(Op::Add),
            Op::Mul | Op::Div => Some(Op::Mul),
            Op::Min | Op::Max | Op::And | Op::Or => Some(op),
            _ => None,
        };
        let (wanted, given) = (op.arity(), operands.len());
        if given < wanted || given > wanted && combine.is_none() {
            let wanted = if wanted == 1 { "1 operand".into() } else { format!("{wanted} operands") };
            let bound = if combine.is_some() { "at least " } else { "" };
            return mistake(head, format!("`{head}` takes {bound}{wanted}, not {given}"));
        }
        let operands: Vec<Pattern> = operands.iter().map(|operand| self.pattern(operand)).try_collect()?;
        let Some(combine) = combine else { return Ok(Pattern::Apply(op, operands)) };
        // Nested joins merge as they do when a program is loaded, where a denominator stays whole.
        let mut flat = Vec::new();
        for (position, operand) in operands.into_iter().enumerate() {
            let inverted = position > 0 && op != combine;
            match operand {
                Pattern::Join(inner, parts) if inner == combine && !(inverted && op == Op::Div) => {
                    flat.extend(parts.into_iter().map(|(part, is_inverted)| (part, is_inverted != inverted)));
                }
                other => flat.push((other, inverted)),
            }
        }
        Ok(Pattern::Join(combine, flat))
    }

    fn conditions(&self, sexp: &Sexp) -> Result<Vec<(Variable, Condition)>, Mistake> {
        let words = call(sexp)
            .and_then(|(head, rest)| Some((head, rest.iter().map(atom).collect::<Option<Vec<_>>>()?)));
        let Some((head, words)) = words.filter(|(_, words)| !words.is_empty()) else {
            return mistake("if", format!("`{}` is not a condition, such as `(sparse ?x)`", text_of(sexp)));
        };
        let find = |names: &[String], word: &str, what: &str| match names.iter().position(|name| name == word)
        {
            Some(position) => Ok(position),
            None => mistake(word, format!("the rule has no {what} `{word}`")),
        };
        let variable = |word: &str| find(&self.variables, word, "variable");
        let condition = match head {
            "nonnegative" => Condition::Nonnegative,
            "sparse" => Condition::Sparse,
            "dense" => Condition::Dense,
            "constant" => Condition::Constant,
            "scalar" => Condition::Scalar,
            "independent" | "type" if words.len() == 1 => {
                return mistake(
                    head,
                    format!(
                        "`{head}` takes a variable and then a list, as in `(independent ?x j)` and `(type ?x f32 f64)`"
                    ),
                );
            }
            "independent" => {
                let of = |index| {
                    Ok((variable(words[0])?, Condition::Independent(find(&self.indices, index, "index")?)))
                };
                return words[1..].iter().copied().map(of).collect();
            }
            "type" => {
                let dtypes = words[1..].iter().copied().map(dtypes).flatten_ok().try_collect()?;
                return Ok(vec![(variable(words[0])?, Condition::Type(dtypes))]);
            }
            _ => {
                return mistake(
                    head,
                    format!("there is no condition `{head}`; the conditions are {CONDITIONS}"),
                );
            }
        };
        words.into_iter().map(|word| Ok((variable(word)?, condition.clone()))).collect()
    }
}

fn dtypes(word: &str) -> Result<Vec<DType>, Mistake> {
    let is_meant = |dtype: &DType| match word {
        "float" => dtype.is_float(),
        "integer" => dtype.is_integer(),
        "complex" => dtype.is_complex(),
        _ => dtype.name() == word,
    };
    match DType::ALL.into_iter().filter(is_meant).collect_vec() {
        none if none.is_empty() => {
            mistake(word, format!("`{word}` is not an element type, `float`, `integer` or `complex`"))
        }
        some => Ok(some),
    }
}
