use itertools::Itertools;

use crate::tensor::memory::Bytes;

/// A plan that cannot be made or called as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// A name that the program does not have.
    #[error("the program has no {kind} named `{name}`; {}", known_names(known))]
    Unknown {
        /// What was looked for, such as `input`.
        kind: &'static str,
        /// The name given.
        name: String,
        /// The names that would do.
        known: Vec<String>,
    },
    /// A rule or group to disable that does not exist.
    #[error("there is no rule or group named `{0}`; the groups are {groups}", groups = crate::rules::rules().map(|rule| rule.group).unique().join(", "))]
    UnknownRule(String),
    /// A device that does not exist.
    #[error("there is no device named `{0}`; the devices are {names}", names = crate::Device::NAMED.iter().map(|named| named.0).join(", "))]
    UnknownDevice(String),
    /// A name that stands twice in one list.
    #[error("`{0}` is given twice")]
    Repeated(String),
    /// A call without one of its inputs.
    #[error("the input `{0}` is missing")]
    Missing(String),
    /// A call that passes a constant.
    #[error("`{0}` is constant in this plan, so it is not passed again")]
    Constant(String),
    /// An option out of its range.
    #[error("{option} must be from 1 to {most}, not {given}")]
    OutOfRange {
        /// Which option.
        option: &'static str,
        /// Its limit.
        most: u64,
        /// The value given.
        given: u64,
    },
    /// A tensor that is wrong for the name it is given as.
    #[error("`{name}`: {cause}")]
    Unsuitable {
        /// The input or output.
        name: String,
        /// What is wrong with it.
        cause: Box<crate::Error>,
    },
    /// An array that cannot take an output.
    #[error("the output `{name}` is {wanted}, but the array given for it is {given}")]
    Destination {
        /// The output.
        name: String,
        /// Its element type and shape.
        wanted: String,
        /// The array's.
        given: String,
    },
    /// A plan that cannot fit in memory.
    #[error("the best plan needs about {} of memory, but only {} is available: `{name}`, {what}, takes {}", Bytes(*needed), Bytes(*limit), Bytes(*bytes))]
    TooLarge {
        /// The plan's largest tensor.
        name: String,
        /// Its shape, type and format.
        what: String,
        /// Its size.
        bytes: f64,
        /// The whole plan's.
        needed: f64,
        /// What the plan may use.
        limit: f64,
    },
}

fn known_names(known: &[String]) -> String {
    const SHOWN: usize = 12;
    let names = known.iter().take(SHOWN).map(|name| format!("`{name}`")).join(", ");
    if known.is_empty() {
        "it has none".into()
    } else {
        format!("it has {names}{}", if known.len() > SHOWN { ", …" } else { "" })
    }
}

impl PlanError {
    /// The position of a name among `known`, or else the error that lists them.
    #[doc(hidden)]
    pub fn find<'n>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<usize, PlanError> {
        let unknown = || PlanError::Unknown {
            kind,
            name: name.into(),
            known: known.clone().map(String::from).collect(),
        };
        known.clone().position(|other| other == name).ok_or_else(unknown)
    }

    /// Says which tensor an error is about.
    pub(super) fn about(name: &str) -> impl Fn(crate::Error) -> crate::Error {
        move |cause| PlanError::Unsuitable { name: name.into(), cause: Box::new(cause) }.into()
    }
}
