//! Level formats: the ways to store one axis of a tensor.
//!
//! A tensor is a tree. Each level stores *cells*, and each cell is the *parent* of some cells in the
//! next level, its children, which have ascending coordinates. The first level has one parent, and
//! each cell of the last level has a value.
//!
//! To add a level, implement [`Registered`] and [`LevelFormat`] in a new file and name it in `levels!`.

mod context;

use std::fmt;
use std::ops::Deref;

pub(crate) use context::{Children, Outlook, Packed, Place, Site, Size, Unpacked, Validated, Widths};

use super::error::Result;
use super::index::IndexBuffer;
use crate::element::Width;
use crate::ir::Expr;

macro_rules! levels {
    ($($module:ident::$name:ident,)*) => {
        $(pub(crate) mod $module;)*

        /// A registered level format, with its parameters.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum LevelKind {
            $($name($module::$name),)*
        }

        impl Deref for LevelKind {
            type Target = dyn LevelFormat;
            fn deref(&self) -> &Self::Target {
                match self {
                    $(LevelKind::$name(level) => level,)*
                }
            }
        }

        $(impl From<$module::$name> for LevelKind {
            fn from(level: $module::$name) -> LevelKind {
                LevelKind::$name(level)
            }
        })*

        pub(crate) const REGISTRY: &[Registration] = &[$(Registration::of::<$module::$name>(),)*];
    };
}

levels! {
    dense::Dense,
    batch::Batch,
    compressed::Compressed,
    singleton::Singleton,
    loose::Loose,
    structured::Structured,
    blocked::Blocked,
    sliced::Sliced,
    diagonal::Diagonal,
}

impl LevelKind {
    pub const DENSE: LevelKind = LevelKind::Dense(dense::Dense);
    pub const COMPRESSED: LevelKind = LevelKind::Compressed(compressed::Compressed);
    pub const SINGLETON: LevelKind = LevelKind::Singleton(singleton::Singleton);
}

/// The level that a word and its arguments spell, or why the arguments are wrong. `None` for another word.
pub(crate) type Parsed<T> = Option<Result<T, String>>;

/// How users spell a level, and what the tests try.
pub(crate) trait Registered: Into<LevelKind> {
    /// Its word in a level list. `Display` prints this word, and any arguments in brackets.
    const NAME: &'static str;
    /// The name of the format that has dense levels and then this one, as messages show it: `bsr(R,C)`.
    const SHORTHAND: Option<&'static str> = None;

    fn new(arguments: &[&str]) -> Result<Self, String>;

    /// The variants that property tests cross with everything else.
    fn samples() -> Vec<Self>;

    fn from_shorthand(word: &str, arguments: &[&str]) -> Parsed<Self> {
        (Self::SHORTHAND?.split('(').next() == Some(word)).then(|| Self::new(arguments))
    }
}

/// [`Registered::new`] for a level without parameters.
pub(crate) fn without_arguments<L: Registered>(level: L, arguments: &[&str]) -> Result<L, String> {
    if arguments.is_empty() { Ok(level) } else { Err(format!("`{}` takes no arguments", L::NAME)) }
}

/// A [`Registered`] level with its type erased.
pub(crate) struct Registration {
    pub name: &'static str,
    pub shorthand: Option<&'static str>,
    pub new: fn(&[&str]) -> Result<LevelKind, String>,
    pub from_shorthand: fn(&str, &[&str]) -> Parsed<LevelKind>,
    pub samples: fn() -> Vec<LevelKind>,
}

impl Registration {
    const fn of<L: Registered>() -> Registration {
        Registration {
            name: L::NAME,
            shorthand: L::SHORTHAND,
            new: |arguments| L::new(arguments).map(L::into),
            from_shorthand: |word, arguments| Some(L::from_shorthand(word, arguments)?.map(L::into)),
            samples: || L::samples().into_iter().map(L::into).collect(),
        }
    }
}

/// What decides the width of one of a level's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Positions,
    Coordinates,
    Fixed(Width),
}

/// What the rest of the compiler may assume of a level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Properties {
    /// Every parent has every coordinate, at position `parent * extent + coordinate`.
    pub full: bool,
    /// It may store cells that are not entries. Those hold the fill.
    pub padded: bool,
    /// Cursors pass over all such cells, and so reach only entries.
    pub skips_padding: bool,
    /// A position equals its cursor, and the ranges of successive parents adjoin.
    pub contiguous: bool,
    /// Each parent cell has exactly one child, so the level above repeats its coordinates.
    pub branchless: bool,
    /// It can repeat coordinates, and so be followed by a branchless level. Its last array holds them.
    pub repeatable: bool,
    /// Assembly may be given the later levels' arrays in one piece per cell.
    pub batched: bool,
}

