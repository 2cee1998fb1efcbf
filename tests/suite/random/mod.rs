//! Random well-typed programs with their inputs.
//!
//! A [`Recipe`] is a tree of choices that [`write`] turns into a valid program whatever its shape.
//! So nothing is filtered, and shrinking is free to cut the tree anywhere.

mod data;
mod dice;
mod leaf;
mod operation;
mod recipe;
mod write;

use std::collections::BTreeMap;
use std::fmt;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use sparsegg::oracle::{self, Array, Expected};
use sparsegg::{DType, Program};

pub use self::dice::Dice;
use self::recipe::Recipes;

/// What the programs and their inputs may hold.
#[derive(Clone, Debug)]
pub struct Options {
    /// The extents to draw from. Repeat one to make it likelier.
    pub extents: &'static [usize],
    /// The element types of inputs and casts.
    pub dtypes: &'static [DType],
    /// Whether inputs may have the fills 1 and infinity.
    pub fills: bool,
    /// Whether inputs may store NaN and infinities.
    pub non_finite: bool,
    /// The most statements in a program.
    pub statements: usize,
    /// The most points in a loop nest, which bounds the oracle's time.
    pub points: usize,
}

impl Default for Options {
    fn default() -> Self {
        let extents = &[0, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7];
        Options { extents, dtypes: &DType::ALL, fills: true, non_finite: false, statements: 3, points: 600 }
    }
}

impl Options {
    /// Extents that fill vectors and tiles and leave remainders.
    pub fn large() -> Options {
        Options { extents: &[1, 3, 8, 16, 37, 37, 65, 300], points: 20_000, ..Options::default() }
    }
}

#[derive(Clone)]
pub struct Case {
    pub text: String,
    /// The same program in other words: reordered, multiplied out, or with sugar removed.
    pub respelled: String,
    pub inputs: BTreeMap<String, Array>,
    /// For the choices that are left to the test, such as formats.
    pub seed: u64,
}

impl Case {
    pub fn program(&self) -> Program {
        Program::parse(&self.text).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn expected(&self) -> Vec<Expected> {
        oracle::evaluate(&self.program(), &self.inputs).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Dice for choosing a tensor's format. They roll the same while the case shrinks.
    pub fn dice_for(&self, name: &str) -> Dice {
        Dice::new(self.seed).fork(name)
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{}\nwith seed {} and", self.text, self.seed)?;
        self.inputs.iter().try_for_each(|(name, array)| writeln!(f, "  {name}: {}", data::show(array)))
    }
}

pub fn cases(options: Options) -> impl Strategy<Value = Case> {
    Recipes(options.clone()).prop_map(move |recipe| write::case(&recipe, &options))
}

/// Runs `test` on `count` cases, and panics with a shrunk one if it fails.
///
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override the count and the fixed seed.
pub fn check(options: Options, count: u32, test: impl Fn(Case) -> TestCaseResult) {
    let mut config = Config::default();
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = count;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    run(config, options, test).unwrap_or_else(|failure| panic!("{failure}"));
}

/// Runs `test` on `count` cases from this seed, and gives the first that fails, shrunk.
pub fn find_failure(
    options: Options,
    count: u32,
    seed: u64,
    test: impl Fn(Case) -> TestCaseResult,
) -> Option<String> {
    run(Config { cases: count, rng_seed: RngSeed::Fixed(seed), ..Config::default() }, options, test).err()
}

fn run(config: Config, options: Options, test: impl Fn(Case) -> TestCaseResult) -> Result<(), String> {
    let config = Config { failure_persistence: None, max_shrink_iters: 2000, ..config };
    TestRunner::new(config).run(&cases(options), test).map_err(|failure| failure.to_string())
}
