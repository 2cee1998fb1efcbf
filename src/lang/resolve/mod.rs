//! Works out what each name refers to, as far as that is possible without the inputs.

mod implicit;
mod indices;

use rustc_hash::FxHashMap;

use super::Program;
use super::error::{Outcome, Problem};
use super::parse::Parsed;
use super::syntax::{Input, Kind, Name, Size, Span, Statement, View};
use crate::wording::similar;

pub fn resolve(text: &str, parsed: Parsed) -> Outcome<Program> {
    let Parsed { mut statements, outputs, names } = parsed;
    if statements.is_empty() {
        return Err(Problem::Empty.at(Span::default()));
    }
    for statement in &mut statements {
        indices::resolve(text, &names, statement)?;
    }
    let mut tensors = Tensors::new(&statements)?;
    for position in 0..statements.len() {
        tensors.visit(position)?;
    }
    let lists_outputs = !outputs.is_empty();
    let outputs = if lists_outputs {
        tensors.listed(&outputs)?
    } else {
        (0..statements.len()).filter(|&position| !tensors.is_read[position]).collect()
    };
    let inputs = tensors.inputs;
    Ok(Program { text: text.to_owned(), statements, inputs, outputs, lists_outputs })
}

struct Tensors<'a> {
    statements: &'a [Statement],
    assigned: FxHashMap<&'a str, usize>,
    is_read: Vec<bool>,
    inputs: Vec<Input>,
    input_positions: FxHashMap<&'a str, usize>,
}

impl<'a> Tensors<'a> {
    fn new(statements: &'a [Statement]) -> Outcome<Self> {
        let mut assigned = FxHashMap::default();
        for (position, Statement { name, .. }) in statements.iter().enumerate() {
            if let Some(earlier) = assigned.insert(name.text.as_str(), position) {
                let problem = Problem::AssignedTwice(name.text.clone());
                return Err(problem.at(name.span).and(statements[earlier].name.span));
            }
        }
        let is_read = vec![false; statements.len()];
        Ok(Tensors {
            statements,
            assigned,
            is_read,
            inputs: Vec::new(),
            input_positions: FxHashMap::default(),
        })
    }

    fn visit(&mut self, position: usize) -> Outcome<()> {
        let statement = &self.statements[position];
        if let Some(like) = &statement.like {
            self.mention(position, like, Some(statement.axes.len()))?;
        }
        for expr in statement.walk() {
            match &expr.kind {
                Kind::Read(read) => {
                    match self.mention(position, &read.tensor, Some(read.subscripts.len()))? {
                        Some(_) if read.view == View::Stored => {
                            return Err(Problem::NotAnInput(read.tensor.text.clone()).at(read.tensor.span));
                        }
                        Some(source) => self.is_read[source] = true,
                        None => {}
                    }
                }
                Kind::Size(Size::Axis(tensor, _) | Size::IndexOf(tensor, _)) => {
                    self.mention(position, tensor, None)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Records a use in statement `user`, and gives the statement that assigns the name, if any.
    fn mention(&mut self, user: usize, name: &'a Name, rank: Option<usize>) -> Outcome<Option<usize>> {
        let source = self.assigned.get(name.text.as_str()).copied();
        let (earlier, known) = if let Some(source) = source {
            let statement = &self.statements[source];
            if source >= user {
                return Err(Problem::UsedEarly(name.text.clone()).at(name.span).and(statement.name.span));
            }
            (statement.name.span, Some(statement.axes.len()))
        } else {
            let input = Input { name: name.clone(), rank };
            let position = *self.input_positions.entry(&name.text).or_insert(self.inputs.len());
            match self.inputs.get_mut(position) {
                None => self.inputs.push(input),
                Some(known) if known.rank.is_none() && rank.is_some() => *known = input,
                Some(_) => {}
            }
            (self.inputs[position].name.span, self.inputs[position].rank)
        };
        match (known, rank) {
            (Some(first), Some(second)) if first != second => {
                Err(Problem::RankConflict { name: name.text.clone(), first, second }
                    .at(name.span)
                    .and(earlier))
            }
            _ => Ok(source),
        }
    }

    fn listed(&self, names: &[Name]) -> Outcome<Vec<usize>> {
        let mut seen = FxHashMap::default();
        let position = |name: &Name| {
            let Some(&position) = self.assigned.get(name.text.as_str()) else {
                let similar = similar(&name.text, self.assigned.keys().copied());
                return Err(Problem::UnknownOutput { name: name.text.clone(), similar }.at(name.span));
            };
            match seen.insert(position, name.span) {
                Some(earlier) => Err(Problem::ListedTwice(name.text.clone()).at(name.span).and(earlier)),
                None => Ok(position),
            }
        };
        names.iter().map(position).collect()
    }
}
