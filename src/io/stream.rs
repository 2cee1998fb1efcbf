//! Files whose reads and writes can be interrupted, however long they are.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};

use crate::interrupt;

/// The most bytes that pass between two checks.
const STRETCH: usize = 8 << 20;

pub(super) struct Stream {
    pub file: File,
    has_failed: bool,
}

impl Stream {
    pub fn new(file: File) -> Stream {
        Stream { file, has_failed: false }
    }
}

/// How many of these bytes may pass now.
fn allowance(bytes: &[u8]) -> io::Result<usize> {
    // Not `ErrorKind::Interrupted`, which callers retry.
    interrupt::check().map_err(io::Error::other)?;
    Ok(bytes.len().min(STRETCH))
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = allowance(bytes)?;
        self.file.read(&mut bytes[..length])
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A zip writer that is dropped after a failure writes on, and prints any further one.
        if self.has_failed {
            return self.file.seek_relative(bytes.len() as i64).map(|()| bytes.len());
        }
        let written = allowance(bytes).and_then(|length| self.file.write(&bytes[..length]));
        self.has_failed = written.as_ref().is_err_and(|error| error.kind() != ErrorKind::Interrupted);
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Stream {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.file.seek(place)
    }
}