/// One way to store an axis.
pub(crate) trait LevelFormat: fmt::Display + Send + Sync {
    /// The names and roles of its arrays.
    fn arrays(&self) -> &'static [(&'static str, Role)];

    fn properties(&self) -> Properties;

    /// The name of the format that has dense levels and then this one.
    fn shorthand(&self) -> Option<String> {
        None
    }

    /// Says why it cannot stand between these levels, in words that follow its name: "must come last".
    fn check_placement(&self, _above: &[Level], _below: &[Level]) -> Result<(), String> {
        Ok(())
    }

    /// The position of a coordinate. Only full levels can tell.
    fn locate(&self, _site: &Site, _coordinate: Expr) -> Option<Expr> {
        None
    }

    /// The start and end of the parent's cursors. Coordinates ascend over this range, and are all in bounds.
    fn cursors(&self, site: &Site) -> (Expr, Expr);

    fn coordinate(&self, site: &Site, cursor: Expr) -> Expr;

    /// The next level's parent, or the value's index.
    fn position(&self, _site: &Site, cursor: Expr) -> Expr {
        cursor
    }

    /// Bounds what its [`Role::Positions`] arrays hold in a tensor with at most this many entries.
    fn largest_position(&self, _extent: usize, _outer_extents: &[usize], entries: usize) -> usize {
        entries
    }

    /// Bounds what its [`Role::Coordinates`] arrays hold.
    fn largest_coordinate(&self, extent: usize, _outer_extents: &[usize]) -> usize {
        extent.saturating_sub(1)
    }

    /// Checks a stranger's arrays, which can have any widths and contents, and may trim unused tails.
    ///
    /// If it succeeds, [`LevelFormat::unpack`] must be safe to call and yield coordinates in bounds.
    fn validate(&self, place: &Place, arrays: &mut [IndexBuffer]) -> Result<Validated>;

    /// Stores sorted children. `widths` suffice for its arrays, which are afterwards fitted to the format's.
    fn pack<'a>(&self, place: &Place, children: &Children<'a>, widths: Widths) -> Result<Packed<'a>>;

    /// The children that cursors reach, in cursor order.
    fn unpack<'a>(&self, place: &Place, arrays: &[IndexBuffer<'a>]) -> Result<Unpacked<'a>>;

    fn estimate(&self, outlook: &Outlook) -> Size;
}

/// A placement rule for levels that store whole rows: last, and after only full levels, at least `least` of them.
pub(crate) fn last_after_dense(above: &[Level], below: &[Level], least: usize) -> Result<(), String> {
    if !below.is_empty() {
        Err("must come last".into())
    } else if !above.iter().all(|level| level.properties().full) {
        Err("can follow only dense levels".into())
    } else if above.len() < least {
        Err("needs a dense level before it, for the rows".into())
    } else {
        Ok(())
    }
}

/// One level of a format: an axis, and how it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Level {
    pub axis: usize,
    pub kind: LevelKind,
    /// Whether a parent's children have distinct coordinates. False just if a branchless level follows.
    pub unique: bool,
    /// How far apart its coordinates lie: 1, or the number of levels that interleave theirs.
    pub stride: u8,
}

impl Level {
    /// Where it stands as level `at` of a tensor whose levels have these extents.
    pub fn place<'a>(&self, extents: &'a [usize], at: usize, parents: usize) -> Place<'a> {
        Place { extent: extents[at], outer_extents: &extents[..at], parents, unique: self.unique }
    }

    pub fn arrays(&self) -> &'static [(&'static str, Role)] {
        self.kind.arrays()
    }

    pub fn properties(&self) -> Properties {
        self.kind.properties()
    }

    pub fn locate(&self, site: &Site, coordinate: Expr) -> Option<Expr> {
        self.kind.locate(site, coordinate)
    }

    pub fn cursors(&self, site: &Site) -> (Expr, Expr) {
        self.kind.cursors(site)
    }

    pub fn coordinate(&self, site: &Site, cursor: Expr) -> Expr {
        self.kind.coordinate(site, cursor * i64::from(self.stride))
    }

    pub fn position(&self, site: &Site, cursor: Expr) -> Expr {
        self.kind.position(site, cursor)
    }
}
