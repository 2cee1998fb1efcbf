//! A text file, gzipped or not: its header line by line, and then its body in chunks of whole lines.

use std::io::{BufRead, BufReader, Read};

use super::error::{Fault, Result};
use super::gzip::GzipMembers;

/// Small enough that a chunk and what it parses into stay in cache.
const CHUNK: usize = if cfg!(any(test, fuzzing)) { 64 } else { 256 << 10 };

/// The longest line, and the longest header.
const LONGEST: usize = if cfg!(test) { 1 << 16 } else { 64 << 20 };

/// A place in the header.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    offset: usize,
    /// How many lines come before it.
    pub line: u64,
}

pub(super) struct Text {
    source: Box<dyn Read + Send>,
    /// The lines fetched for the header so far.
    header: Vec<u8>,
    pub mark: Mark,
    /// What has been read of the next line.
    partial: Vec<u8>,
}

/// The length of the first line of `text` and where the next starts. Lines end in LF, CRLF or CR.
pub(super) fn line_end(text: &[u8]) -> (usize, usize) {
    let end = memchr::memchr2(b'\n', b'\r', text).expect("chunks hold whole lines");
    (end, end + 1 + usize::from(text[end..].starts_with(b"\r\n")))
}

/// Refuses what is plainly not UTF-8, given the start of a file.
pub(super) fn check_encoding(start: &[u8]) -> Result<()> {
    match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] => {
            Err(Fault::new("it is UTF-16 or not text at all; save it as UTF-8"))
        }
        _ => Ok(()),
    }
}

impl Text {
    pub fn open(file: impl Read + Send + 'static) -> Result<Text> {
        let mut file = BufReader::with_capacity(64 << 10, file);
        // Browsers unpack downloads and keep the name, so the contents decide.
        let gzip = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let source: Box<dyn Read + Send> =
            if gzip { Box::new(GzipMembers::new(file)) } else { Box::new(file) };
        let mut text = Text { source, header: Vec::new(), mark: Mark::default(), partial: Vec::new() };
        text.header = text.fetch()?;
        check_encoding(&text.header)?;
        if text.header.starts_with("\u{feff}".as_bytes()) {
            text.mark.offset = '\u{feff}'.len_utf8();
        }
        Ok(text)
    }

    /// The next whole lines, or nothing at the end of the file.
    fn fetch(&mut self) -> Result<Vec<u8>> {
        let mut chunk = std::mem::take(&mut self.partial);
        loop {
            let searched = chunk.len().saturating_sub(1);
            chunk.reserve(CHUNK);
            if self.source.by_ref().take(CHUNK as u64).read_to_end(&mut chunk)? == 0 {
                if !chunk.is_empty() {
                    chunk.push(b'\n');
                }
                return Ok(chunk);
            }
            // A final CR may be half of a CRLF.
            let whole = chunk.len() - usize::from(chunk.ends_with(b"\r"));
            if let Some(end) = memchr::memrchr2(b'\n', b'\r', &chunk[searched..whole]) {
                self.partial = chunk.split_off(searched + end + 1);
                return Ok(chunk);
            }
            if chunk.len() > LONGEST {
                return Err(Fault::new(format!("it has a line of more than {LONGEST} bytes")));
            }
        }
    }

    /// The next line that is not blank, trimmed. Its number is then `self.mark.line`.
    pub fn line(&mut self) -> Result<Option<String>> {
        loop {
            if self.mark.offset == self.header.len() {
                let more = self.fetch()?;
                if more.is_empty() {
                    return Ok(None);
                }
                if self.header.len() > LONGEST {
                    return Err(Fault::new(format!("its header has more than {LONGEST} bytes")));
                }
                self.header.extend(more);
            }
            let rest = &self.header[self.mark.offset..];
            let (end, next) = line_end(rest);
            self.mark = Mark { offset: self.mark.offset + next, line: self.mark.line + 1 };
            let line = String::from_utf8_lossy(&rest[..end]);
            if !line.trim().is_empty() {
                return Ok(Some(line.trim().into()));
            }
        }
    }

    /// A fault in the line that was read last.
    pub fn fault(&self, cause: impl ToString) -> Fault {
        Fault::at(self.mark.line.max(1), cause)
    }

    /// Everything after the mark.
    pub fn into_chunks(mut self) -> impl Iterator<Item = Result<Vec<u8>>> + Send {
        let first = self.header.split_off(self.mark.offset);
        let rest = std::iter::repeat_with(move || self.fetch());
        std::iter::once(Ok(first)).chain(rest.take_while(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty)))
    }
}
