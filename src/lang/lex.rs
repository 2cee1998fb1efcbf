//! Splits text into tokens.

use super::error::{Outcome, Problem};
use super::limit;
use super::syntax::{Literal, Span};
use crate::element::Op;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    Literal(Literal),
    Operator(Op),
    /// One of `( ) [ ] , : =`.
    Mark(char),
    /// A `;`, or a newline outside brackets.
    Break,
    End,
}

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Op); 12] = [
    ("**", Op::Pow),
    ("==", Op::Eq),
    ("!=", Op::Ne),
    ("<=", Op::Le),
    (">=", Op::Ge),
    ("<", Op::Lt),
    (">", Op::Gt),
    ("+", Op::Add),
    ("-", Op::Sub),
    ("*", Op::Mul),
    ("/", Op::Div),
    ("^", Op::Pow),
];

/// The tokens of `text`, the last of which is `End`.
pub fn lex(text: &str) -> Outcome<Vec<(Token<'_>, Span)>> {
    let mut tokens = Vec::new();
    let mut open: Vec<(char, Span)> = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let span = move |length: usize| Span { start, end: start + length };
        let (token, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '\n' if open.is_empty() => (Some(Token::Break), 1),
            ';' => (Some(Token::Break), 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                let digits = &rest[..number_length(rest)];
                let literal = number(digits)
                    .ok_or_else(|| Problem::Number(digits.to_owned()).at(span(digits.len())))?;
                (Some(Token::Literal(literal)), digits.len())
            }
            _ if first.is_alphabetic() || first == '_' => {
                let length = rest.find(|c| !continues_name(c)).unwrap_or(rest.len());
                limit::NAME.check(length, span(length))?;
                (Some(word(&rest[..length])), length)
            }
            _ => match OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling)) {
                Some(&(spelling, op)) => (Some(Token::Operator(op)), spelling.len()),
                None if "()[],:=".contains(first) => (Some(Token::Mark(first)), 1),
                None => {
                    let problem = Problem::Character { found: first, advice: advice_for(first) };
                    return Err(problem.at(span(first.len_utf8())));
                }
            },
        };
        match first {
            '(' | '[' => open.push((first, span(1))),
            ')' | ']' => drop(open.pop()),
            _ => {}
        }
        tokens.extend(token.map(|token| (token, span(length))));
        start += length;
    }
    if let Some((bracket, span)) = open.pop() {
        return Err(Problem::Unclosed(bracket, if bracket == '(' { ')' } else { ']' }).at(span));
    }
    tokens.push((Token::End, Span { start, end: start }));
    Ok(tokens)
}

fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word(text: &str) -> Token<'_> {
    match text {
        "and" => Token::Operator(Op::And),
        "or" => Token::Operator(Op::Or),
        "not" => Token::Operator(Op::Not),
        "inf" => Token::Literal(Literal::Float(f64::INFINITY)),
        "nan" => Token::Literal(Literal::Float(f64::NAN)),
        "true" | "false" => Token::Literal(Literal::Bool(text == "true")),
        _ => Token::Name(text),
    }
}

/// Takes in any letters that follow, so that `2x` is one bad number.
fn number_length(text: &str) -> usize {
    let continues = |(at, c): (usize, char)| {
        continues_name(c) || c == '.' || (matches!(c, '+' | '-') && text[..at].ends_with(['e', 'E']))
    };
    text.char_indices().find(|&next| !continues(next)).map_or(text.len(), |(at, _)| at)
}

fn number(text: &str) -> Option<Literal> {
    match text.strip_suffix('j') {
        Some(digits) => digits.parse().ok().map(Literal::Imaginary),
        None => text.parse().map(Literal::Integer).or_else(|_| text.parse().map(Literal::Float)).ok(),
    }
}

fn advice_for(found: char) -> &'static str {
    match found {
        '&' | '|' | '!' | '~' => "the logical operators are `and`, `or` and `not`",
        '@' | '·' | '×' => "write products with `*` and subscripts, as in `A[i,j] * x[j]`",
        '\'' | '.' => "to transpose, swap the subscripts, as in `A[j,i]`",
        '\\' => "to continue a statement on the next line, break it inside brackets",
        char::REPLACEMENT_CHARACTER => "save the file as UTF-8",
        '\u{2212}' | '–' | '—' => "write a minus sign as `-`",
        '{' | '}' => "group with `(…)` and subscript with `[…]`",
        _ => "the operators are `+ - * / ^`, comparisons, `and`, `or` and `not`",
    }
}
