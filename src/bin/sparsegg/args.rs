//! The command line's grammar and help.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueHint};
use sparsegg::Device;

use crate::source::count;

const EXAMPLES: &str = "\
Examples:
  sparsegg run 'y[i] = A[i,j] * x[j]' -i A=matrix.mtx -i x=x.npy -o y=y.npy
  sparsegg explain 'y[i] = A[i,j] * B[j,k] * x[k]' -i A=shape:1Mx1M:20M -i B=shape:1Mx1M:20M -i x=shape:1M
  sparsegg convert matrix.mtx.gz matrix.npz

A mistake exits with 1, and wrong usage with 2.";

const RUN_EXAMPLES: &str = "\
Examples:
  sparsegg run 'y[i] = a * A[i,j] * x[j]' -i a=0.5 -i A=matrix.mtx -i x=x.npy -o y=y.npy
  sparsegg run 'C[i,k] = A[i,j] * A[j,k]' -i A=power-law:10kx10k:50k -f C=csc -o C=square.npz
  sparsegg run 'e[j] = min[i](d[i] + W[i,j])' -i W=weights.mtx --fill W=inf -i d=d.npy";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  sparsegg explain attention.sg -i A=shape:1Mx1M:20M -i Q=shape:1Mx64 -i K=shape:1Mx64 -i V=shape:1Mx64
  sparsegg explain 'y[i] = A[i,j] * x[j]' -i A=stencil:300x300 -i x=dense:90k --constant A --analyze
  sparsegg explain 's = A[i,j] * A[j,k] * A[k,i]' -i A=graph.mtx --runners-up --html report.html";

const CONVERT_EXAMPLES: &str = "\
Files go by extension: .mtx, .mm, .ttx, .tns (each also .gz), .npy and .npz.

Examples:
  sparsegg convert matrix.mtx.gz matrix.npz --format csc --dtype f32
  sparsegg convert power-law:100kx100k:1M graph.mtx";

const RULES_EXAMPLES: &str = "\
Examples:
  sparsegg rules list kernels
  sparsegg rules check mine.rules";

const EQUAL_EXAMPLES: &str = "\
The inputs give only types and shapes. It exits with 0 only if it finds a proof.

Examples:
  sparsegg equal 's = A[i,j] * x[j]' 'c[j] = A[i,j]; s = c[j] * x[j]' -i A=shape:1kx1k:9k -i x=shape:1k
  sparsegg equal 's = sum[i](abs(x[i]))' 's = abs(sum[i](x[i]))' -i x=shape:1k";

const GRAD_EXAMPLES: &str = "\
Examples:
  sparsegg grad 'y[i] = A[i,j] * x[j]' --by x
  sparsegg grad loss.sg --by U,V --sparse X > gradient.sg";

