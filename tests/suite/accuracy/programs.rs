//! Random programs of the shapes that rules regroup, expand and split.

use super::reference::Expr::{self, *};
use super::reference::Statement;
use crate::random::Dice;

fn binary(operator: char, a: Expr, b: Expr) -> Expr {
    Binary(operator, a.into(), b.into())
}

fn sum(indices: &str, body: Expr) -> Expr {
    Reduce("sum", indices.into(), body.into())
}

/// Something that approximates `A`, and that is far cheaper to store than a matrix.
fn draw_model(dice: &mut Dice) -> Expr {
    match dice.below(8) {
        0 | 1 => Read("v", "j"),
        2 => Read("u", "i"),
        3 | 4 => binary('*', Read("u", "i"), Read("v", "j")),
        5 | 6 => sum("r", binary('*', Read("U", "ir"), Read("V", "jr"))),
        _ => binary('*', Read("c", ""), Read("v", "j")),
    }
}

fn draw_difference(dice: &mut Dice) -> Expr {
    let data = match dice.below(8) {
        0 => binary('*', Read("w", "i"), Read("B", "ij")),
        1 => Read("w", "i"),
        2 => Function("exp", Read("B", "ij").into()),
        _ => Read("A", "ij"),
    };
    let (model, operator) = (draw_model(dice), dice.pick(&['-', '-', '-', '+']));
    let difference =
        if dice.one_in(4) { binary(operator, model, data) } else { binary(operator, data, model) };
    match dice.below(10) {
        0 => binary('+', difference, Read("x", "j")),
        1 => binary('-', Read("B", "ij"), difference),
        _ => difference,
    }
}

/// An expression in `i` and `j`, and perhaps `k`.
fn draw_matrix(dice: &mut Dice) -> Expr {
    let (a, b) = (Read("A", "ij"), Read("B", "ij"));
    match dice.below(16) {
        0..3 => draw_difference(dice),
        3..6 => Square(draw_difference(dice).into()),
        6 => binary('*', draw_difference(dice), draw_difference(dice)),
        7 => Square(binary('-', a, Read("C", "kj")).into()),
        8 => Function("exp", a.into()),
        9 => Function(
            dice.pick(&["tanh", "abs"]),
            binary('-', a, dice.pick(&[Read("u", "i"), Read("v", "j")])).into(),
        ),
        10 => Masked(b.into(), Square(draw_difference(dice).into()).into()),
        11 => sum("l", binary('*', Read("A", "il"), Read("B", "lj"))),
        12 => binary('*', a, draw_model(dice)),
        13 => Square(binary('/', a, Read("z", "i")).into()),
        14 => binary('+', binary('*', a.clone(), Read("v", "j")), binary('*', a, Read("x", "j"))),
        _ => dice.pick(&[a, Read("D", "ij"), binary('*', Read("u", "i"), Read("v", "j"))]),
    }
}

/// `value` times or divided by some vectors, scalars and matrices.
fn scale(dice: &mut Dice, mut value: Expr) -> Expr {
    for _ in 0..dice.pick(&[0, 1, 1, 1, 2, 3]) {
        value = match dice.below(8) {
            0 => binary('/', value, dice.pick(&[Read("z", "i"), Read("z", "j"), Read("c", "")])),
            1 => binary('*', dice.pick(&[Read("c", ""), Read("w", "i")]), value),
            2 => binary('*', value, Read("w", "i")),
            3 if !value.free_indices().contains('k') => binary('*', value, Read("V", "jr")),
            _ => binary('*', value, Read("x", "j")),
        };
    }
    value
}

/// One or two statements, of which the last is the output `y`.
pub fn draw_program(dice: &mut Dice) -> Vec<Statement> {
    let (mut statements, mut matrix) = (Vec::new(), draw_matrix(dice));
    if matrix.free_indices() == "ij" && dice.one_in(4) {
        statements.push(Statement { name: "M", indices: "ij".into(), value: matrix });
        matrix = Read("M", "ij");
    }
    let body = scale(dice, matrix);
    let free = body.free_indices();
    let reduced: String = dice
        .pick(&["j", "j", "j", "i", "i", "ij", "ij", ""])
        .chars()
        .filter(|&index| free.contains(index))
        .collect();
    let mut value = match dice.below(20) {
        _ if reduced.is_empty() => body,
        0 => Reduce("max", reduced, body.into()),
        1 if reduced.len() == 1 => Reduce("prod", reduced, body.into()),
        _ => sum(&reduced, body),
    };
    if dice.one_in(5) {
        value = binary(dice.pick(&['*', '/']), value, Read("c", ""));
    }
    statements.push(Statement { name: "y", indices: value.free_indices(), value });
    statements
}
