//! The keys and values, as `benches/WORKLOADS.md` specifies them.

use highwater_benches::draw;
use serde_bytes::ByteArray;

pub type Key = ByteArray<16>;
pub type Value = ByteArray<100>;

/// Picks the key of a record, by its index and the number of keys.
pub type Pick = fn(u64, u64) -> u64;

pub fn uniform(index: u64, keys: u64) -> u64 {
    draw(1, index) % keys
}

/// A fiftieth of the keys gets 98% of the records, and moves on by one key for each 100 records.
pub fn hot_set(index: u64, keys: u64) -> u64 {
    let any = draw(1, index);
    if draw(2, index) % 100 < 98 { (index / 100 + any % (keys / 50)) % keys } else { any % keys }
}

pub fn key(number: u64) -> Key {
    (u128::from(draw(3, number)) << 64 | u128::from(number)).to_le_bytes().into()
}

/// Its first eight bytes count the key's records. The rest cannot be compressed.
pub fn new_value(key: &Key) -> Value {
    let (mut bytes, seed) = ([0; 100], u128::from_le_bytes(**key) as u64);
    for (index, word) in (0..).zip(bytes[8..].chunks_mut(8)) {
        word.copy_from_slice(&draw(seed, index).to_le_bytes()[..word.len()]);
    }
    bytes.into()
}

pub fn count(value: &Value) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| value[at]))
}

/// Returns the new count.
pub fn add(value: &mut Value, more: u64) -> u64 {
    let count = count(value) + more;
    value[..8].copy_from_slice(&count.to_le_bytes());
    count
}
