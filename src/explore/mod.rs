//! See why a plan was chosen, and try rules of your own.
//!
//! ```
//! use sparsegg::explore::Exploration;
//! use sparsegg::{Format, Options, Program, generate};
//!
//! let program = Program::parse("y[i] = A[i,j] * A[j,k] * x[k]")?;
//! let a = generate::uniform(&[500, 500], 10_000, &Format::csr(), 1)?;
//! let x = generate::dense(&[500], 2)?;
//! let mut exploration = Exploration::for_tensors(&program, &[("A", &a), ("x", &x)], &Options::new())?;
//! exploration.finish();
//! assert!(exploration.choose()?.derivation.rules().contains(&"split-product"));
//! # Ok::<(), sparsegg::Error>(())
//! ```

mod audit;
mod catalogue;
mod compare;
mod derivation;
mod error;
mod exploration;
mod export;
mod judge;
mod premises;
mod print;
mod sample;
mod snapshot;
mod user;

#[doc(hidden)]
pub use audit::{Audit, audit};
pub use catalogue::{RuleInfo, catalogue};
pub use compare::{Verdict, compare};
pub use derivation::{Derivation, DerivationStep};
pub use error::RuleError;
pub use exploration::{Choice, Exploration};
pub use print::Definition;
pub use sample::{Counterexample, Sample};
pub use snapshot::{Class, Node, Snapshot};
pub use user::{RuleFile, RuleReport, RuleSet};

pub use crate::rules::{Round, RuleCounts, Saturation};