/// An e-graph optimizer and compiler for sparse tensor programs
#[derive(Parser)]
#[command(name = "sparsegg", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program, and write or preview its results
    #[command(after_help = RUN_EXAMPLES)]
    Run(RunArgs),
    /// Show the plan for a program, and why it was chosen
    #[command(after_help = EXPLAIN_EXAMPLES)]
    Explain(ExplainArgs),
    /// Copy a tensor to a file of another kind
    #[command(after_help = CONVERT_EXAMPLES)]
    Convert(ConvertArgs),
    /// List the rewrite rules, or check a file of your own
    #[command(after_help = RULES_EXAMPLES)]
    Rules(RulesArgs),
    /// Prove two programs equal, or find inputs on which they differ
    #[command(after_help = EQUAL_EXAMPLES)]
    Equal(EqualArgs),
    /// Print the program that computes a program's gradients
    #[command(after_help = GRAD_EXAMPLES)]
    Grad(GradArgs),
    /// Load tensors, type statements and explore their plans
    Repl(JobArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(sparsegg completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn devices() -> impl TypedValueParser<Value = Device> {
    PossibleValuesParser::new(Device::NAMED.iter().map(|named| named.0))
        .try_map(|name| name.parse::<Device>())
}

/// `NAME=VALUE`.
#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub value: String,
}

impl FromStr for Named {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Named, Self::Err> {
        let pair = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
        pair.map(|(name, value)| Named { name: name.into(), value: value.into() })
            .ok_or("write a name, `=` and a value")
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Inputs")]
pub struct InputArgs {
    /// An input: a file, a number, a generator or a description
    ///
    /// Files:         .mtx, .mm, .ttx, .tns (each also .gz), .npy, .npz
    /// Generators:    dense:SHAPE, uniform:SHAPE:ENTRIES, power-law:SHAPE:ENTRIES (each may end
    ///                in :seed=N), stencil:GRID
    /// Descriptions:  shape:SHAPE (dense) or shape:SHAPE:ENTRIES (sparse), for planning only
    ///
    /// A shape looks like 1000x16, and a count like 5000, 5e3 or 5k.
    #[arg(short, long = "input", value_name = "NAME=SOURCE", verbatim_doc_comment)]
    pub inputs: Vec<Named>,
    /// Store an input in a format before planning, or set an output's format
    ///
    /// dense, compressed, csr, csc, coo, dcsr, dcsc, csf, bsr(R,C), sell, dia, 2:4, or a list of levels
    #[arg(short, long = "format", value_name = "NAME=FORMAT")]
    pub formats: Vec<Named>,
    /// The value of an input's absent entries [default: 0]
    #[arg(long = "fill", value_name = "NAME=VALUE")]
    pub fills: Vec<Named>,
    /// Cast an input to an element type, such as f32
    #[arg(short = 't', long = "dtype", value_name = "NAME=TYPE")]
    pub dtypes: Vec<Named>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Planning")]
pub struct PlanningArgs {
    /// Where the plan runs
    #[arg(long, default_value = "cpu", value_parser = devices())]
    pub device: Device,
    /// The most threads to use [default: RAYON_NUM_THREADS, or all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Keep the written grouping of sums and products
    #[arg(long)]
    pub strict: bool,
    /// Plan as if this input will not change between calls
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub constant: Vec<String>,
    /// Plan for this many calls [default: 1000 with a constant, or 1]
    #[arg(long, value_name = "N", value_parser = count)]
    pub calls: Option<usize>,
    /// Add the rules in a file, after checking them
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    /// Leave out a rule or a group of rules
    #[arg(long, value_name = "RULE|GROUP", value_delimiter = ',')]
    pub disable: Vec<String>,
    /// The most terms that each phase of the search may add
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_terms: Option<usize>,
    /// The most rounds in each phase of the search
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_rounds: Option<usize>,
    /// The most bytes that the plan's own tensors may take, such as 2G
    #[arg(long, value_name = "BYTES", value_parser = count)]
    pub memory: Option<usize>,
    /// Check every access in generated code, to find a fault in sparsegg
    #[arg(long, hide_short_help = true)]
    pub checked: bool,
}

#[derive(Args)]
pub struct JobArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub planning: PlanningArgs,
}

#[derive(Args)]
pub struct RunArgs {
    /// Program text, or the path of a .sg file
    #[arg(value_hint = ValueHint::FilePath)]
    pub program: String,
    /// Write a result to a file. With none, the results are previewed
    #[arg(short, long = "output", value_name = "NAME=FILE")]
    pub outputs: Vec<Named>,
    /// Print the previews as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub job: JobArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// Program text, or the path of a .sg file
    #[arg(value_hint = ValueHint::FilePath)]
    pub program: String,
    /// Accepted so that a `run` command can be explained as it is. Nothing is written
    #[arg(short, long = "output", value_name = "NAME=FILE", hide = true)]
    pub outputs: Vec<Named>,
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub shown: ShowArgs,
}

#[derive(Args)]
#[command(next_help_heading = "What to show")]
pub struct ShowArgs {
    /// Run the plan, and show measured time and entries beside the estimates
    #[arg(long)]
    pub analyze: bool,
    /// The next best plans, and why each lost [default: 3]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "3")]
    pub runners_up: Option<usize>,
    /// The plan that takes each statement as written
    #[arg(long)]
    pub as_written: bool,
    /// The program and the plan as s-expressions, which rules match
    #[arg(long)]
    pub terms: bool,
    /// The chain of named rules from the program to the plan
    #[arg(long)]
    pub derivation: bool,
    /// The generated loops, or their CUDA C
    #[arg(long)]
    pub code: bool,
    /// What each rule did, and how the e-graph grew
    #[arg(long)]
    pub stats: bool,
    /// Print JSON in place of text
    #[arg(long)]
    pub json: bool,
    /// Write a self-contained report with pictures
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the e-graph for Graphviz
    #[arg(long, value_name = "FILE")]
    pub dot: Option<PathBuf>,
    /// Write the e-graph as egraph-serialize JSON
    #[arg(long, value_name = "FILE")]
    pub egraph_json: Option<PathBuf>,
}

#[derive(Args)]
pub struct ConvertArgs {
    /// A file, or a generator such as uniform:1000x1000:5k
    #[arg(value_hint = ValueHint::FilePath)]
    pub from: String,
    /// The file to write
    pub to: PathBuf,
    /// Store it in this format
    #[arg(short, long)]
    pub format: Option<String>,
    /// The value of its absent entries
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub fill: Option<String>,
    /// Cast it to this element type
    #[arg(short = 't', long, value_name = "TYPE")]
    pub dtype: Option<String>,
    /// The most threads to use [default: RAYON_NUM_THREADS, or all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<std::num::NonZeroUsize>,
}

#[derive(Args)]
pub struct RulesArgs {
    #[command(subcommand)]
    pub command: Option<RulesCommand>,
    /// Print JSON in place of text
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// Show each rule's group, identity, conditions and example
    List {
        /// Only these
        #[arg(value_name = "RULE|GROUP")]
        names: Vec<String>,
    },
    /// Test a file's rules on random tensors, and show a counterexample to each that is unsound
    Check { file: PathBuf },
}

#[derive(Args)]
pub struct EqualArgs {
    /// Program text, or the path of a .sg file
    #[arg(value_hint = ValueHint::FilePath)]
    pub first: String,
    /// The same
    #[arg(value_hint = ValueHint::FilePath)]
    pub second: String,
    /// Print JSON in place of text
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub job: JobArgs,
}

#[derive(Args)]
pub struct GradArgs {
    /// Program text, or the path of a .sg file
    #[arg(value_hint = ValueHint::FilePath)]
    pub program: String,
    /// The inputs to differentiate by [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub by: Vec<String>,
    /// The sparse inputs, whose gradients are zero outside their patterns
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub sparse: Vec<String>,
    /// Leave the program's own results out of the outputs
    #[arg(long)]
    pub gradients_only: bool,
    /// Print JSON in place of text
    #[arg(long)]
    pub json: bool,
}
