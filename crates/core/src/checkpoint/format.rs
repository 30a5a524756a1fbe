//! The bytes of a checkpoint file, as `docs/checkpoint-format.md` describes them.

use std::borrow::Cow;
use std::io::{self, Read};

use crc32fast::Hasher;
use highwater_state::plumbing::Manifest;

use super::{Checkpoint, Part};
use crate::observe::Totals;

const MAGIC: [u8; 8] = *b"HIGHWATR";
pub(super) const VERSION: u32 = 2;

#[derive(Debug)]
pub(super) enum Unusable {
    Damaged(&'static str),
    Newer { version: u32 },
    Io(io::Error),
}

/// The kind of a part that holds one of the [`further_counts`].
const COUNT: &str = "count";

/// The counts that have no place in the header, by the names that are stored.
fn further_counts(totals: &mut Totals) -> [(&'static str, &mut u64); 2] {
    [("partly late", &mut totals.partly_late), ("gaps", &mut totals.gaps)]
}

/// The file in pieces, which borrow the state rather than copy it.
pub(super) fn pieces(checkpoint: &Checkpoint) -> Vec<Cow<'_, [u8]>> {
    let Checkpoint { number, totals, parts } = checkpoint;
    let (Totals { read, late, unreadable, written, .. }, mut totals) = (totals, *totals);
    let counts = further_counts(&mut totals).map(|(name, count)| (name, *count));
    let counts: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 0).collect();
    let mut file = Writer::default();
    file.put(&MAGIC[..]);
    file.put(VERSION.to_le_bytes().to_vec());
    // A checksum of its own tells a newer version from a damaged one.
    file.checksum();
    for value in [*number, *read, *late, *unreadable, *written, (counts.len() + parts.len()) as u64]
    {
        file.integer(value);
    }
    for (name, count) in counts {
        ["", COUNT, name].into_iter().for_each(|text| file.bytes(text.as_bytes()));
        // One chunk of eight bytes, and no manifest.
        [1, 8, count, 0].into_iter().for_each(|value| file.integer(value));
    }
    for Part { id, kind, descriptor, chunks, manifests } in parts {
        [id, kind, descriptor].into_iter().for_each(|text| file.bytes(text.as_bytes()));
        file.integer(chunks.len() as u64);
        chunks.iter().for_each(|chunk| file.bytes(chunk));
        file.integer(manifests.len() as u64);
        for bytes in manifests.iter().map(Manifest::to_bytes) {
            file.integer(bytes.len() as u64);
            file.put(bytes);
        }
    }
    file.checksum();
    file.pieces
}

#[derive(Default)]
struct Writer<'a> {
    pieces: Vec<Cow<'a, [u8]>>,
    hasher: Hasher,
}

impl<'a> Writer<'a> {
    fn put(&mut self, piece: impl Into<Cow<'a, [u8]>>) {
        let piece = piece.into();
        self.hasher.update(&piece);
        self.pieces.push(piece);
    }

    fn integer(&mut self, value: u64) {
        self.put(value.to_le_bytes().to_vec());
    }

    fn bytes(&mut self, bytes: &'a [u8]) {
        self.integer(bytes.len() as u64);
        self.put(bytes);
    }

    fn checksum(&mut self) {
        let sum = std::mem::take(&mut self.hasher).finalize();
        self.pieces.push(sum.to_le_bytes().to_vec().into());
    }
}

pub(super) fn version(input: impl Read, length: u64) -> Result<u32, Unusable> {
    Reader { input, left: length, hasher: Hasher::new() }.version()
}

pub(super) fn read(input: impl Read, length: u64) -> Result<Checkpoint, Unusable> {
    let mut file = Reader { input, left: length, hasher: Hasher::new() };
    let version = file.version()?;
    let number = file.integer()?;
    let mut totals = Totals {
        read: file.integer()?,
        late: file.integer()?,
        unreadable: file.integer()?,
        written: file.integer()?,
        ..Totals::default()
    };
    let mut parts = file.list(|file| {
        let (id, kind, descriptor) = (file.text()?, file.text()?, file.text()?);
        let chunks = file.list(Reader::bytes)?;
        // That is all that sets the two formats apart.
        let manifests = if version == 1 { Vec::new() } else { file.list(Reader::manifest)? };
        Ok(Part { id, kind, descriptor, chunks, manifests })
    })?;
    file.checksum()?;
    if file.left > 0 {
        return Err(Unusable::Damaged("it goes on after its end"));
    }
    for (name, count) in further_counts(&mut totals) {
        for part in parts.extract_if(.., |part| part.kind == COUNT && part.descriptor == name) {
            let bytes = part.chunks.concat().try_into();
            *count = u64::from_le_bytes(bytes.map_err(|_| Unusable::Damaged("a count is cut"))?);
        }
    }
    Ok(Checkpoint { number, totals, parts })
}

struct Reader<R> {
    input: R,
    left: u64,
    hasher: Hasher,
}

impl<R: Read> Reader<R> {
    /// Lengths are read before their checksum, so none may ask for more than the file holds.
    fn within_file(&self, length: u64) -> Result<usize, Unusable> {
        let length = usize::try_from(length).ok().filter(|_| length <= self.left);
        length.ok_or(Unusable::Damaged("it is shorter than it says"))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<(), Unusable> {
        self.left -= self.within_file(buffer.len() as u64)? as u64;
        self.input.read_exact(buffer).map_err(Unusable::Io)?;
        self.hasher.update(buffer);
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Unusable> {
        let mut array = [0; N];
        self.fill(&mut array).map(|()| array)
    }

    fn integer(&mut self) -> Result<u64, Unusable> {
        self.array().map(u64::from_le_bytes)
    }

    fn length(&mut self) -> Result<usize, Unusable> {
        let length = self.integer()?;
        self.within_file(length)
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Unusable> {
        let mut bytes = vec![0; self.length()?];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn text(&mut self) -> Result<String, Unusable> {
        String::from_utf8(self.bytes()?).map_err(|_| Unusable::Damaged("a name is not UTF-8"))
    }

    fn manifest(&mut self) -> Result<Manifest, Unusable> {
        Manifest::from_bytes(&self.bytes()?)
            .ok_or(Unusable::Damaged("a list of segments is unreadable"))
    }

    fn version(&mut self) -> Result<u32, Unusable> {
        if self.array()? != MAGIC {
            return Err(Unusable::Damaged("it does not begin as a checkpoint does"));
        }
        let version = u32::from_le_bytes(self.array()?);
        self.checksum()?;
        match version {
            0 => Err(Unusable::Damaged("its format is 0")),
            1..=VERSION => Ok(version),
            _ => Err(Unusable::Newer { version }),
        }
    }

    fn list<T>(
        &mut self,
        item: impl Fn(&mut Self) -> Result<T, Unusable>,
    ) -> Result<Vec<T>, Unusable> {
        (0..self.length()?).map(|_| item(self)).collect()
    }

    fn checksum(&mut self) -> Result<(), Unusable> {
        let expected = self.hasher.clone().finalize();
        let found = u32::from_le_bytes(self.array()?);
        self.hasher.reset();
        if found == expected { Ok(()) } else { Err(Unusable::Damaged("its checksum is wrong")) }
    }
}
