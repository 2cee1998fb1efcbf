//! Refuses implicit sums that could go in two places.

use itertools::Itertools;

use crate::element::{Op, Reduction};
use crate::lang::error::{Outcome, Problem};
use crate::lang::syntax::{Binder, Expr, Kind, Span};

pub fn refuse_two_readings(text: &str, term: &Expr, summed: &[Binder]) -> Outcome<()> {
    let inner = |binder: &Binder| inner_places(term, &binder.index.text).filter(|places| !places.is_empty());
    let Some(places) = summed.iter().find_map(inner) else { return Ok(()) };
    let affected = summed.iter().filter(|binder| inner(binder).as_ref() == Some(&places));
    let indices = affected.map(|binder| &text[binder.index.span.range()]).join(",");
    let sum = |span: Span| format!("sum[{indices}]({})", &text[span.range()]);

    let mut inside = String::new();
    let mut copied = term.span.start;
    for &place in &places {
        inside += &text[copied..place.start];
        inside += &sum(place);
        copied = place.end;
    }
    inside += &text[copied..term.span.end];
    let (outside, inside) = (on_one_line(&sum(term.span)), on_one_line(&inside));
    Err(Problem::AmbiguousSum { indices, outside, inside }.at(places[0].to(places[places.len() - 1])))
}

fn on_one_line(text: &str) -> String {
    text.lines().flat_map(|line| line.split('#').take(1)).flat_map(str::split_whitespace).join(" ")
}

/// The parts of `expr` that a sum over `index` could wrap instead, to a different effect.
///
/// Gives `None` if `expr` does not use the index.
fn inner_places(expr: &Expr, index: &str) -> Option<Vec<Span>> {
    if expr.used_index().is_some_and(|used| used.text == index) {
        return Some(Vec::new());
    }
    let parts = expr.parts();
    let mut users = Vec::new();
    for (position, part) in parts.iter().enumerate() {
        users.extend(inner_places(part, index).map(|places| (position, places)));
    }
    let &(first, _) = users.first()?;
    let spans = users.iter().map(|&(position, _)| parts[position].span).collect();
    Some(match &expr.kind {
        Kind::Chain(terms) if terms[0].0 == Op::Add && users.len() < terms.len() => spans,
        Kind::Read(_) => Vec::new(),
        _ if users.len() > 1 => Vec::new(),
        Kind::Chain(factors) if factors[first].0 == Op::Mul => users.remove(0).1,
        Kind::Apply(Op::Neg, _) | Kind::Reduce(Reduction::Sum, ..) => users.remove(0).1,
        _ => spans,
    })
}
