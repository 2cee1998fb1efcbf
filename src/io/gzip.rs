//! Decompression of gzip files as the `gzip` program reads them.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// The concatenated members of a gzip file. Unlike `MultiGzDecoder`, it skips zero padding after a member.
pub(super) struct GzipMembers<R> {
    /// `None` after the last member.
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> GzipMembers<R> {
    pub fn new(source: R) -> GzipMembers<R> {
        GzipMembers { member: Some(GzDecoder::new(source)) }
    }
}

/// Consumes zero bytes, and returns whether anything follows them.
fn skip_padding(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = source.fill_buf()?;
        let padding = buffered.iter().take_while(|&&byte| byte == 0).count();
        if padding == 0 {
            return Ok(!buffered.is_empty());
        }
        source.consume(padding);
    }
}

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_next = skip_padding(member.get_mut())?;
            self.member =
                self.member.take().filter(|_| has_next).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
