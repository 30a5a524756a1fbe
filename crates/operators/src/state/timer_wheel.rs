//! Timers that fire exactly and in order, at a constant cost each.
//!
//! This is a hierarchical timing wheel (Varghese and Lauck) on the base-64 digits of the time. A
//! timer sits at the level of the highest digit in which it differs from the last one fired, and
//! moves down when its bucket is the earliest. Empty stretches of time cost nothing.

use std::collections::BTreeMap;
use std::mem;

use highwater_time::{Timestamp, Watermark};

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = 11;
/// An emptied bucket keeps its memory only if that is little.
const KEPT_CAPACITY: usize = 16;

pub(crate) struct TimerWheel<V> {
    /// No timer in the buckets is earlier.
    base: Timestamp,
    buckets: Vec<Bucket<V>>,
    /// For each level, a bit for each bucket that holds timers.
    occupied: [u64; LEVELS],
    /// Timers set before `base`.
    overdue: BTreeMap<Timestamp, Vec<V>>,
}

struct Bucket<V> {
    earliest: Timestamp,
    timers: Vec<(Timestamp, V)>,
}

/// Keeps the order, without a sign.
fn digits(time: Timestamp) -> u64 {
    time.as_nanos().cast_unsigned() ^ (1 << 63)
}

impl<V> TimerWheel<V> {
    pub fn new() -> Self {
        let empty = |_| Bucket { earliest: Timestamp::MAX, timers: Vec::new() };
        let buckets = (0..LEVELS * BUCKETS).map(empty).collect();
        Self { base: Timestamp::MIN, buckets, occupied: [0; LEVELS], overdue: BTreeMap::new() }
    }

    #[inline]
    pub fn set(&mut self, time: Timestamp, value: V) {
        if time < self.base {
            return self.overdue.entry(time).or_default().push(value);
        }
        let level = ((digits(time) ^ digits(self.base)) | 1).ilog2() / DIGIT_BITS;
        let digit = (digits(time) >> (level * DIGIT_BITS)) as usize % BUCKETS;
        self.occupied[level as usize] |= 1 << digit;
        let bucket = &mut self.buckets[level as usize * BUCKETS + digit];
        bucket.earliest = bucket.earliest.min(time);
        bucket.timers.push((time, value));
    }

    /// Takes the earliest timer, if the watermark has passed it.
    #[inline]
    pub fn pop_passed(&mut self, watermark: Watermark) -> Option<(Timestamp, V)> {
        if let Some(mut first) = self.overdue.first_entry() {
            let time = Some(*first.key()).filter(|&time| watermark.has_passed(time))?;
            let value =
                if first.get().len() > 1 { first.get_mut().pop() } else { first.remove().pop() };
            return Some((time, value?));
        }
        loop {
            let (level, index) = self.first_bucket()?;
            let bucket = &mut self.buckets[index];
            if !watermark.has_passed(bucket.earliest) {
                return None;
            }
            self.base = bucket.earliest;
            // On the lowest level, all timers of a bucket are equal.
            let timer = if level == 0 { bucket.timers.pop() } else { None };
            if level > 0 || bucket.timers.is_empty() {
                self.spread(level, index);
            }
            if timer.is_some() {
                return timer;
            }
        }
    }

    #[inline]
    fn first_bucket(&self) -> Option<(usize, usize)> {
        let level = self.occupied.iter().position(|&bits| bits != 0)?;
        Some((level, level * BUCKETS + self.occupied[level].trailing_zeros() as usize))
    }

    /// Empties the bucket that `base` has reached into the levels below.
    fn spread(&mut self, level: usize, index: usize) {
        self.occupied[level] &= !(1 << (index % BUCKETS));
        self.buckets[index].earliest = Timestamp::MAX;
        let mut timers = mem::take(&mut self.buckets[index].timers);
        timers.drain(..).for_each(|(time, value)| self.set(time, value));
        if timers.capacity() <= KEPT_CAPACITY {
            self.buckets[index].timers = timers;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fires_exactly_what_a_sorted_list_would() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut wheel, mut model) = (TimerWheel::new(), Vec::new());
            let (mut now, spread) = (random.i64(-1000..1000), 1 << random.u32(1..56));
            for round in (0..=100).rev() {
                for _ in 0..random.usize(..6) {
                    let time = Timestamp::from_nanos(now + random.i64(-spread..4 * spread));
                    wheel.set(time, time);
                    model.push(time);
                }
                now += random.i64(0..spread);
                let watermark = if round == 0 {
                    Watermark::END
                } else {
                    Watermark::at(Timestamp::from_nanos(now))
                };
                model.sort();
                let due = model.extract_if(.., |time| watermark.has_passed(*time));
                let fired: Vec<_> = std::iter::from_fn(|| wheel.pop_passed(watermark)).collect();
                assert_eq!(fired, due.map(|time| (time, time)).collect::<Vec<_>>(), "seed {seed}");
            }
        }
    }
}
