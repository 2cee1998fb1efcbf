//! Writes a recipe out as a program, in two spellings at once.

use std::collections::BTreeMap;

use itertools::Itertools;
use sparsegg::DType;
use sparsegg::oracle::Array;

use super::recipe::{Form, Node, Recipe, Statement};
use super::{Case, Dice, Options};

/// As much of a type as decides which operations it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Class {
    pub fn of(dtype: DType) -> Class {
        match dtype {
            DType::Bool => Class::Bool,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Class::Integer,
            DType::C64 | DType::C128 => Class::Complex,
            _ => Class::Float,
        }
    }
}

/// An expression, bracketed so that it can stand anywhere.
#[derive(Clone)]
pub struct Written {
    pub text: String,
    pub respelled: String,
    /// A spelling that is right only as a term at the top of a statement.
    pub at_top: Option<String>,
    pub class: Class,
}

impl Written {
    pub fn same(text: String, class: Class) -> Written {
        Written { respelled: text.clone(), text, at_top: None, class }
    }

    /// Fills `$0`, `$1`, ... in a pattern for each spelling.
    pub fn fill(class: Class, patterns: [&str; 2], parts: &[&Written]) -> Written {
        let spell = |pattern: &str, of: fn(&Written) -> &str| {
            let put =
                |text: String, (at, part): (usize, &&Written)| text.replace(&format!("${at}"), of(part));
            parts.iter().enumerate().fold(pattern.to_owned(), put)
        };
        let (text, respelled) =
            (spell(patterns[0], |part| &part.text), spell(patterns[1], |part| &part.respelled));
        Written { text, respelled, at_top: None, class }
    }

    pub fn wrapped(&self, class: Class, pattern: &str) -> Written {
        Written::fill(class, [pattern; 2], &[self])
    }

    /// Something that has an order.
    pub fn real(self) -> Written {
        if self.class == Class::Complex { self.wrapped(Class::Float, "real($0)") } else { self }
    }

    /// Something that can be negated.
    pub fn number(self) -> Written {
        if self.class == Class::Bool { self.wrapped(Class::Integer, "i8($0)") } else { self }
    }
}

/// A position in [`Writer::indices`].
pub type IndexId = usize;

pub struct Index {
    pub name: String,
    pub extent: usize,
    /// Whether a subscript gives the extent, so that it needs no declaration.
    pub is_anchored: bool,
}

pub struct Assigned {
    pub name: String,
    pub shape: Vec<usize>,
    pub class: Class,
}

pub struct Writer<'a> {
    pub recipe: &'a Recipe,
    pub options: &'a Options,
    pub inputs: BTreeMap<String, Array>,
    /// The name of the input made for each shape and variant.
    pub made: BTreeMap<(Vec<usize>, usize), String>,
    pub assigned: Vec<Assigned>,
    /// The indices of the current statement.
    pub indices: Vec<Index>,
}

pub fn case(recipe: &Recipe, options: &Options) -> Case {
    let (inputs, made) = Default::default();
    let mut writer = Writer { recipe, options, inputs, made, assigned: Vec::new(), indices: Vec::new() };
    let (mut text, mut respelled): (Vec<_>, Vec<_>) =
        recipe.statements.iter().map(|statement| writer.statement(statement)).unzip();
    if recipe.lists_outputs {
        let line =
            format!("output {}", writer.assigned.iter().rev().take(2).map(|tensor| &tensor.name).join(", "));
        text.push(line.clone());
        respelled.push(line);
    }
    Case { text: text.join("\n"), respelled: respelled.join("\n"), inputs: writer.inputs, seed: recipe.seed }
}

