//! The generated input: a record is a function of the seed and its index.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub(crate) const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;
const FIRST_MILLISECOND: u64 = 1_800_000_000_000;
const WORDS: u64 = 50_000;

pub(crate) static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(|| {
    let spell = |rank: u64| {
        let h = draw(0, rank);
        let stem = [rank, rank / 26, rank / 676, rank / 17_576];
        let suffix = (0..(h >> 56) % 7).map(|k| (h >> (8 * k)) & 255);
        let letter = |x: u64| char::from(b'a' + (x % 26) as u8);
        stem.into_iter().chain(suffix).map(letter).collect()
    };
    (0..WORDS).map(spell).collect()
});

/// The record of every workload but `word_count`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Uniform over the workload's keys.
    pub key: u64,
    /// Below 1,024.
    pub value: u64,
    /// Milliseconds since the epoch.
    pub time: i64,
}

/// The record of `word_count`.
#[derive(Clone, Debug)]
pub struct Line {
    /// Eight words, each with a frequency near 1 / rank.
    pub text: String,
    /// Milliseconds since the epoch.
    pub time: i64,
}

/// Makes the input of one run, dealt in turn to its partitions.
#[derive(Clone, Copy, Debug)]
pub struct Generator {
    /// The number of records in all partitions together.
    pub records: u64,
    /// The number of partitions.
    pub partitions: usize,
    /// Picks the keys, the values and the disorder.
    pub seed: u64,
}

impl Generator {
    /// Each partition's events, with keys in `0..keys`.
    pub fn events(self, keys: u64) -> impl Iterator<Item = impl Iterator<Item = Event>> {
        self.deal(move |r, time| Event { key: ((r >> 32) * keys) >> 32, value: r & 1023, time })
    }

    /// Each partition's lines.
    pub fn lines(self) -> impl Iterator<Item = impl Iterator<Item = Line>> {
        let vocabulary = VOCABULARY.as_slice();
        self.deal(move |r, time| {
            let mut text = String::with_capacity(88);
            for j in 0..8 {
                let w = draw(r, j);
                let mask = (1 << (w >> 60)) - 1;
                text.push_str(&vocabulary[((mask + (w & mask)) % WORDS) as usize]);
                text.push(' ');
            }
            text.pop();
            Line { text, time }
        })
    }

    /// Time advances by 1 ms for each 100 records, with up to 60 ms of jitter.
    fn deal<T>(
        self,
        make: impl Fn(u64, i64) -> T + Copy,
    ) -> impl Iterator<Item = impl Iterator<Item = T>> {
        let step = self.partitions as u64;
        (0..step).map(move |first| {
            let count = self.records.saturating_sub(first).div_ceil(step);
            (0..count).map(move |n| {
                let i = first + n * step;
                let r = draw(self.seed, i);
                make(r, (FIRST_MILLISECOND + 4 * (i / 400 + ((r >> 10) & 15))) as i64)
            })
        })
    }
}

#[inline]
pub(crate) fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// Output `i` of splitmix64 seeded with `seed`.
#[inline]
pub fn draw(seed: u64, i: u64) -> u64 {
    mix(seed.wrapping_add((i + 1).wrapping_mul(GAMMA)))
}
