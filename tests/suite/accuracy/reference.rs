//! Expressions that print as programs, and their evaluation in quadruple precision and as written.
//!
//! It shares no code with the crate.

use std::collections::BTreeMap;
use std::fmt;

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert};
use sparsegg::DType;

#[derive(Clone, Debug)]
pub enum Expr {
    /// An input or an earlier statement, with one letter for each subscript.
    Read(&'static str, &'static str),
    /// One of `+ - * /`.
    Binary(char, Box<Expr>, Box<Expr>),
    Square(Box<Expr>),
    /// `abs`, `exp` or `tanh`.
    Function(&'static str, Box<Expr>),
    /// The second operand where the first is not zero, and zero elsewhere.
    Masked(Box<Expr>, Box<Expr>),
    /// `sum`, `prod` or `max` over these indices.
    Reduce(&'static str, String, Box<Expr>),
}

pub struct Statement {
    pub name: &'static str,
    pub indices: String,
    pub value: Expr,
}

fn with_commas(indices: &str) -> String {
    itertools::join(indices.chars(), ",")
}

fn subscripted(name: &str, indices: &str) -> String {
    if indices.is_empty() { name.into() } else { format!("{name}[{}]", with_commas(indices)) }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Read(name, indices) => f.write_str(&subscripted(name, indices)),
            Expr::Binary(operator, a, b) => write!(f, "({a} {operator} {b})"),
            Expr::Square(base) => write!(f, "({base}^2)"),
            Expr::Function(name, argument) => write!(f, "{name}({argument})"),
            Expr::Masked(mask, value) => write!(f, "where({mask} != 0, {value}, 0)"),
            Expr::Reduce(name, indices, body) => write!(f, "{name}[{}]({body})", with_commas(indices)),
        }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", subscripted(self.name, &self.indices), self.value)
    }
}

impl Expr {
    /// Its free indices, sorted.
    pub fn free_indices(&self) -> String {
        let mut indices: Vec<char> = match self {
            Expr::Read(_, indices) => indices.chars().collect(),
            Expr::Binary(_, a, b) | Expr::Masked(a, b) => {
                (a.free_indices() + &b.free_indices()).chars().collect()
            }
            Expr::Square(operand) | Expr::Function(_, operand) => operand.free_indices().chars().collect(),
            Expr::Reduce(_, bound, body) => {
                body.free_indices().chars().filter(|&index| !bound.contains(index)).collect()
            }
        };
        indices.sort_unstable();
        indices.dedup();
        String::from_iter(indices)
    }
}

fn to_quad(value: f64) -> Quad {
    Double::from_bits(value.to_bits().into()).convert(&mut false).value
}

fn to_f64(value: Quad) -> f64 {
    let rounded: Double = value.convert(&mut false).value;
    f64::from_bits(rounded.to_bits() as u64)
}

/// One element of a tensor or an expression.
#[derive(Clone, Copy)]
pub struct Element {
    exact: Quad,
    /// The result of rounding after each operation of the written form.
    pub written: f64,
    /// A bound on the written form's error. It counts one rounding for each term of a sum, whatever the sum's length.
    pub error_bound: f64,
    /// Whether no operation of the written form overflowed or underflowed.
    pub is_in_range: bool,
}

impl Element {
    pub fn input(value: f64) -> Element {
        Element { exact: to_quad(value), written: value, error_bound: 0.0, is_in_range: true }
    }

    pub fn exact(&self) -> f64 {
        to_f64(self.exact)
    }

    pub fn error_of(&self, value: f64) -> f64 {
        to_f64((to_quad(value) - self.exact).value).abs()
    }
}

/// A dense, row-major tensor.
#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub elements: Vec<Element>,
}

pub struct Evaluator {
    pub dtype: DType,
    pub extents: BTreeMap<char, usize>,
    pub tensors: BTreeMap<&'static str, Array>,
}

impl Evaluator {
    /// Evaluates `statement`, and adds its result to the tensors.
    pub fn assign(&mut self, statement: &Statement) {
        let mut elements = Vec::new();
        self.tabulate(statement.indices.as_bytes(), &statement.value, &mut [0; 128], &mut elements);
        let shape = statement.indices.chars().map(|index| self.extents[&index]).collect();
        self.tensors.insert(statement.name, Array { shape, elements });
    }

    /// `point` has the value of each index, at its ASCII code.
    fn tabulate(&self, indices: &[u8], expr: &Expr, point: &mut [usize; 128], elements: &mut Vec<Element>) {
        let Some((&first, rest)) = indices.split_first() else {
            return elements.push(self.evaluate(expr, point));
        };
        for coordinate in 0..self.extents[&char::from(first)] {
            point[usize::from(first)] = coordinate;
            self.tabulate(rest, expr, point, elements);
        }
    }

