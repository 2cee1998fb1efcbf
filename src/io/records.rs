//! The body of a text file, one entry a line, parsed in parallel as it is read.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;
use rayon::prelude::*;

use super::error::{Fault, Result, quote};
use super::fields::{self, Field, MOST_FIELDS};
use super::text::{Text, line_end};
use crate::element::Width;
use crate::tensor::memory::{Block, check_headroom, check_size};
use crate::tensor::{Buffer, IndexBuffer};
use crate::{interrupt, pool};

/// What each line holds.
pub(super) struct Layout {
    /// The indices allowed on each axis. The first of them becomes coordinate 0.
    pub indices: Vec<RangeInclusive<u64>>,
    pub field: Field,
    /// How many entries the header promises.
    pub count: Option<usize>,
    /// Whether a line may hold several entries, as a row of an array without indices does.
    pub allows_rows: bool,
}

/// The entries of one chunk.
pub(super) struct Batch {
    pub columns: Vec<Vec<u64>>,
    /// The bits of the values: one word each, or two for complex ones.
    pub words: Vec<u64>,
}

/// A parsed chunk.
#[derive(Default)]
struct Piece {
    columns: Vec<IndexBuffer<'static>>,
    words: Vec<u64>,
    entries: usize,
    /// For each entry that follows a line with none or several, its index and the number of lines before it.
    line_marks: Vec<(usize, usize)>,
    /// Why parsing stopped. Its line counts from the chunk's start.
    fault: Option<Fault>,
}

impl Piece {
    /// The line of an entry, counting from 1.
    fn line(&self, entry: usize) -> u64 {
        let (earlier, later) =
            self.line_marks.split_at(self.line_marks.partition_point(|mark| mark.0 <= entry));
        let (marked_entry, lines_before) = earlier.last().copied().unwrap_or_default();
        (lines_before + entry - marked_entry + 1).min(later.first().map_or(usize::MAX, |mark| mark.1)) as u64
    }

    /// Counts a line that held `entry_count` entries.
    fn end_line(&mut self, entry_count: usize) {
        if entry_count != 1 {
            let mark = (self.entries + entry_count, self.line(self.entries) as usize);
            // Only the first and last marks of a run of blank lines matter.
            match &mut self.line_marks[..] {
                [.., first, last] if first.0 == mark.0 => *last = mark,
                _ => self.line_marks.push(mark),
            }
        }
        self.entries += entry_count;
    }

    /// The bytes that it holds.
    fn size(&self) -> usize {
        let columns: usize = self.columns.iter().map(|column| column.as_bytes().len()).sum();
        columns + size_of_val(&self.words[..]) + size_of::<(usize, usize)>() * self.line_marks.capacity()
    }
}

/// Refuses pieces of this size unless they fit twice, as they must when they are joined.
fn check_room(bytes: f64, what: impl FnOnce() -> String) -> Result<()> {
    Ok(check_size(2.0 * bytes, what)?)
}

impl Layout {
    /// Reads the rest of `text` as a column of coordinates for each axis, and values.
    /// `adjust` may change or add to each batch of entries.
    pub fn read(
        &self,
        text: Text,
        adjust: &(dyn Fn(&mut Batch) + Sync),
    ) -> Result<(Vec<IndexBuffer<'static>>, Buffer<'static>)> {
        let mut line = text.mark.line;
        let mut pieces = self.parse_chunks(text, adjust)?;
        let (mut entries, count) = (0, self.count.unwrap_or(usize::MAX));
        for piece in &mut pieces {
            if entries + piece.entries > count {
                let cause = format!("there are more entries than the {count} that the header promises");
                return Err(Fault::at(line + piece.line(count - entries), cause));
            }
            if let Some(fault) = piece.fault.take() {
                return Err(Fault { line: fault.line.map(|within| line + within), ..fault });
            }
            entries += piece.entries;
            line += piece.line(piece.entries) - 1;
        }
        if self.count.is_some() && entries < count {
            return Err(Fault::at(
                line,
                format!("it ends after {entries} of the {count} entries that the header promises"),
            ));
        }

        let column = |axis: usize| {
            let parts = pieces.iter().map(|piece| &piece.columns[axis]);
            let width = parts.clone().map(IndexBuffer::width).max().unwrap_or(Width::U32);
            let parts: Vec<_> = parts.map(|part| part.resized(width)).try_collect()?;
            Ok(IndexBuffer::from_block(
                Block::concatenate(&parts.iter().map(IndexBuffer::as_bytes).collect_vec())?,
                width,
            ))
        };
        let words = pieces.iter().map(|piece| bytemuck::cast_slice(&piece.words)).collect_vec();
        Ok((
            (0..self.indices.len()).map(column).collect::<Result<_>>()?,
            Buffer::concatenate(self.field.dtype(), &words)?,
        ))
    }

