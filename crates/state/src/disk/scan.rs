//! Reads a segment's entries in order.

use std::ops::Range;
use std::sync::Arc;

use highwater_time::BoxError;

use super::block::{self, Entry, HEADER, Place};
use super::segment::Segment;

const READ_AHEAD: u64 = 16 << 10;

/// The offset of a block, and the number of an entry in it.
pub(super) type Position = (u64, u64);

pub(super) struct Scan {
    segment: Arc<Segment>,
    /// Bytes of the file from `offset` on.
    bytes: Vec<u8>,
    offset: u64,
    /// Where the present entry and those after it in its block lie in `bytes`.
    rest: Range<usize>,
    /// Of the present entry. It is absent at the end.
    pub place: Option<Place>,
    length: usize,
    pub position: Position,
}

impl Scan {
    pub fn new(segment: &Arc<Segment>, (offset, skipped): Position) -> Result<Self, BoxError> {
        let mut this = Self {
            segment: Arc::clone(segment),
            bytes: Vec::new(),
            offset,
            rest: 0..0,
            place: None,
            length: 0,
            position: (offset, 0),
        };
        (0..=skipped).try_for_each(|_| this.advance())?;
        Ok(this)
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        Entry::take(&mut &self.bytes[self.rest.clone()])
    }

    #[inline]
    pub fn advance(&mut self) -> Result<(), BoxError> {
        self.rest.start += std::mem::take(&mut self.length);
        self.position.1 += 1;
        self.place = None;
        if self.rest.is_empty() && !self.next_block()? {
            return Ok(());
        }
        let mut rest = &self.bytes[self.rest.clone()];
        self.place = Some(Entry::take(&mut rest).ok_or_else(|| self.segment.damage())?.place);
        self.length = self.rest.len() - rest.len();
        Ok(())
    }

    /// Returns whether there is one.
    #[inline(never)]
    fn next_block(&mut self) -> Result<bool, BoxError> {
        let (start, end) = (self.offset + self.rest.end as u64, self.segment.outline.entries_end);
        self.position = (start, 0);
        if start >= end {
            return Ok(false);
        }
        let length = block::length(self.bytes_at(start, HEADER as u64)?);
        let length = length.filter(|&it| it <= end - start).ok_or_else(|| self.segment.damage())?;
        let seed = self.segment.outline.seed(start);
        if !block::is_whole(self.bytes_at(start, length)?, seed) {
            return Err(self.segment.damage());
        }
        let at = (start - self.offset) as usize;
        self.rest = at + HEADER..at + length as usize;
        Ok(true)
    }

    fn bytes_at(&mut self, start: u64, length: u64) -> Result<&[u8], BoxError> {
        if start + length > self.offset + self.bytes.len() as u64 {
            let end = self.segment.outline.entries_end.min(start + READ_AHEAD).max(start + length);
            (self.offset, self.rest) = (start, 0..0);
            self.segment.read(start, end, &mut self.bytes)?;
        }
        Ok(&self.bytes[(start - self.offset) as usize..][..length as usize])
    }
}
