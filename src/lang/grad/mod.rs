//! Reverse-mode differentiation, from program to program.
//!
//! Statements are visited last to first. A cotangent flows from the root of each down to the
//! tensors that it reads, where it becomes one term of that tensor's own cotangent.

mod build;
mod cotangent;
mod flow;
mod forward;
mod reduction;
mod width;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use self::cotangent::Term;
use self::flow::Flow;
use self::forward::Forward;
use super::Program;
use super::error::{Outcome, Problem};
use super::syntax::{Expr, Kind, Statement, View, fresh_name};
use crate::Result;
use crate::wording::similar;

/// What [`Program::gradient`] should produce.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GradientRequest {
    /// The inputs to differentiate by.
    pub by: Vec<String>,
    /// The inputs that are sparse. The gradient for one is zero outside its pattern.
    pub sparse: Vec<String>,
    /// Take each such pattern from a new input, so that stored zeros get gradients too.
    pub pattern_inputs: bool,
    /// Take a seed even for a single scalar output, whose seed is otherwise 1.
    pub always_seed: bool,
    /// Leave the program's own outputs out of the result's.
    pub gradients_only: bool,
}

/// A differentiated program, and the names that it adds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradient {
    /// The forward and backward statements. Its outputs are the original ones, then the gradients.
    pub program: Program,
    /// Each input differentiated by, and the output that holds its gradient.
    pub gradients: Vec<(String, String)>,
    /// Each output that needs a seed, and the new input that gives it.
    pub seeds: Vec<(String, String)>,
    /// Each sparse input that needs a pattern, and the new input that is nonzero on that pattern.
    pub patterns: Vec<(String, String)>,
}

impl Program {
    /// The inputs whose elements it reads, and not only their sizes. Only those have gradients.
    #[doc(hidden)]
    pub fn inputs_read(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter(|input| input.rank.is_some()).map(|input| input.name.text.as_str())
    }

    /// Differentiates the sum of each output times its seed.
    ///
    /// A gradient has its input's shape and element type. Ties in `max` and `min` share equally.
    ///
    /// ```
    /// use sparsegg::{GradientRequest, Program};
    ///
    /// let request = GradientRequest { by: vec!["x".into()], ..Default::default() };
    /// let gradient = Program::parse("y[i] = A[i,j] * x[j]")?.gradient(&request)?;
    /// assert!(gradient.program.inputs().eq(["A", "x", "y_seed"]));
    /// assert!(gradient.program.outputs().eq(["y", "dx"]));
    /// # Ok::<(), sparsegg::Error>(())
    /// ```
    pub fn gradient(&self, request: &GradientRequest) -> Result<Gradient> {
        let mut backward = Backward::new(self, request);
        let mut gradient = backward.run(self).map_err(|fault| fault.in_text(&self.text))?;
        backward.statements.iter_mut().for_each(width::unpin_default_widths);
        let own = self.outputs().filter(|_| !request.gradients_only);
        let outputs = own.chain(gradient.gradients.iter().map(|names| names.1.as_str()));
        gradient.program =
            Program::from_statements(self.statements.iter().chain(&backward.statements), outputs)?;
        Ok(gradient)
    }
}

/// The backward pass, as it is being written.
struct Backward<'a> {
    request: &'a GradientRequest,
    statements: Vec<Statement>,
    /// The tensors that vary smoothly with those differentiated by.
    active: FxHashSet<&'a str>,
    /// What has reached each tensor so far.
    terms: FxHashMap<String, Vec<Term>>,
    tensor_names: FxHashSet<String>,
    index_names: FxHashSet<&'a str>,
    /// The size of all that has been written, which can be quadratic in the program's.
    operands: usize,
}

