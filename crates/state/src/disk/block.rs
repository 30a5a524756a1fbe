//! The bytes of entries and blocks, as `docs/checkpoint-format.md` describes them.

/// What a segment is sorted by. One of the two is the [order](crate::hashing::order_of) of a key.
pub(crate) type Place = (u64, u64);

/// A block's length and checksum.
pub(super) const HEADER: usize = 12;

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub place: Place,
    pub key: &'a [u8],
    /// Absent if the key was removed.
    pub value: Option<&'a [u8]>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.place.0.to_le_bytes());
        put_number(self.place.1, out);
        put_number(self.key.len() as u64, out);
        put_number(self.value.map_or(0, |value| value.len() as u64 + 1), out);
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.value.unwrap_or_default());
    }

    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let place =
            (u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?), take_number(bytes)?);
        let (key, value) = (take_number(bytes)? as usize, take_number(bytes)? as usize);
        let key = bytes.split_off(..key)?;
        let value = if value == 0 { None } else { Some(bytes.split_off(..value - 1)?) };
        Some(Self { place, key, value })
    }
}

/// In LEB128.
#[inline]
pub(crate) fn put_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(crate) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// It covers the block's place too, so that one block cannot pass for another.
fn checksum(contents: &[u8], seed: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&seed.to_le_bytes());
    hasher.update(contents);
    hasher.finalize()
}

pub(super) fn header(contents: &[u8], seed: u64) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(&(contents.len() as u64).to_le_bytes());
    header[8..].copy_from_slice(&checksum(contents, seed).to_le_bytes());
    header
}

/// The length of the block that starts here, with its header.
pub(super) fn length(block: &[u8]) -> Option<u64> {
    u64::from_le_bytes(*block.first_chunk()?).checked_add(HEADER as u64)
}

pub(super) fn is_whole(block: &[u8], seed: u64) -> bool {
    block.split_at_checked(HEADER).is_some_and(|(found, rest)| found == header(rest, seed))
}
