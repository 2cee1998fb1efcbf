//! Cuts a rule file into its top-level lists.
//!
//! `symbolic_expressions` reads one expression, knows no comments, takes a tab for a letter, recurses
//! without limit and keeps no positions. So it only sees lists that are clean, balanced and small.

use symbolic_expressions::Sexp;

use super::mistake::Mistake;
use crate::wording::abridged;

const DEEPEST: usize = 32;
const MOST_WORDS: usize = 256;
const LONGEST_WORD: usize = 200;
const LONGEST_CAUSE: usize = 400;

/// A top-level list, as its brackets and words, each with its line.
pub struct Entry<'a>(Vec<(usize, &'a str)>);

impl Entry<'_> {
    pub fn line(&self) -> usize {
        self.0[0].0
    }

    pub fn sexp(&self) -> Sexp {
        let text = self.0.iter().map(|&(_, token)| token).collect::<Vec<_>>().join(" ");
        symbolic_expressions::parser::parse_str(&text).expect("the brackets are balanced")
    }

    /// A mistake with the line where its word first stands.
    pub fn locate(&self, Mistake { word, cause }: Mistake) -> (usize, String) {
        let has_word = |token: &str| {
            token == word || token.split(['[', ',', ']']).any(|part| part == word && !part.is_empty())
        };
        (
            self.0.iter().find(|(_, token)| has_word(token)).unwrap_or(&self.0[0]).0,
            abridged(&cause, LONGEST_CAUSE),
        )
    }
}

/// The brackets and words of a line, up to a comment.
fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let code = line.split(';').next().unwrap_or(line);
    let pieces = code.split_whitespace().flat_map(|chunk| chunk.split_inclusive(['(', ')']));
    let tokens =
        pieces.flat_map(|piece| <[&str; 2]>::from(piece.split_at(piece.trim_end_matches(['(', ')']).len())));
    tokens.filter(|token| !token.is_empty()).take_while(|token| !token.starts_with('#'))
}

/// Fails with a line and a cause.
pub fn entries(text: &str) -> Result<Vec<Entry<'_>>, (usize, String)> {
    let (mut entries, mut current, mut depth, mut words) = (Vec::new(), Vec::new(), 0, 0);
    let lines = text.lines().zip(1..);
    for (line, token) in lines.flat_map(|(text, line)| tokens(text).map(move |token| (line, token))) {
        let cause = match token {
            _ if token.len() > LONGEST_WORD => Some(format!("a word may have at most {LONGEST_WORD} bytes")),
            _ if token.contains(char::is_control) => {
                Some("a rule file is text, with no control characters".into())
            }
            _ if token.contains(char::REPLACEMENT_CHARACTER) => Some("this line is not UTF-8 text".into()),
            "(" if depth == DEEPEST => Some(format!("a rule may nest at most {DEEPEST} deep")),
            "(" => None,
            ")" if depth == 0 => Some("this `)` closes nothing".into()),
            _ if depth == 0 => Some(format!("`{token}` stands outside any rule; a comment starts with `;`")),
            _ if token.starts_with('"') => Some("a rule has no quoted strings".into()),
            "rule" if depth > 1 && current.last().is_some_and(|&(_, last)| last == "(") => break,
            _ if words == MOST_WORDS => Some(format!("a rule may have at most {MOST_WORDS} words and lists")),
            _ => None,
        };
        if let Some(cause) = cause {
            return Err((line, cause));
        }
        current.push((line, token));
        (depth, words) = match token {
            "(" => (depth + 1, words),
            ")" => (depth - 1, words + 1),
            _ => (depth, words + 1),
        };
        if depth == 0 {
            entries.push(Entry(std::mem::take(&mut current)));
            words = 0;
        }
    }
    current.first().map_or(Ok(entries), |&(line, _)| Err((line, "this rule's `(` is never closed".into())))
}
