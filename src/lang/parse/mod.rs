//! Turns tokens into statements, by precedence climbing.

mod call;

use super::error::{Fault, Outcome, Problem};
use super::lex::{Token, lex};
use super::limit;
use super::syntax::{Axis, Expr, Kind, Name, Span, Statement};
use crate::element::Op;

/// Statements whose names are not yet resolved: outside subscripts, a bare name is a `Read`.
pub struct Parsed<'a> {
    pub statements: Vec<Statement>,
    /// The names on `output` lines.
    pub outputs: Vec<Name>,
    /// Every name in the text.
    pub names: rustc_hash::FxHashSet<&'a str>,
}

/// How tightly operators bind, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Sign,
    Power,
    Atom,
}

impl Precedence {
    pub fn of(op: Op) -> Precedence {
        match op {
            Op::Or => Self::Or,
            Op::And => Self::And,
            Op::Not => Self::Not,
            _ if op.is_comparison() => Self::Comparison,
            Op::Add | Op::Sub => Self::Sum,
            Op::Mul | Op::Div => Self::Product,
            Op::Neg => Self::Sign,
            Op::Pow => Self::Power,
            _ => Self::Atom,
        }
    }

    /// The loosest operator that the last operand can hold without brackets.
    pub fn of_operand(self) -> Precedence {
        match self {
            Self::Or => Self::And,
            Self::And | Self::Not => Self::Not,
            Self::Comparison => Self::Sum,
            Self::Sum => Self::Product,
            Self::Product | Self::Sign | Self::Power => Self::Sign,
            Self::Atom => Self::Or,
        }
    }
}

/// The operator that stands before the first operand of a chain that holds `op`.
pub fn leading(op: Op) -> Op {
    match op {
        Op::Sub => Op::Add,
        Op::Div => Op::Mul,
        _ => op,
    }
}