impl<'a> Backward<'a> {
    fn new(program: &'a Program, request: &'a GradientRequest) -> Self {
        let assigned = program.statements.iter().map(|statement| statement.name.text.as_str());
        let indices =
            program.statements.iter().flat_map(Statement::walk).flat_map(|expr| {
                expr.binders().into_iter().map(|binder| &binder.index).chain(expr.used_index())
            });
        let mut backward = Backward {
            request,
            statements: Vec::new(),
            active: request.by.iter().map(String::as_str).collect(),
            terms: FxHashMap::default(),
            tensor_names: assigned.chain(program.inputs()).map(str::to_owned).collect(),
            index_names: indices.map(|index| index.text.as_str()).collect(),
            operands: 0,
        };
        for statement in &program.statements {
            if backward.is_active(&statement.value) {
                backward.active.insert(&statement.name.text);
            }
        }
        backward
    }

    fn is_active(&self, expr: &Expr) -> bool {
        match &expr.kind {
            Kind::Read(read) => read.view != View::Stored && self.active.contains(read.tensor.text.as_str()),
            _ => flow::smooth_parts(expr).into_iter().any(|part| self.is_active(part)),
        }
    }

    fn fresh_tensor(&mut self, stem: &str) -> String {
        let name =
            fresh_name(stem, |name| self.tensor_names.contains(name) || self.index_names.contains(name));
        self.tensor_names.insert(name.clone());
        name
    }

    /// Writes the backward statements. The program in the result is still the original.
    fn run(&mut self, program: &Program) -> Outcome<Gradient> {
        let ranks = ranks(program, self.request)?;
        // Named first, so that they get the plainest names.
        let gradients: Vec<_> = self
            .request
            .by
            .iter()
            .map(|input| (input.clone(), self.fresh_tensor(&format!("d{input}"))))
            .collect();
        let seeds = self.seed(program);
        for statement in program.statements.iter().rev() {
            if self.terms.contains_key(&statement.name.text) {
                let mut forward = Forward::new(statement);
                self.pin_read_widths(&mut forward.value, statement.widens_integers(), false);
                let cotangent = self.write_intermediate(&forward);
                self.descend(&forward, &forward.value, Flow::from_result(&forward, &cotangent))?;
            }
        }
        let mut patterns = Vec::new();
        for ((input, gradient), rank) in gradients.iter().zip(ranks) {
            let is_sparse = self.request.sparse.contains(input);
            let pattern = if is_sparse && self.request.pattern_inputs {
                patterns.push((input.clone(), self.fresh_tensor(&format!("{input}_pattern"))));
                patterns.last().map(|names| (names.1.as_str(), View::Plain))
            } else {
                is_sparse.then_some((input.as_str(), View::Stored))
            };
            self.write_gradient(input, rank, gradient, pattern);
        }
        Ok(Gradient { program: program.clone(), gradients, seeds, patterns })
    }

    fn seed(&mut self, program: &Program) -> Vec<(String, String)> {
        let mut seeds = Vec::new();
        for &position in &program.outputs {
            let Statement { name, axes, .. } = &program.statements[position];
            if !self.active.contains(name.text.as_str()) {
                continue;
            }
            let is_needed = self.request.always_seed || program.outputs.len() > 1 || !axes.is_empty();
            let seed = is_needed.then(|| self.fresh_tensor(&format!("{name}_seed")));
            self.terms.insert(name.text.clone(), vec![Term::seed(seed.as_deref(), axes.len())]);
            seeds.extend(seed.map(|seed| (name.text.clone(), seed)));
        }
        seeds
    }
}

/// Checks the names in a request, and gives the rank of each input to differentiate by.
fn ranks(program: &Program, request: &GradientRequest) -> Outcome<Vec<usize>> {
    let read: FxHashMap<&str, usize> =
        program.inputs.iter().filter_map(|input| Some((input.name.text.as_str(), input.rank?))).collect();
    let mut named = request.by.iter().chain(&request.sparse);
    if let Some(name) = named.find(|name| !read.contains_key(name.as_str())) {
        let similar = similar(name, read.keys().copied());
        return Err(Problem::UnknownInput { name: name.clone(), similar }.nowhere());
    }
    if let Some(name) = request.by.iter().duplicates().next() {
        return Err(Problem::ListedTwice(name.clone()).nowhere());
    }
    if request.by.is_empty() {
        return Err(Problem::NothingToDifferentiate.nowhere());
    }
    Ok(request.by.iter().map(|name| read[name.as_str()]).collect())
}
