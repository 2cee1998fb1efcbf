//! Operators, functions and reductions, each with a second spelling where it has one.

use itertools::Itertools;

use super::Dice;
use super::recipe::{Form, Node};
use super::write::Class::{self, Bool, Complex, Float, Integer};
use super::write::{IndexId, Writer, Written};

/// Each comparison, and the same one with its operands swapped.
const COMPARISONS: [[&str; 2]; 6] = [
    ["($0 == $1)", "($1 == $0)"],
    ["($0 != $1)", "(not $0 == $1)"],
    ["($0 < $1)", "($1 > $0)"],
    ["($0 <= $1)", "($1 >= $0)"],
    ["($0 > $1)", "($1 < $0)"],
    ["($0 >= $1)", "($1 <= $0)"],
];

fn widest(operands: &[Written]) -> Class {
    operands.iter().map(|operand| operand.class).max().expect("there is an operand")
}

/// Regrouping changes where integers wrap and what `+` means for `bool`, so only floats move freely.
pub fn commuted(operands: &[Written], operator: &str, dice: &mut Dice) -> Written {
    let mut order: Vec<usize> = (0..operands.len()).collect();
    let pattern = |order: &[usize]| format!("({})", order.iter().map(|at| format!("${at}")).join(operator));
    let written = pattern(&order);
    if operands.iter().all(|operand| operand.class >= Float) {
        dice.shuffle(&mut order);
    }
    order.swap(0, 1);
    Written::fill(widest(operands), [&written, &pattern(&order)], &operands.iter().collect_vec())
}

fn product(factors: &[Written], dice: &mut Dice) -> Written {
    match factors {
        [a, b, c] if factors.iter().all(|factor| factor.class == Float) && dice.one_in(2) => {
            Written::fill(Float, ["($0 * ($1 - $2))", "($0 * $1 - $2 * $0)"], &[a, b, c])
        }
        _ => commuted(factors, " * ", dice),
    }
}

fn sum(terms: &[Written], dice: &mut Dice) -> Written {
    // An inner sum keeps its brackets, since regrouping can change types.
    let spelled = |term: &Written| {
        term.at_top.clone().filter(|_| term.text.starts_with("sum[")).unwrap_or(term.text.clone())
    };
    let at_top = terms.iter().map(spelled).join(" + ");
    Written { at_top: Some(at_top), ..commuted(terms, " + ", dice) }
}

fn function(operand: Written, dice: &mut Dice) -> Written {
    let class = operand.class;
    let smooth = ["sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid"];
    match dice.below(10) {
        0 => operand.number().wrapped(class.max(Integer), "(-$0)"),
        1 => operand.wrapped(class.min(Float), dice.pick(&["abs($0)", "abs($0)", "real($0)", "imag($0)"])),
        2 => operand.wrapped(class, dice.pick(&["sign($0)", "conj($0)"])),
        3 => Written::fill(class.min(Float), ["relu($0)", "max(false, $0)"], &[&operand.real()]),
        4 => operand.real().wrapped(class.min(Float), dice.pick(&["floor($0)", "ceil($0)"])),
        5 => Written::fill(Bool, ["(not $0)", "($0 == 0)"], &[&operand]),
        6 => operand.wrapped(Float, dice.pick(&["sqrt(abs($0) + 1)", "log1p(abs($0))"])),
        _ => operand.wrapped(class.max(Float), &format!("{}($0)", dice.pick(&smooth))),
    }
}

fn binary(a: Written, b: Written, dice: &mut Dice) -> Written {
    let class = a.class.max(b.class);
    match dice.below(9) {
        0 | 1 => Written::fill(class.max(Integer), ["($0 - $1)"; 2], &[&a.number(), &b]),
        2 | 3 => Written::fill(class.max(Float), ["($0 / $1)"; 2], &[&a, &b]),
        4 => Written::fill(class.min(Float), ["min($0, $1)", "min($1, $0)"], &[&a.real(), &b.real()]),
        5 => Written::fill(class.min(Float), ["max($0, $1)", "max($1, $0)"], &[&a.real(), &b.real()]),
        6 => Written::fill(Bool, dice.pick(&COMPARISONS), &[&a.real(), &b.real()]),
        7 => {
            let logic = [["($0 and $1)", "($1 and $0)"], ["($0 or $1)", "($1 != 0 or $0)"]];
            Written::fill(Bool, dice.pick(&logic), &[&a, &b])
        }
        _ => Written::fill(class.max(Integer), ["($0^$1)", "($0**$1)"], &[&a, &b]),
    }
}

