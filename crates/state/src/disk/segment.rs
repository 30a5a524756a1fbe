//! One immutable file of sorted entries: how it is written, and how an entry is found in it.

use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use highwater_time::BoxError;
use sbbf_rs_safe::Filter;
use serde::{Deserialize, Serialize};

use super::block::{self, Entry, HEADER, Place};
use super::{ReadAt, Spill};
use crate::hashing::KeyRange;

const BLOCK: usize = 2048;
/// About one look-up in a hundred then reads a block in vain.
const FILTER_BITS: usize = 10;
/// A job's further segments are opened for each read, so that the host keeps its descriptors.
const MOST_OPEN: usize = 128;

/// What a checkpoint says of a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Outline {
    pub file: String,
    pub length: u64,
    /// What follows is the index, which only the build that wrote it reads.
    pub entries_end: u64,
    pub entries: u64,
}

impl Outline {
    /// Goes into the checksum of the block at `offset`.
    pub fn seed(&self, offset: u64) -> u64 {
        offset ^ u64::from(crc32fast::hash(self.file.as_bytes())) << 32
    }
}

/// Its file is removed with it, unless a checkpoint has listed it.
pub(super) struct Segment {
    pub spill: Arc<Spill>,
    pub outline: Outline,
    pub is_listed: AtomicBool,
    file: Option<Box<dyn ReadAt>>,
    index: Option<Index>,
}

struct Index {
    /// Where each block's places begin, and its offset.
    blocks: Vec<(u64, u64)>,
    filter: Filter,
    /// Spreads the range of its keys over all numbers, in their order.
    scale: u64,
}

impl Index {
    /// A filter picks its bucket by the highest bits, so that sorted entries fill it from end to end.
    fn hash(&self, (major, _): Place) -> u64 {
        major.wrapping_mul(self.scale) & !0xffff_ffff | major & 0xffff_ffff
    }

    /// The last block that begins at `major` or before. They are spread evenly, so it starts from a
    /// guess, which spares most misses of the cache.
    fn block_of(&self, major: u64) -> usize {
        let (Some(first), Some(last)) = (self.blocks.first(), self.blocks.last()) else { return 0 };
        let share = major.saturating_sub(first.0) as f64 / ((last.0 - first.0) as f64 + 1.0);
        let (guess, len) =
            ((share.min(1.0) * (self.blocks.len() - 1) as f64) as usize, self.blocks.len());
        let (mut start, mut end, mut step) = (guess, guess + 1, 4);
        while start > 0 && self.blocks[start].0 > major {
            (start, step) = (start.saturating_sub(step), 4 * step);
        }
        while end < len && self.blocks[end].0 <= major {
            (end, step) = (len.min(end + step), 4 * step);
        }
        (start + self.blocks[start..end].partition_point(|block| block.0 <= major))
            .saturating_sub(1)
    }
}

/// The block that was last read from a segment.
#[derive(Default)]
pub(super) struct LastBlock {
    offset: Option<u64>,
    bytes: Vec<u8>,
}

impl Segment {
    /// One that a checkpoint lists.
    pub fn open(spill: &Arc<Spill>, outline: &Outline, with_index: bool) -> Result<Self, BoxError> {
        let (spill, outline) = (Arc::clone(spill), outline.clone());
        let mut this = Self { spill, outline, is_listed: true.into(), file: None, index: None };
        this.keep_open()?;
        if with_index {
            let mut bytes = Vec::new();
            this.read_block(this.outline.entries_end, this.outline.length, &mut bytes)?;
            this.index = Some(Index::take(&bytes[HEADER..]).ok_or_else(|| this.damage())?);
        }
        Ok(this)
    }