impl Writer<'_> {
    fn statement(&mut self, statement: &Statement) -> (String, String) {
        let dice = &mut Dice::new(statement.seed);
        self.indices.clear();
        let mut scope = Vec::new();
        self.extend(&mut scope, statement.rank, dice);
        let mut value = self.expression(&statement.value, &scope);
        let mut shape: Vec<usize> = scope.iter().map(|&index| self.indices[index].extent).collect();
        let scatters =
            statement.scatters && !scope.is_empty() && self.points(&scope).pow(2) <= 4 * self.options.points;
        let left = if scatters {
            // An index that scatters cannot be declared, so a factor gives the extents.
            let factor = self.plain_input(&scope, dice);
            value = Written::fill(value.class.max(factor.class), ["($0 * $1)"; 2], &[&factor, &value]);
            self.scatter(&scope, &mut shape, dice)
        } else {
            self.binders(&scope)
        };
        let name = format!("t{}", self.assigned.len());
        let left = if left.is_empty() { name.clone() } else { format!("{name}[{left}]") };
        self.assigned.push(Assigned { name, shape, class: value.class });
        (format!("{left} = {}", value.at_top.unwrap_or(value.text)), format!("{left} = {}", value.respelled))
    }

    /// A left side that merges axes, adds them, spreads one out, or writes a diagonal.
    fn scatter(&self, scope: &[IndexId], shape: &mut Vec<usize>, dice: &mut Dice) -> String {
        let mut left: Vec<String> = scope.iter().map(|&index| self.indices[index].name.clone()).collect();
        let (last, length) = (left.pop().expect("there is an axis"), shape.pop().expect("there is an axis"));
        match (dice.below(4), left.last_mut().zip(shape.last_mut())) {
            (0, Some((outer, total))) => {
                (*outer, *total) = (format!("{outer}*size({last})+{last}"), *total * length)
            }
            (1, Some((outer, total))) => {
                *outer = format!("{outer}+{last}");
                *total = if *total * length == 0 { 0 } else { *total + length - 1 };
            }
            (2, _) => {
                left.extend([last.clone(), last]);
                shape.extend([length; 2]);
            }
            _ => {
                left.push(format!("2*{last}+1:{}", 2 * length + 1));
                shape.push(2 * length + 1);
            }
        }
        left.join(",")
    }

    pub fn expression(&mut self, node: &Node, scope: &[IndexId]) -> Written {
        let dice = &mut Dice::new(node.seed);
        match node.form {
            // Leaves room under the limit on a statement's indices, which padding also counts against.
            _ if self.indices.len() > 60 => self.plain_input(&scope[..scope.len().min(2)], dice),
            Form::Read => self.read(scope, dice),
            Form::Window => self.window(scope, dice),
            Form::Pad => self.pad(scope, dice),
            Form::Stored => self.stored(scope, dice),
            Form::Scalar => self.read(&[], dice),
            Form::Contraction => self.contraction(scope, dice),
            Form::Reduce => self.reduce(&node.children[0], scope, dice),
            Form::Concat => self.concat(&node.children, scope, dice),
            Form::Shared => self.shared(&node.children[0], scope, dice),
            form => {
                let operands = node.children.iter().map(|child| self.expression(child, scope)).collect();
                self.operation(form, operands, scope, dice)
            }
        }
    }

    pub fn points(&self, scope: &[IndexId]) -> usize {
        scope.iter().map(|&index| self.indices[index].extent.max(1)).product()
    }

    pub fn new_index(&mut self, extent: usize) -> IndexId {
        const LETTERS: &str = "ijklmnpqrsuvw";
        let id = self.indices.len();
        let name = LETTERS.get(id..=id).map_or(format!("i{id}"), str::to_owned);
        self.indices.push(Index { name, extent, is_anchored: false });
        id
    }

    /// Adds `count` new indices to `scope`, within the budget of points, and returns them.
    pub fn extend(&mut self, scope: &mut Vec<IndexId>, count: usize, dice: &mut Dice) -> Vec<IndexId> {
        for _ in 0..count {
            let room = (self.options.points / self.points(scope)).max(1);
            let extent = dice.pick(&self.recipe.extents);
            scope.push(self.new_index(if extent <= room { extent } else { room.min(3) }));
        }
        scope[scope.len() - count..].to_vec()
    }

    /// Names the indices once their scope is written, declaring the extents that nothing gave.
    pub fn binders(&self, indices: &[IndexId]) -> String {
        let binder = |Index { name, extent, is_anchored }: &Index| {
            if *is_anchored { name.clone() } else { format!("{name}:{extent}") }
        };
        indices.iter().map(|&index| binder(&self.indices[index])).join(",")
    }
}