    /// The pieces in order, up to the first fault or past the promised entries. More may follow those.
    fn parse_chunks(&self, text: Text, adjust: &(dyn Fn(&mut Batch) + Sync)) -> Result<Vec<Piece>> {
        let entry = size_of::<u32>() * self.indices.len() + self.field.dtype().size();
        let promised = self.count.unwrap_or(0);
        check_room(promised as f64 * entry as f64, || {
            format!("reading the {promised} entries that its header promises")
        })?;
        let (stop, entries, bytes) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
        let parse = |chunk: Result<Vec<u8>>| {
            interrupt::check()?;
            let piece = self.parse(&chunk?, adjust)?;
            check_headroom(piece.size())?;
            let entries = entries.fetch_add(piece.entries, Relaxed) + piece.entries;
            let bytes = bytes.fetch_add(piece.size(), Relaxed) + piece.size();
            check_room(bytes as f64, || format!("reading its first {entries} entries"))?;
            stop.fetch_or(self.count.is_some_and(|count| entries > count), Relaxed);
            Ok(piece)
        };
        let chunks = text.into_chunks().take_while(|_| !stop.load(Relaxed)).enumerate();
        let pieces: Vec<_> = pool::spread(|caller| {
            let numbered = |(at, chunk)| {
                let parsed = caller.serve(|| parse(chunk));
                let piece = parsed.unwrap_or_else(|fault| Piece { fault: Some(fault), ..Piece::default() });
                stop.fetch_or(piece.fault.is_some(), Relaxed);
                (at, piece)
            };
            chunks.par_bridge().map(numbered).collect()
        });
        // Chunks are handed out in order, so all those before a fault are here.
        Ok(pieces.into_iter().sorted_unstable_by_key(|piece| piece.0).map(|piece| piece.1).collect())
    }

    fn parse(&self, mut text: &[u8], adjust: &dyn Fn(&mut Batch)) -> Result<Piece> {
        let shortest_entry = 2 * (self.indices.len() + self.field.numbers()).max(1);
        let lines = memchr::memchr_iter(b'\n', text).count().min(text.len() / shortest_entry);
        let words = self.field.dtype().size() / 8;
        let columns = self.indices.iter().map(|_| Vec::with_capacity(lines)).collect();
        let (mut batch, mut piece) =
            (Batch { columns, words: Vec::with_capacity(lines * words) }, Piece::default());
        while !text.is_empty() {
            if let Some(rest) = self.plain_line(text, &mut batch) {
                (text, piece.entries) = (rest, piece.entries + 1);
                continue;
            }
            batch.columns.iter_mut().for_each(|column| column.truncate(piece.entries));
            batch.words.truncate(piece.entries * words);
            let (end, next) = line_end(text);
            match self.any_line(&String::from_utf8_lossy(&text[..end]), &mut batch) {
                Ok(entry_count) => piece.end_line(entry_count),
                Err(cause) => {
                    return Ok(Piece { fault: Some(Fault::at(piece.line(piece.entries), cause)), ..piece });
                }
            }
            text = &text[next..];
        }
        if self.field == Field::Pattern {
            batch.words.resize(piece.entries, 1f64.to_bits());
        }
        adjust(&mut batch);
        for column in batch.columns.into_iter().map(IndexBuffer::from) {
            piece.columns.push(column.resized(Width::default_for(column.largest()))?);
        }
        batch.words.shrink_to_fit();
        Ok(Piece { words: batch.words, ..piece })
    }

