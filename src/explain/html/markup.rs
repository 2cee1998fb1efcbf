//! Markup that can only be built by escaping, so that users' text stays text.

use std::fmt::{self, Display, Formatter};

/// Finished HTML or SVG.
#[derive(Clone, Default)]
pub struct Markup(pub(super) String);

impl Display for Markup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromIterator<Markup> for Markup {
    fn from_iter<I: IntoIterator<Item = Markup>>(pieces: I) -> Markup {
        Markup(pieces.into_iter().map(|piece| piece.0).collect())
    }
}

/// What can fill a gap in [`markup!`], in an element or a quoted attribute.
pub trait Content {
    fn markup(&self) -> Markup;
}

impl Content for Markup {
    fn markup(&self) -> Markup {
        self.clone()
    }
}

impl Content for str {
    fn markup(&self) -> Markup {
        let mut escaped = String::with_capacity(self.len());
        for character in self.chars() {
            match character {
                '&' => escaped.push_str("&amp;"),
                '<' => escaped.push_str("&lt;"),
                '>' => escaped.push_str("&gt;"),
                '"' => escaped.push_str("&quot;"),
                '\'' => escaped.push_str("&#39;"),
                other => escaped.push(other),
            }
        }
        Markup(escaped)
    }
}

impl Content for String {
    fn markup(&self) -> Markup {
        self.as_str().markup()
    }
}

impl Content for usize {
    fn markup(&self) -> Markup {
        Markup(self.to_string())
    }
}

impl Content for f64 {
    fn markup(&self) -> Markup {
        Markup(((self * 10.0).round() / 10.0).to_string())
    }
}

impl<T: Content + ?Sized> Content for &T {
    fn markup(&self) -> Markup {
        T::markup(self)
    }
}

impl<T: Content> Content for Option<T> {
    fn markup(&self) -> Markup {
        self.as_ref().map(T::markup).unwrap_or_default()
    }
}

/// Like `format!`, with each argument escaped. `concat!` stops the template from capturing a variable unescaped.
macro_rules! markup {
    ($template:expr $(, $argument:expr)* $(,)?) => {
        $crate::explain::html::markup::Markup(format!(
            concat!($template) $(, $crate::explain::html::markup::Content::markup(&$argument))*
        ))
    };
}
pub(super) use markup;
