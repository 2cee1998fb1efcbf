use std::path::{Path, PathBuf};

use crate::interrupt::Interrupted;
use crate::tensor::TensorError;

/// A file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The file is missing, unreadable or malformed.
    #[error("cannot read {}: {}{cause}", path.display(), line.map_or(String::new(), |line| format!("line {line}: ")))]
    Read {
        /// The file.
        path: PathBuf,
        /// The line at fault, counting from 1.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
    },
    /// The file cannot be created, or cannot hold the tensor.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
}

/// A [`FileError`] that does not know its file yet.
#[derive(Debug)]
pub(super) struct Fault {
    pub line: Option<u64>,
    pub cause: String,
}

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn new(cause: impl ToString) -> Fault {
        Fault { line: None, cause: cause.to_string() }
    }

    pub fn at(line: u64, cause: impl ToString) -> Fault {
        Fault { line: Some(line), ..Fault::new(cause) }
    }

    pub fn reading(self, path: &Path) -> crate::Error {
        FileError::Read { path: path.into(), line: self.line, cause: self.cause }.into()
    }

    pub fn writing(self, path: &Path) -> crate::Error {
        FileError::Write { path: path.into(), cause: self.cause }.into()
    }
}

macro_rules! faults {
    ($($error:ty),*) => {$(
        impl From<$error> for Fault {
            fn from(error: $error) -> Fault {
                Fault::new(error)
            }
        }
    )*};
}
faults!(std::io::Error, zip::result::ZipError, TensorError, Interrupted, crate::Error);

/// A file's text as a message shows it: short, in quotes, and without control characters.
pub(super) fn quote(text: &str) -> String {
    let shown: String = text.chars().take(40).collect();
    let escaped = shown.chars().map(|letter| match letter {
        ' '..='~' => letter.to_string(),
        '\t' => " ".into(),
        _ => letter.escape_default().to_string(),
    });
    format!("`{}{}`", escaped.collect::<String>(), if shown.len() < text.len() { "…" } else { "" })
}