    fn roundoff(&self) -> f64 {
        if self.dtype == DType::F32 { f64::from(f32::EPSILON) / 2.0 } else { f64::EPSILON / 2.0 }
    }

    /// The result of one rounded operation on `operands`, whose errors change it by up to `propagated`.
    fn round(&self, exact: Quad, written: f64, propagated: f64, operands: &[Element]) -> Element {
        let (written, smallest) = match self.dtype {
            DType::F32 => (f64::from(written as f32), f64::from(f32::MIN_POSITIVE)),
            _ => (written, f64::MIN_POSITIVE),
        };
        // The error bound must not underflow either.
        let is_normal = written.is_finite()
            && (exact.is_zero() || to_f64(exact).abs() * self.roundoff().powi(2).max(1e-10) >= smallest);
        let is_in_range = is_normal && operands.iter().all(|operand| operand.is_in_range);
        Element { exact, written, error_bound: propagated + self.roundoff() * written.abs(), is_in_range }
    }

    fn apply(&self, operator: char, a: Element, b: Element) -> Element {
        let (x, y) = (a.written, b.written);
        let (exact, written, propagated) = match operator {
            '+' => (a.exact + b.exact, x + y, a.error_bound + b.error_bound),
            '-' => (a.exact - b.exact, x - y, a.error_bound + b.error_bound),
            '*' => (
                a.exact * b.exact,
                x * y,
                a.error_bound * (y.abs() + b.error_bound) + b.error_bound * x.abs(),
            ),
            _ => (
                a.exact / b.exact,
                x / y,
                (a.error_bound + b.error_bound * (x / y).abs()) / (y.abs() - b.error_bound).max(0.0),
            ),
        };
        self.round(exact.value, written, propagated, &[a, b])
    }

    fn evaluate(&self, expr: &Expr, point: &mut [usize; 128]) -> Element {
        match expr {
            Expr::Read(name, indices) => {
                let Array { shape, elements } = &self.tensors[name];
                elements[indices
                    .bytes()
                    .zip(shape)
                    .fold(0, |offset, (index, extent)| offset * extent + point[usize::from(index)])]
            }
            Expr::Binary(operator, a, b) => {
                self.apply(*operator, self.evaluate(a, point), self.evaluate(b, point))
            }
            Expr::Square(base) => {
                let base = self.evaluate(base, point);
                self.apply('*', base, base)
            }
            Expr::Function("abs", argument) => {
                let argument = self.evaluate(argument, point);
                Element { exact: argument.exact.abs(), written: argument.written.abs(), ..argument }
            }
            Expr::Function(name, argument) => {
                let (argument, function) =
                    (self.evaluate(argument, point), if *name == "exp" { f64::exp } else { f64::tanh });
                let (exact, written) = (function(argument.exact()), function(argument.written));
                let propagated = if *name == "exp" {
                    written * argument.error_bound.exp_m1()
                } else {
                    argument.error_bound
                };
                let result = self.round(
                    to_quad(exact),
                    written,
                    propagated + self.roundoff() * written.abs(),
                    &[argument],
                );
                Element { is_in_range: result.is_in_range && (*name != "exp" || exact > 0.0), ..result }
            }
            Expr::Masked(mask, value) => match self.evaluate(mask, point).written {
                0.0 => Element::input(0.0),
                _ => self.evaluate(value, point),
            },
            Expr::Reduce(name, indices, body) => {
                let mut terms = Vec::new();
                self.tabulate(indices.as_bytes(), body, &mut point.clone(), &mut terms);
                self.reduce(name, terms)
            }
        }
    }

    fn reduce(&self, name: &str, terms: Vec<Element>) -> Element {
        let errors = terms.iter().map(|term| term.error_bound + self.roundoff() * term.written.abs());
        let (total_error, max_error) = (errors.clone().sum(), errors.fold(0.0, f64::max));
        let combine = |a: Element, b: Element| match name {
            "sum" => Element { error_bound: total_error, ..self.apply('+', a, b) },
            "prod" => self.apply('*', a, b),
            _ => Element {
                exact: a.exact.maximum(b.exact),
                written: a.written.max(b.written),
                error_bound: max_error,
                is_in_range: a.is_in_range && b.is_in_range,
            },
        };
        terms.into_iter().reduce(combine).expect("no extent is zero")
    }
}
