//! The choices behind a case, and how they shrink.

use proptest::prelude::any;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use sparsegg::DType;

use super::{Dice, Options};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Read,
    /// A read with constant, affine or repeated subscripts.
    Window,
    Pad,
    Stored,
    Scalar,
    /// A product of two to five reads, summed over some new indices.
    Contraction,
    Function,
    Cast,
    /// An operator with a literal, an index or a size on one side.
    WithNumber,
    Sum,
    Product,
    Binary,
    /// A subexpression combined with itself or its transpose.
    Shared,
    Mask,
    Where,
    Reduce,
    Concat,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    /// Decides the details, such as which function or which indices.
    pub seed: u64,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub rank: usize,
    pub scatters: bool,
    pub seed: u64,
    pub value: Node,
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub statements: Vec<Statement>,
    /// Few enough that tensors often fit one another.
    pub extents: Vec<usize>,
    pub dtypes: Vec<DType>,
    pub fills: bool,
    pub non_finite: bool,
    pub lists_outputs: bool,
    pub seed: u64,
}

impl Node {
    fn random(dice: &mut Dice, depth: usize) -> Node {
        use Form::*;
        let leaves = [Read, Read, Read, Read, Read, Contraction, Contraction, Window, Pad, Stored, Scalar];
        let branches = [
            Function, Function, Cast, WithNumber, WithNumber, Sum, Sum, Product, Product, Product, Binary,
            Shared, Mask, Mask, Where, Reduce, Reduce, Reduce, Concat,
        ];
        let form = if depth == 0 || dice.one_in(6) { dice.pick(&leaves) } else { dice.pick(&branches) };
        let count = match form {
            Function | Cast | WithNumber | Shared | Mask | Reduce => 1,
            Sum | Product | Concat => 2 + usize::from(dice.one_in(3)),
            Binary => 2,
            Where => 3,
            _ => 0,
        };
        // Only the first child may be as deep as the budget allows, which keeps trees small.
        let child = |position: usize| {
            let depth = if position == 0 { depth - 1 } else { dice.below(depth) };
            Node::random(dice, depth)
        };
        let mut children: Vec<Node> = (0..count).map(child).collect();
        dice.shuffle(&mut children);
        Node { form, seed: dice.roll(), children }
    }

    fn simpler(&self) -> Vec<Node> {
        let mut simpler = self.children.clone();
        if self.form != Form::Read {
            simpler.push(Node { form: Form::Read, seed: self.seed, children: Vec::new() });
        }
        for (position, child) in self.children.iter().enumerate() {
            if self.children.len() > 2 && self.form != Form::Where {
                simpler.push(edited(self, |node| drop(node.children.remove(position))));
            }
            simpler.extend(
                child.simpler().into_iter().map(|new| edited(self, |node| node.children[position] = new)),
            );
        }
        simpler
    }
}

impl Recipe {
    fn random(dice: &mut Dice, options: &Options) -> Recipe {
        let statement = |dice: &mut Dice| {
            let depth = dice.pick(&[0, 1, 2, 2, 3, 3]);
            let (rank, scatters) = (dice.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 4]), dice.one_in(10));
            Statement { rank, scatters, seed: dice.roll(), value: Node::random(dice, depth) }
        };
        // Real programs are mostly of one floating-point type.
        let floats: Vec<DType> =
            options.dtypes.iter().copied().filter(|dtype| matches!(dtype, DType::F32 | DType::F64)).collect();
        let (choices, count) = match dice.below(3) {
            0 if !floats.is_empty() => (&floats[..], 1),
            1 => (options.dtypes, 1),
            _ => (options.dtypes, 3),
        };
        Recipe {
            statements: (0..=dice.below(options.statements)).map(|_| statement(dice)).collect(),
            extents: (0..=dice.below(3)).map(|_| dice.pick(options.extents)).collect(),
            dtypes: (0..count).map(|_| dice.pick(choices)).collect(),
            fills: options.fills && dice.one_in(3),
            non_finite: options.non_finite,
            lists_outputs: dice.one_in(4),
            seed: dice.roll(),
        }
    }

    /// Recipes one step simpler, the boldest first.
    fn simpler(&self) -> Vec<Recipe> {
        let mut simpler = Vec::new();
        let mut offer =
            |applies: bool, edit: &dyn Fn(&mut Recipe)| simpler.extend(applies.then(|| edited(self, edit)));
        for at in 0..self.statements.len() {
            offer(self.statements.len() > 1, &|recipe| drop(recipe.statements.remove(at)));
        }
        for (at, statement) in self.statements.iter().enumerate() {
            for value in statement.value.simpler() {
                offer(true, &|recipe| recipe.statements[at].value = value.clone());
            }
            offer(statement.scatters, &|recipe| recipe.statements[at].scatters = false);
            offer(statement.rank > 0, &|recipe| recipe.statements[at].rank -= 1);
        }
        for (at, &extent) in self.extents.iter().enumerate() {
            offer(extent > 3, &|recipe| recipe.extents[at] /= 2);
            offer(extent > 1, &|recipe| recipe.extents[at] -= 1);
        }
        for &dtype in &self.dtypes {
            offer(self.dtypes.len() > 1, &|recipe| recipe.dtypes = vec![dtype]);
        }
        offer(self.fills, &|recipe| recipe.fills = false);
        offer(self.non_finite, &|recipe| recipe.non_finite = false);
        offer(self.lists_outputs, &|recipe| recipe.lists_outputs = false);
        simpler
    }
}

fn edited<T: Clone>(original: &T, edit: impl FnOnce(&mut T)) -> T {
    let mut copy = original.clone();
    edit(&mut copy);
    copy
}

#[derive(Debug)]
pub struct Recipes(pub Options);

impl Strategy for Recipes {
    type Tree = Shrinker;
    type Value = Recipe;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let mut dice = Dice::new(any::<u64>().new_tree(runner)?.current());
        let recipe = Recipe::random(&mut dice, &self.0);
        Ok(Shrinker { failing: recipe.clone(), current: recipe, untried: Vec::new().into_iter() })
    }
}

/// Greedy descent: takes the first simpler recipe that still fails, until none does.
pub struct Shrinker {
    current: Recipe,
    failing: Recipe,
    untried: std::vec::IntoIter<Recipe>,
}

impl ValueTree for Shrinker {
    type Value = Recipe;

    fn current(&self) -> Recipe {
        self.current.clone()
    }

    fn simplify(&mut self) -> bool {
        self.failing = self.current.clone();
        self.untried = self.failing.simpler().into_iter();
        self.complicate()
    }

    fn complicate(&mut self) -> bool {
        let next = self.untried.next();
        let has_next = next.is_some();
        self.current = next.unwrap_or_else(|| self.failing.clone());
        has_next
    }
}