pub fn parse(text: &str) -> Outcome<Parsed<'_>> {
    let tokens = lex(text)?;
    let names =
        tokens.iter().filter_map(|(token, _)| if let Token::Name(name) = token { Some(*name) } else { None });
    let mut parsed = Parsed { statements: Vec::new(), outputs: Vec::new(), names: names.collect() };
    let mut parser = Parser { text, tokens, next: 0, depth: 0, operands: 0 };
    loop {
        match parser.peek() {
            Token::End => return Ok(parsed),
            Token::Break => parser.next += 1,
            Token::Name("output") if !parser.assigns_output() => {
                parser.next += 1;
                parsed
                    .outputs
                    .extend(parser.list(|parser| parser.name("an output's name", "write `output a, b`"))?);
                parser.end_of_statement()?;
            }
            _ => {
                limit::STATEMENTS.check(parsed.statements.len() + 1, parser.span())?;
                parsed.statements.push(parser.statement()?);
            }
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    depth: usize,
    operands: usize,
}

const STATEMENT_ADVICE: &str = "a statement looks like `y[i] = A[i,j] * x[j]`";

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn span(&self) -> Span {
        self.tokens[self.next].1
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next - 1].1)
    }

    fn take(&mut self, token: Token) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    fn unexpected(&self, expected: &'static str, advice: &'static str) -> Fault {
        let found = match &self.text[self.span().range()] {
            "" => "the end of the program".to_owned(),
            "\n" => "the end of the line".to_owned(),
            text => format!("`{text}`"),
        };
        Problem::Expected { expected, found, advice }.at(self.span())
    }

    fn close(&mut self, bracket: char) -> Outcome<()> {
        if self.take(Token::Mark(bracket)) {
            return Ok(());
        }
        Err(match (bracket, self.peek()) {
            (']', Token::Mark(':')) => self.unexpected("`]`", call::SLICE_ADVICE),
            (']', _) => self.unexpected("`]`", "separate subscripts with commas"),
            (_, Token::Mark('=')) => self.unexpected("`)`", "compare with `==`"),
            _ => self.unexpected("`)`", "look for a missing operator or bracket"),
        })
    }

    fn name(&mut self, expected: &'static str, advice: &'static str) -> Outcome<Name> {
        let Token::Name(text) = self.peek() else { return Err(self.unexpected(expected, advice)) };
        let name = Name { text: text.to_owned(), span: self.span() };
        self.next += 1;
        Ok(name)
    }

    /// One or more items, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(Token::Mark(',')) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Whether the `output` ahead is a tensor's name.
    fn assigns_output(&self) -> bool {
        matches!(
            self.tokens[self.next + 1..],
            [(Token::Mark('=' | '['), _), ..] | [(Token::Name("like"), _), (Token::Name(_), _), ..]
        )
    }

    fn statement(&mut self) -> Outcome<Statement> {
        let name = self.name("a name to assign", STATEMENT_ADVICE)?;
        let axes = self.axes()?;
        limit::RANK.check(axes.len(), name.span)?;
        let like = (self.take(Token::Name("like")))
            .then(|| self.name("a tensor's name", "write `B[i,j] like A = …`"))
            .transpose()?;
        if !self.take(Token::Mark('=')) {
            return Err(self.unexpected("`=`", STATEMENT_ADVICE));
        }
        let value = self.expression(Precedence::Or)?;
        self.end_of_statement()?;
        Ok(Statement { name, axes, like, value })
    }

    fn end_of_statement(&mut self) -> Outcome<()> {
        match self.peek() {
            Token::Break | Token::End => Ok(()),
            _ => {
                Err(self
                    .unexpected("the end of the statement", "add an operator, or a `;` between statements"))
            }
        }
    }

    /// Square brackets, if there are any, around subscripts that may declare extents.
    fn axes(&mut self) -> Outcome<Vec<Axis>> {
        if !self.take(Token::Mark('[')) || self.take(Token::Mark(']')) {
            return Ok(Vec::new());
        }
        let axes = self.list(|parser| {
            let subscript = call::subscript(parser.expression(Precedence::Or)?)?;
            let extent =
                parser.take(Token::Mark(':')).then(|| call::extent(parser.expression(Precedence::Or)?));
            Ok(Axis { subscript, extent: extent.transpose()? })
        })?;
        self.close(']')?;
        Ok(axes)
    }

    /// An expression with no operator looser than `loosest` outside brackets.
    fn expression(&mut self, loosest: Precedence) -> Outcome<Expr> {
        limit::NESTING.check(self.depth, self.span())?;
        self.depth += 1;
        let mut left = self.operand(loosest)?;
        while let Some(op) = self.infix().filter(|&op| Precedence::of(op) >= loosest) {
            left = self.operation(left, op)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn infix(&self) -> Option<Op> {
        match self.peek() {
            Token::Operator(op) if op != Op::Not => Some(op),
            _ => None,
        }
    }

    /// `left` and all that follows it at the precedence of `op`.
    fn operation(&mut self, left: Expr, op: Op) -> Outcome<Expr> {
        let (start, precedence) = (left.span, Precedence::of(op));
        let mut operands = vec![(leading(op), left)];
        while let Some(op) = self.infix().filter(|&op| Precedence::of(op) == precedence) {
            if op.is_comparison() && operands.len() > 1 {
                return Err(Problem::ChainedComparison.at(self.span()));
            }
            self.next += 1;
            operands.push((op, self.expression(precedence.of_operand())?));
        }
        let kind = if op == Op::Pow || op.is_comparison() {
            Kind::Apply(op, operands.into_iter().map(|(_, operand)| operand).collect())
        } else {
            Kind::Chain(operands)
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    fn operand(&mut self, loosest: Precedence) -> Outcome<Expr> {
        let start = self.span();
        let kind = match self.peek() {
            Token::Name(_) => self.named()?,
            Token::Mark('(') => self.bracketed()?.kind,
            Token::Operator(op @ (Op::Add | Op::Sub)) => self.prefixed(op)?,
            Token::Operator(Op::Not) if loosest <= Precedence::Not => self.prefixed(Op::Not)?,
            Token::Literal(literal) => {
                self.next += 1;
                Kind::Literal(literal)
            }
            _ => return Err(self.missing_operand()),
        };
        self.operands += 1;
        limit::OPERANDS.check(self.operands, start)?;
        Ok(Expr { kind, span: self.since(start) })
    }

    fn missing_operand(&self) -> Fault {
        let advice = match self.peek() {
            Token::Break => "to continue a statement on the next line, break it inside brackets",
            Token::Operator(Op::Not) => "put brackets around the `not` and its operand",
            Token::Mark(':') => call::SLICE_ADVICE,
            _ => "a value is a number, a name, a call or a bracketed expression",
        };
        self.unexpected("a value", advice)
    }

    fn bracketed(&mut self) -> Outcome<Expr> {
        if !self.take(Token::Mark('(')) {
            return Err(self.unexpected("`(`", "a part with its own index looks like `[p:3](x[p])`"));
        }
        let inner = self.expression(Precedence::Or)?;
        self.close(')')?;
        Ok(inner)
    }

    fn prefixed(&mut self, op: Op) -> Outcome<Kind> {
        self.next += 1;
        let operand = self.expression(if op == Op::Not { Precedence::Not } else { Precedence::Sign })?;
        Ok(match op {
            Op::Add => operand.kind,
            Op::Sub => Kind::Apply(Op::Neg, vec![operand]),
            _ => Kind::Apply(op, vec![operand]),
        })
    }
}