impl Writer<'_> {
    pub fn operation(
        &mut self,
        form: Form,
        mut operands: Vec<Written>,
        scope: &[IndexId],
        dice: &mut Dice,
    ) -> Written {
        match form {
            Form::Sum => sum(&operands, dice),
            Form::Product => product(&operands, dice),
            Form::Function => function(operands.remove(0), dice),
            Form::Binary => binary(operands.remove(0), operands.remove(0), dice),
            Form::Cast => {
                let dtype = dice.pick(self.options.dtypes);
                operands[0].wrapped(Class::of(dtype), &format!("{dtype}($0)"))
            }
            Form::WithNumber => self.with_number(operands.remove(0), scope, dice),
            Form::Mask => self.mask(&operands[0], scope, dice),
            Form::Where => {
                let patterns = ["where($0, $1, $2)", "where(not $0, $2, $1)"];
                Written::fill(widest(&operands[1..]), patterns, &operands.iter().collect_vec())
            }
            _ => unreachable!("{form:?} binds indices or has no operands"),
        }
    }

    fn with_number(&mut self, operand: Written, scope: &[IndexId], dice: &mut Dice) -> Written {
        let class = operand.class;
        let (text, kind) = match dice.below(8) {
            0 => return Written::fill(class.max(Integer), ["($0^2)", "($0 * $0)"], &[&operand.number()]),
            1 => return operand.wrapped(class.max(Integer), dice.pick(&["($0^3)", "($0^0)", "(2^$0)"])),
            2 => return operand.wrapped(class.max(Float), dice.pick(&["($0^0.5)", "($0^-1.0)", "($0 / 4)"])),
            3 if !scope.is_empty() => {
                let index = &self.indices[dice.pick(scope)].name;
                (if dice.one_in(2) { index.clone() } else { format!("size({index})") }, Integer)
            }
            4 if class == Complex => ("2j".to_owned(), Complex),
            4 | 5 => (dice.pick(&["0.5", "1.5", "-0.25"]).to_owned(), Float),
            _ => (dice.pick(&["1", "1", "2", "0", "-3"]).to_owned(), Integer),
        };
        let mut operands = [operand, Written::same(text, kind)];
        dice.shuffle(&mut operands);
        let [a, b] = &operands;
        match dice.below(6) {
            0 => commuted(&operands, " + ", dice),
            1 => Written::fill(widest(&operands), ["($0 - $1)"; 2], &[a, b]),
            2 => Written::fill(
                widest(&operands).min(Float),
                ["max($0, $1)"; 2],
                &[&a.clone().real(), &b.clone().real()],
            ),
            3 => Written::fill(Bool, dice.pick(&COMPARISONS), &[&a.clone().real(), &b.clone().real()]),
            _ => commuted(&operands, " * ", dice),
        }
    }

    /// A tensor's pattern, or a comparison of indices.
    fn condition(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        if scope.is_empty() || !dice.one_in(3) {
            return Written::fill(Bool, ["($0 != 0)", "bool($0)"], &[&self.read(scope, dice)]);
        }
        let [a, b] = [(); 2].map(|()| self.indices[dice.pick(scope)].name.clone());
        let b = dice.pick(&[b.clone(), b.clone(), format!("{b} + 1"), format!("2 * {b}"), "1".to_owned()]);
        Written::fill(
            Bool,
            dice.pick(&COMPARISONS),
            &[&Written::same(a, Integer), &Written::same(b, Integer)],
        )
    }

    fn mask(&mut self, value: &Written, scope: &[IndexId], dice: &mut Dice) -> Written {
        let parts = [&self.condition(scope, dice), value];
        if dice.one_in(3) {
            return Written::fill(value.class, ["select($0, $1)", "where(not $0, false, $1)"], &parts);
        }
        Written::fill(value.class.max(Integer), ["where($0, $1, 0)", "where(not $0, 0, $1)"], &parts)
    }

    pub fn shared(&mut self, child: &Node, scope: &[IndexId], dice: &mut Dice) -> Written {
        let mut swapped = scope.to_vec();
        let mut pairs = (0..scope.len()).array_combinations();
        if let Some([a, b]) =
            pairs.find(|&[a, b]| self.indices[scope[a]].extent == self.indices[scope[b]].extent)
        {
            swapped.swap(a, b);
        }
        let (a, b) = (self.expression(child, scope), self.expression(child, &swapped));
        match dice.below(3) {
            0 => sum(&[a, b], dice),
            1 => product(&[a, b], dice),
            _ => binary(a, function(b, dice), dice),
        }
    }

    pub fn reduce(&mut self, child: &Node, scope: &[IndexId], dice: &mut Dice) -> Written {
        let mut inner = scope.to_vec();
        let count = dice.pick(&[1, 1, 1, 2]);
        let mut bound = self.extend(&mut inner, count, dice);
        let mut body = self.expression(child, &inner);
        let name = dice.pick(&["sum", "sum", "sum", "max", "max", "min", "prod", "any", "all"]);
        if matches!(name, "min" | "max") {
            body = body.real();
            if body.class == Float && dice.one_in(2) {
                let pattern = if name == "max" { "where($0, $1, -inf)" } else { "where($0, $1, inf)" };
                body = Written::fill(Float, [pattern; 2], &[&self.condition(&inner, dice), &body]);
            }
        }
        let class = match name {
            "any" | "all" => Bool,
            "sum" => body.class.max(Integer),
            _ => body.class,
        };
        let written = format!("{name}[{}]($0)", self.binders(&bound));
        bound.reverse();
        Written::fill(class, [&written, &format!("{name}[{}]($0)", self.binders(&bound))], &[&body])
    }

    pub fn concat(&mut self, children: &[Node], scope: &[IndexId], dice: &mut Dice) -> Written {
        let affordable =
            |&at: &usize| self.indices[scope[at]].extent * self.points(scope) <= 2 * self.options.points;
        let choices: Vec<usize> = (0..scope.len()).filter(affordable).collect();
        if choices.is_empty() {
            return self.expression(&children[0], scope);
        }
        let at = dice.pick(&choices);
        let mut remaining = self.indices[scope[at]].extent;
        let mut parts = Vec::new();
        for (position, child) in children.iter().enumerate() {
            let length = if position + 1 == children.len() { remaining } else { dice.below(remaining + 1) };
            remaining -= length;
            let mut inner = scope.to_vec();
            inner[at] = self.new_index(length);
            let part = self.expression(child, &inner);
            parts.push(part.wrapped(part.class, &format!("[{}]($0)", self.binders(&inner[at..=at]))));
        }
        let along = &self.indices[scope[at]];
        let pattern =
            format!("concat[{}]({})", along.name, (0..parts.len()).map(|at| format!("${at}")).join(", "));
        Written::fill(widest(&parts), [&pattern; 2], &parts.iter().collect_vec())
    }
}
