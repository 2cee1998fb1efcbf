//! Formats as text: names, level lists and options.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::MAX_RANK;
use super::error::FormatError;
use super::format::Format;
use super::level::{LevelKind, REGISTRY};
use crate::element::Width;
use crate::wording::abridged;

/// Enough to spell out every level of a tensor of the greatest rank.
const MOST_BYTES: usize = 4096;
/// How much of a spelling, and of what is wrong with it, a message shows.
const SHOWN: usize = 250;

/// A family of formats with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Family {
    /// Dense levels and then this one.
    EndingIn(LevelKind),
    Compressed,
    List,
}

/// A name, its family, whether it swaps the last two axes, and the least and greatest rank it is for.
type Name = (&'static str, Family, bool, usize, usize);

/// The first that matches a format is the one that it prints as.
const NAMES: [Name; 8] = [
    ("dense", Family::EndingIn(LevelKind::DENSE), false, 0, MAX_RANK),
    ("compressed", Family::Compressed, false, 1, 1),
    ("csr", Family::EndingIn(LevelKind::COMPRESSED), false, 2, MAX_RANK),
    ("csc", Family::EndingIn(LevelKind::COMPRESSED), true, 2, MAX_RANK),
    ("dcsr", Family::Compressed, false, 2, MAX_RANK),
    ("dcsc", Family::Compressed, true, 2, MAX_RANK),
    ("csf", Family::Compressed, false, 0, MAX_RANK),
    ("coo", Family::List, false, 0, MAX_RANK),
];

impl Family {
    fn format(self, rank: usize, swapped: bool) -> Format {
        let mut axes = (0..rank).collect_vec();
        if swapped {
            axes.swap(rank - 2, rank - 1);
        }
        let format = match self {
            Family::EndingIn(last) => Format::ending_in(rank, last),
            Family::Compressed => Format::csf(rank),
            Family::List => Format::coo(rank),
        };
        format.ordered(&axes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Levels {
    Named(Name),
    Listed(Vec<(usize, LevelKind)>),
}

/// A format as a user spells it, which may suit several ranks.
///
/// ```
/// # use sparsegg::{Format, FormatSpec};
/// let spec: FormatSpec = "[1: dense, 0: compressed]".parse()?;
/// assert_eq!(spec.for_rank(2)?, Format::csc());
/// assert_eq!(Format::parse("coo crd=16 uniform", 3)?.to_string(), "coo crd=16 uniform");
/// # Ok::<(), sparsegg::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FormatSpec {
    text: String,
    levels: Levels,
    /// A format without levels, holding the widths and flags.
    options: Format,
    interleaved: bool,
}

impl FormatSpec {
    /// The format for tensors of this rank.
    pub fn for_rank(&self, rank: usize) -> crate::Result<Format> {
        let wrong_rank = |wanted| FormatError::Rank { format: abridged(&self.text, SHOWN), wanted, rank };
        let levels = match self.levels {
            Levels::Named((_, family, swapped, least, most)) if (least..=most).contains(&rank) => {
                family.format(rank, swapped).levels
            }
            Levels::Named((.., least, most)) if least == most => Err(wrong_rank(least.to_string()))?,
            Levels::Named((.., least, most)) => Err(wrong_rank(format!("{least} to {most}")))?,
            Levels::Listed(ref levels) if levels.len() == rank => Format::of(levels.iter().copied()).levels,
            Levels::Listed(ref levels) => Err(wrong_rank(levels.len().to_string()))?,
        };
        let format = Format { levels, ..self.options.clone() };
        format.verify()?;
        if self.interleaved && rank > 1 && format.list_start().is_none() {
            let cause = "only singleton levels can be `interleaved`".into();
            return Err(FormatError::Invalid { format: abridged(&self.text, SHOWN), cause }.into());
        }
        Ok(if self.interleaved { format.interleaved() } else { format })
    }

    fn read(text: &str) -> Result<FormatSpec, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("it has more than {MOST_BYTES} bytes"));
        }
        let lower = text.trim().to_lowercase();
        let mut spec = FormatSpec {
            text: text.trim().into(),
            levels: Levels::Listed(Vec::new()),
            options: Format::dense(0),
            interleaved: false,
        };
        let mut items = Vec::new();
        for item in split(&lower)? {
            if !spec.take_option(&item)? {
                items.push(item);
            }
        }
        let bracketed = lower.starts_with('[');
        spec.levels = match &items[..] {
            [] if !bracketed => return Err(format!("it names no format; {}", known_formats())),
            [item] if !bracketed => Levels::Named(named(item)?),
            _ if items.len() > MAX_RANK => return Err(format!("it has more than {MAX_RANK} levels")),
            _ => Levels::Listed(listed(&items)?),
        };
        Ok(spec)
    }

    /// Applies the item if it is an option.
    fn take_option(&mut self, item: &str) -> Result<bool, String> {
        let width = |bits: &str| match bits {
            "8" => Ok(Some(Width::U8)),
            "16" => Ok(Some(Width::U16)),
            "32" => Ok(Some(Width::U32)),
            "64" => Ok(Some(Width::U64)),
            _ => Err(format!("a width is 8, 16, 32 or 64, not `{bits}`")),
        };
        match item.split_once('=') {
            Some(("pos", bits)) => self.options.position_width = width(bits)?,
            Some(("crd", bits)) => self.options.coordinate_width = width(bits)?,
            Some((key, _)) => return Err(format!("`{key}` is not an option; widths are `pos=` and `crd=`")),
            None if item == "narrow" => self.options.narrow = true,
            None if item == "uniform" => self.options.uniform = true,
            None if item == "interleaved" => self.interleaved = true,
            None => return Ok(false),
        }
        Ok(true)
    }
}

