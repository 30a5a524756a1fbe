//! Timers that fire exactly, at a constant cost each.
//!
//! This is a hierarchical timing wheel (Varghese and Lauck) on the base-64 digits of the time. A
//! timer sits at the level of the highest digit in which it differs from the last one fired, and
//! moves down when its bucket is the earliest. Empty stretches of time cost nothing.

use std::mem;

use highwater_time::{Timestamp, Watermark};

use crate::time_map::TimeMap;

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = 11;
/// More timers than this fire roughly in order, so that a watermark can follow their results.
const MOST_UNORDERED: usize = 4096;

pub(crate) struct TimerWheel<V> {
    /// No timer in the buckets is earlier.
    base: Timestamp,
    buckets: Vec<Bucket<V>>,
    /// For each level, a bit for each bucket that holds timers.
    occupied: [u64; LEVELS],
    /// Timers set before `base`.
    overdue: TimeMap<Vec<(Timestamp, V)>>,
    len: usize,
}

struct Bucket<V> {
    earliest: Timestamp,
    latest: Timestamp,
    timers: Vec<(Timestamp, V)>,
}

impl<V> Bucket<V> {
    /// If a good share of the timers is due, but not all, picks those out rather than spread the
    /// whole bucket over smaller ones. Returns whether it took enough to pay for the search.
    fn take_share(&mut self, watermark: Watermark, due: &mut Vec<(Timestamp, V)>) -> bool {
        let Some(now) = watermark.timestamp().filter(|&now| now <= self.latest) else {
            return false;
        };
        if digits(now) - digits(self.earliest) < (digits(self.latest) - digits(self.earliest)) / 8 {
            return false;
        }
        let mut earliest = self.latest;
        due.extend(self.timers.extract_if(.., |(time, _)| {
            earliest = if *time < now { earliest } else { earliest.min(*time) };
            *time < now
        }));
        self.earliest = earliest;
        8 * due.len() >= self.timers.len()
    }
}

/// Keeps the order, without a sign.
fn digits(time: Timestamp) -> u64 {
    time.as_nanos().cast_unsigned() ^ (1 << 63)
}

impl<V: Send + 'static> TimerWheel<V> {
    pub fn new() -> Self {
        let empty =
            |_| Bucket { earliest: Timestamp::MAX, latest: Timestamp::MIN, timers: Vec::new() };
        let buckets = (0..LEVELS * BUCKETS).map(empty).collect();
        Self {
            base: Timestamp::MIN,
            buckets,
            occupied: [0; LEVELS],
            overdue: TimeMap::default(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn set(&mut self, time: Timestamp, value: V) {
        self.len += 1;
        self.place(time, value);
    }

    #[inline(always)]
    fn place(&mut self, time: Timestamp, value: V) {
        if time < self.base {
            return self.set_overdue(time, value);
        }
        let level = ((digits(time) ^ digits(self.base)) | 1).ilog2() / DIGIT_BITS;
        let digit = (digits(time) >> (level * DIGIT_BITS)) as usize % BUCKETS;
        self.occupied[level as usize] |= 1 << digit;
        let bucket = &mut self.buckets[level as usize * BUCKETS + digit];
        bucket.earliest = bucket.earliest.min(time);
        bucket.latest = bucket.latest.max(time);
        bucket.timers.push((time, value));
        crate::prefetching::prefetch_for_write(bucket.timers.as_ptr_range().end.wrapping_add(8));
    }

    #[cold]
    fn set_overdue(&mut self, time: Timestamp, value: V) {
        self.overdue.get_or_insert_with(time, Vec::new).push((time, value));
    }

    /// All timers. Those with the same time are in the order in which they were set.
    pub fn iter(&self) -> impl Iterator<Item = &(Timestamp, V)> {
        self.overdue.values().chain(self.buckets.iter().map(|bucket| &bucket.timers)).flatten()
    }

    /// In the order of [`iter`](Self::iter).
    pub fn into_timers(self) -> impl Iterator<Item = (Timestamp, V)> {
        let buckets = self.buckets.into_iter().map(|bucket| bucket.timers);
        self.overdue.into_values().chain(buckets).flatten()
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        let in_buckets = || {
            let level = self.occupied.iter().position(|&bits| bits != 0)?;
            let digit = self.occupied[level].trailing_zeros() as usize;
            Some(self.buckets[level * BUCKETS + digit].earliest)
        };
        self.overdue.first_time().or_else(in_buckets)
    }

    /// Moves some of the timers that the watermark has passed into the empty `due`, in no order.
    /// None that stays is earlier. If `due` is still empty, there are none.
    pub fn take_passed(&mut self, watermark: Watermark, due: &mut Vec<(Timestamp, V)>) {
        self.move_passed(watermark, due);
        self.len -= due.len();
    }

    fn move_passed(&mut self, watermark: Watermark, due: &mut Vec<(Timestamp, V)>) {
        if let Some(first) = self.overdue.first_time() {
            if watermark.has_passed(first) {
                *due = self.overdue.pop_first().unwrap_or_default();
            }
            return;
        }
        while let Some(level) = self.occupied.iter().position(|&bits| bits != 0) {
            let digit = self.occupied[level].trailing_zeros() as usize;
            let bucket = &mut self.buckets[level * BUCKETS + digit];
            if !watermark.has_passed(bucket.earliest) {
                return;
            }
            if bucket.take_share(watermark, due) {
                return;
            }
            self.occupied[level] &= !(1 << digit);
            self.base = mem::replace(&mut bucket.earliest, Timestamp::MAX);
            let latest = mem::replace(&mut bucket.latest, Timestamp::MIN);
            let mut timers = mem::take(&mut bucket.timers);
            let needs_order = timers.len() > MOST_UNORDERED && self.base < latest;
            if watermark.has_passed(latest) && !needs_order {
                *due = timers;
                return;
            }
            timers.drain(..).for_each(|(time, value)| self.place(time, value));
            if !due.is_empty() {
                return;
            }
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
                let take = || {
                    let mut due = Vec::new();
                    wheel.take_passed(watermark, &mut due);
                    due.sort();
                    Some(due).filter(|due| !due.is_empty())
                };
                let fired: Vec<_> = std::iter::from_fn(take).flatten().collect();
                assert_eq!(fired, due.map(|time| (time, time)).collect::<Vec<_>>(), "seed {seed}");
            }
        }
    }
}
