//! Plans and results, for people and for tools to read.
//!
//! An [`Explanation`] is plain data. `words` phrases its parts, and `text` and `html` lay them out.

mod compare;
mod explanation;
mod html;
mod preview;
mod summary;
mod text;
mod tree;
mod words;

pub use compare::Alternative;
pub use explanation::{Explanation, Terms};
pub use preview::Preview;
pub use summary::{InputSummary, StepSummary, StepTiming, Summary, Timing, TransferSummary};
