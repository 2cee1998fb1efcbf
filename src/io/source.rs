//! The text of programs and rule files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{Fault, Result};
use super::text::check_encoding;

/// Reads a file of at most `most` bytes. Those that are not UTF-8 become U+FFFD, which a comment may hold.
pub(crate) fn read_source(path: &Path, most: usize) -> crate::Result<String> {
    let read = || -> Result<String> {
        let mut bytes = Vec::new();
        File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > most {
            return Err(Fault::new(format!("it may have at most {most} bytes")));
        }
        check_encoding(&bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    read().map_err(|fault| fault.reading(path))
}

/// The text without a byte-order mark, and with every line ending in LF.
pub(crate) fn normalized(text: &str) -> String {
    text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n")
}