/// Splits at commas, spaces and square brackets, but not inside round brackets or beside `:` and `=`.
fn split(text: &str) -> Result<Vec<String>, String> {
    for (open, close) in [('(', ')'), ('[', ']')] {
        if text.matches(open).count() != text.matches(close).count() {
            return Err(format!("`{open}` and `{close}` do not pair up"));
        }
    }
    let mut items: Vec<String> = Vec::new();
    let mut apart = true;
    for letter in text.chars() {
        let open = items.last().is_some_and(|item| item.contains('(') && !item.ends_with(')'));
        if letter.is_whitespace() || (!open && ",[]".contains(letter)) {
            apart = true;
            continue;
        }
        match items.last_mut() {
            Some(item) if !apart || open || ":=(".contains(letter) || item.ends_with([':', '=']) => {
                item.push(letter)
            }
            _ => items.push(letter.into()),
        }
        apart = false;
    }
    Ok(items)
}

/// A word and its arguments. Tensors are always sorted and free of repeats, so those properties are dropped.
fn call(item: &str) -> (&str, Vec<&str>) {
    let Some((word, arguments)) = item.strip_suffix(')').and_then(|item| item.split_once('(')) else {
        return (item, Vec::new());
    };
    let property = |argument: &&str| matches!(*argument, "nonunique" | "nonordered" | "unordered" | "soa");
    (word, arguments.split(',').filter(|argument| !property(argument)).collect())
}

fn known_formats() -> String {
    let names = NAMES.iter().map(|name| name.0).chain(REGISTRY.iter().filter_map(|level| level.shorthand));
    format!("use one of {}, or a list of levels such as `[dense, compressed]`", names.format(", "))
}

fn named(item: &str) -> Result<Name, String> {
    let (word, arguments) = call(item);
    if let Some(&name) = NAMES.iter().find(|name| name.0 == word) {
        return if arguments.is_empty() { Ok(name) } else { Err(format!("`{word}` takes no arguments")) };
    }
    let last = REGISTRY.iter().find_map(|level| (level.from_shorthand)(word, &arguments));
    let last = last.ok_or_else(|| format!("no format has that name; {}", known_formats()))??;
    let least = if Format::ending_in(1, last).verify().is_ok() { 1 } else { 2 };
    Ok(("", Family::EndingIn(last), false, least, MAX_RANK))
}

fn listed(items: &[String]) -> Result<Vec<(usize, LevelKind)>, String> {
    if !items.iter().map(|item| item.contains(':')).all_equal() {
        return Err("give an axis for every level or for none".into());
    }
    let level = |(at, item): (usize, &String)| {
        let (axis, item) = match item.split_once(':') {
            Some((axis, item)) => {
                (axis.parse().map_err(|_| format!("`{axis}` is not an axis number"))?, item)
            }
            None => (at, item.as_str()),
        };
        let (word, arguments) = call(item);
        let Some(level) = REGISTRY.iter().find(|level| level.name == word) else {
            let names = REGISTRY.iter().map(|level| level.name).join(", ");
            return Err(format!("`{word}` is not a level or an option; the levels are {names}"));
        };
        Ok((axis, (level.new)(&arguments)?))
    };
    items.iter().enumerate().map(level).collect()
}

impl FromStr for FormatSpec {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<FormatSpec> {
        let spec = FormatSpec::read(text).map_err(|cause| FormatError::Spelling {
            text: abridged(text, SHOWN),
            cause: abridged(&cause, SHOWN),
        })?;
        if let Levels::Listed(levels) = &spec.levels {
            spec.for_rank(levels.len())?;
        }
        Ok(spec)
    }
}

impl From<Format> for FormatSpec {
    fn from(format: Format) -> FormatSpec {
        FormatSpec {
            text: format.to_string(),
            levels: Levels::Listed(format.levels.iter().map(|level| (level.axis, level.kind)).collect()),
            interleaved: format.is_interleaved(),
            options: Format { levels: Default::default(), ..format },
        }
    }
}

impl fmt::Display for FormatSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Format {
    /// The name that its levels go by, such as `csr` or `bsr(2,3)`, if they have one.
    pub fn name(&self) -> Option<String> {
        let (plain, rank) = (self.clone().separated(), self.rank());
        let matches = |&&(word, family, swapped, least, most): &&Name| {
            (least..=most).contains(&rank)
                && (word != "dcsr" || rank == 2)
                && plain.same_levels(&family.format(rank, swapped))
        };
        NAMES.iter().find(matches).map(|name| name.0.to_owned()).or_else(|| {
            let last = self.levels.last()?.kind;
            last.shorthand().filter(|_| plain.same_levels(&Format::ending_in(rank, last)))
        })
    }
}

/// Prints a spelling that parses back, leaving out widths of 32 bits.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.name() {
            f.write_str(&name)?;
        } else {
            let in_order = self.axes().eq(0..self.rank());
            let mut levels = self.levels.iter().map(|level| {
                if in_order { level.kind.to_string() } else { format!("{}: {}", level.axis, &*level.kind) }
            });
            write!(f, "[{}]", levels.join(", "))?;
        }
        for (key, width) in [("pos", self.position_width), ("crd", self.coordinate_width)] {
            if let Some(width) = width.filter(|&width| width != Width::U32 || self.narrow) {
                write!(f, " {key}={}", width.size() * 8)?;
            }
        }
        let flags =
            [("narrow", self.narrow), ("interleaved", self.is_interleaved()), ("uniform", self.uniform)];
        flags.iter().filter(|flag| flag.1).try_for_each(|flag| write!(f, " {}", flag.0))
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