    /// Takes a line of plain numbers and spaces, and returns what follows. Leaves anything else to `any_line`.
    #[inline]
    fn plain_line<'t>(&self, text: &'t [u8], batch: &mut Batch) -> Option<&'t [u8]> {
        let mut text = skip_spaces(text);
        for (allowed, column) in self.indices.iter().zip(&mut batch.columns) {
            let (index, rest) = digits(text).filter(|(index, _)| allowed.contains(index))?;
            column.push(index - allowed.start());
            text = end_field(rest)?;
        }
        for _ in 0..self.field.numbers() {
            let (word, rest) = if self.field == Field::Integer {
                let negative = text.starts_with(b"-");
                let (size, rest) = digits(&text[usize::from(negative)..])?;
                (if negative { size.wrapping_neg() } else { size }, rest)
            } else {
                let (value, length) = fast_float2::parse_partial::<f64, _>(text).ok()?;
                (value.to_bits(), &text[length..])
            };
            batch.words.push(word);
            text = end_field(rest)?;
        }
        match text {
            [b'\r', b'\n', rest @ ..] | [b'\n' | b'\r', rest @ ..] => Some(rest),
            _ => None,
        }
    }

    /// Takes a line in any spelling, and returns the number of its entries.
    fn any_line(&self, line: &str, batch: &mut Batch) -> Result<usize, String> {
        let (rank, numbers) = (self.indices.len(), self.field.numbers());
        let row_fields = self.count.filter(|_| self.allows_rows).map_or(0, |count| count * numbers);
        let fields = fields::split(line, row_fields.max(MOST_FIELDS))?;
        if fields.is_empty() {
            return Ok(0);
        }
        let entry_count = if self.allows_rows { fields.len() / numbers } else { 1 };
        if fields.len() != entry_count * (rank + numbers) {
            let (line, found) = (quote(line.trim()), fields.len());
            let plural = if found == 1 { "" } else { "s" };
            return Err(format!("{line} has {found} field{plural}, but an entry has {}", rank + numbers));
        }
        for (axis, (allowed, column)) in self.indices.iter().zip(&mut batch.columns).enumerate() {
            let index = fields::integer(fields[axis])?;
            let Some(index) = u64::try_from(index).ok().filter(|index| allowed.contains(index)) else {
                let (first, last) = (allowed.start(), allowed.end());
                return Err(format!(
                    "the index {index} in field {} is not between {first} and {last}",
                    axis + 1
                ));
            };
            column.push(index - allowed.start());
        }
        for field in &fields[rank..] {
            let integer = self.field == Field::Integer;
            batch.words.push(if integer {
                fields::integer(field)? as u64
            } else {
                fields::real(field)?.to_bits()
            });
        }
        Ok(entry_count)
    }
}

#[inline]
fn skip_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

#[inline]
fn end_field(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b' ' | b'\t', rest @ ..] => Some(skip_spaces(rest)),
        [b'\n' | b'\r', ..] => Some(text),
        _ => None,
    }
}

/// The number in the first 1 to 18 digits of `text`, and the rest.
#[inline]
fn digits(text: &[u8]) -> Option<(u64, &[u8])> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    // Up to seven digits are read as one word, since a loop would mispredict their number.
    if let Some(&bytes) = text.first_chunk() {
        let word = u64::from_le_bytes(bytes) ^ (EACH * u64::from(b'0'));
        let others = (word | word.wrapping_add(EACH * (0x80 - 10))) & (EACH * 0x80);
        if let length @ 1..8 = others.trailing_zeros() / 8 {
            let word = word << (64 - 8 * length);
            let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
            let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
            return Some(((fours & 0xffff) * 10_000 + (fours >> 32), &text[length as usize..]));
        }
    }
    let (digits, rest) = text.split_at(text.iter().take(18).take_while(|byte| byte.is_ascii_digit()).count());
    (!digits.is_empty())
        .then(|| (digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0')), rest))
}