    /// One without an index is read in large pieces, beside which opening it costs little.
    fn keep_open(&mut self) -> Result<(), BoxError> {
        if self.outline.entries_end < self.outline.length
            && self.spill.open_files.load(Relaxed) < MOST_OPEN
        {
            self.file = Some(self.open_file()?);
            self.spill.open_files.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn open_file(&self) -> Result<Box<dyn ReadAt>, BoxError> {
        let name = &self.outline.file;
        self.spill.files.open(name).map_err(|cause| self.spill.failure("read", name, cause))
    }

    pub fn sync(&self) -> Result<(), BoxError> {
        let synced = match &self.file {
            Some(file) => file.sync(),
            None => self.open_file()?.sync(),
        };
        synced.map_err(|cause| self.spill.failure("sync", &self.outline.file, cause))
    }

    pub fn damage(&self) -> BoxError {
        self.spill.damage(&self.outline.file)
    }

    pub fn read(&self, start: u64, end: u64, bytes: &mut Vec<u8>) -> Result<(), BoxError> {
        let length = end.checked_sub(start).filter(|_| end <= self.outline.length);
        bytes.resize(length.ok_or_else(|| self.damage())? as usize, 0);
        let read = match &self.file {
            Some(file) => file.read_at(bytes, start),
            None => self.open_file()?.read_at(bytes, start),
        };
        read.map_err(|cause| self.spill.failure("read", &self.outline.file, cause))
    }

    fn read_block(&self, start: u64, end: u64, bytes: &mut Vec<u8>) -> Result<(), BoxError> {
        self.read(start, end, bytes)?;
        if block::is_whole(bytes, self.outline.seed(start)) { Ok(()) } else { Err(self.damage()) }
    }

    #[inline]
    pub fn may_hold(&self, place: Place) -> bool {
        self.index.as_ref().is_some_and(|it| it.filter.contains_hash(it.hash(place)))
    }

    /// Where the block is that would hold this place.
    pub fn block_of(&self, place: Place) -> (u64, u64) {
        let blocks = self.index.as_ref().map_or(&[][..], |index| &index.blocks);
        let at = self.index.as_ref().map_or(0, |index| index.block_of(place.0));
        let offset = |at: usize| blocks.get(at).map_or(self.outline.entries_end, |block| block.1);
        (if at == 0 { 0 } else { offset(at) }, offset(at + 1))
    }

    /// The entries that have this place.
    pub fn get<'a>(
        &self,
        place: Place,
        last: &'a mut LastBlock,
    ) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>, BoxError> {
        let (start, end) = self.block_of(place);
        if last.offset != Some(start) {
            last.offset = None;
            self.read_block(start, end, &mut last.bytes)?;
            last.offset = Some(start);
        }
        let mut rest = &last.bytes[HEADER..];
        let entries = std::iter::from_fn(move || Entry::take(&mut rest));
        Ok(entries.skip_while(move |it| it.place < place).take_while(move |it| it.place == place))
    }

    pub fn memory(&self) -> usize {
        let size = |it: &Index| size_of_val(&it.blocks[..]) + it.filter.as_bytes().len();
        self.index.as_ref().map_or(0, size)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.file.take().is_some() {
            self.spill.open_files.fetch_sub(1, Relaxed);
        }
        if !*self.is_listed.get_mut() {
            // The next start removes what is left.
            let _ = self.spill.files.remove(&self.outline.file);
        }
    }
}

impl Index {
    fn put(&self, out: &mut Vec<u8>) {
        for (a, b) in [(self.scale, self.blocks.len() as u64)].iter().chain(&self.blocks) {
            out.extend([a.to_le_bytes(), b.to_le_bytes()].as_flattened());
        }
        out.extend(self.filter.as_bytes());
    }

    fn take(mut bytes: &[u8]) -> Option<Self> {
        let mut number = || Some(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?));
        let scale = number()?;
        let blocks = (0..number()?).map(|_| Some((number()?, number()?)));
        Some(Self {
            blocks: blocks.collect::<Option<_>>()?,
            filter: Filter::from_bytes(bytes)?,
            scale,
        })
    }
}

/// Takes entries in order.
pub(super) struct Writer<'a> {
    // Dropped first, so that the file is closed before an unfinished segment removes it.
    file: BufWriter<Box<dyn Write>>,
    segment: Segment,
    block: Vec<u8>,
    last: Place,
    is_cancelled: &'a AtomicBool,
}

impl<'a> Writer<'a> {
    /// With `indexed`, about so many entries of that range can be looked up in it.
    pub fn new(
        spill: &Arc<Spill>,
        name: String,
        indexed: Option<(u64, KeyRange)>,
        is_cancelled: &'a AtomicBool,
    ) -> Result<Self, BoxError> {
        let index = indexed.map(|(most, range)| Index {
            scale: range.scale(),
            blocks: Vec::new(),
            filter: Filter::new(FILTER_BITS, most as usize),
        });
        let outline = Outline { file: name, ..Outline::default() };
        let segment = Segment {
            spill: Arc::clone(spill),
            outline,
            is_listed: false.into(),
            file: None,
            index,
        };
        let name = &segment.outline.file;
        let file = spill.files.create(name).map_err(|cause| spill.failure("write", name, cause))?;
        let file = BufWriter::with_capacity(128 * BLOCK, file);
        Ok(Self { file, segment, block: Vec::new(), last: (0, 0), is_cancelled })
    }

    #[inline]
    pub fn add(&mut self, entry: Entry<'_>) -> Result<(), BoxError> {
        // A look-up reads one block, so that must have all entries of one place.
        if self.block.len() >= BLOCK
            && (entry.place.0 != self.last.0 || self.segment.index.is_none())
        {
            self.end_block()?;
        }
        if let Some(index) = &mut self.segment.index {
            if self.block.is_empty() {
                index.blocks.push((entry.place.0, self.segment.outline.length));
            }
            index.filter.insert_hash(index.hash(entry.place));
        }
        entry.put(&mut self.block);
        self.segment.outline.entries += 1;
        self.last = entry.place;
        Ok(())
    }

    fn end_block(&mut self) -> Result<(), BoxError> {
        if self.is_cancelled.load(Relaxed) {
            return Err("the segment is no longer needed".into());
        }
        let Segment { spill, outline, .. } = &mut self.segment;
        let header = block::header(&self.block, outline.seed(outline.length));
        let written = self.file.write_all(&header).and_then(|()| self.file.write_all(&self.block));
        outline.length += (HEADER + self.block.len()) as u64;
        self.block.clear();
        written.map_err(|cause| spill.failure("write", &outline.file, cause))
    }

    pub fn finish(mut self) -> Result<Arc<Segment>, BoxError> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        self.segment.outline.entries_end = self.segment.outline.length;
        if let Some(index) = &mut self.segment.index {
            index.blocks.shrink_to_fit();
            index.put(&mut self.block);
            self.end_block()?;
        }
        let Self { mut file, mut segment, .. } = self;
        file.flush()
            .map_err(|cause| segment.spill.failure("write", &segment.outline.file, cause))?;
        segment.keep_open().map(|()| Arc::new(segment))
    }
}
