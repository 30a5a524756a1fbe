//! Estimates from samples what many values hold on the heap, at a small cost for each record.

use std::collections::BTreeMap;

const SAMPLES: usize = 16;
/// Smaller values never count by themselves.
const HEAVY: usize = 64 << 10;
/// Each record pays for walking this many bytes.
const WALKED_PER_RECORD: i64 = 256;

#[derive(Default)]
pub struct Sizer {
    mean: Option<usize>,
    /// The values that are far larger than the others, by number.
    heavy: BTreeMap<u32, usize>,
    credit: i64,
    records: usize,
    draws: u64,
}

impl Sizer {
    #[inline]
    pub fn count(&mut self, records: usize) {
        self.records += records;
    }

    /// Since the last sample.
    pub fn counted(&self) -> usize {
        self.records
    }

    /// Whether enough records have come to matter, if each adds a value of this `size`.
    #[inline]
    pub fn is_due(&self, size: usize, allowance: usize) -> bool {
        self.records >= 16_384
            || self.records > 0
                && self.mean.is_none_or(|it| self.records * (size + it) > allowance / 64)
    }

    /// Measures some of the values below `end`, and the `recent` one: a value that grows alone is
    /// likely to have been used last. Numbers without a value give `None`.
    pub fn sample(
        &mut self,
        end: usize,
        recent: Option<u32>,
        size_of: impl Fn(u32) -> Option<usize>,
    ) {
        let earned = std::mem::take(&mut self.records) as i64
            * WALKED_PER_RECORD.max(self.mean().min(4096) as i64);
        self.credit = (self.credit + earned).min(earned.max(HEAVY as i64));
        if self.credit < 0 {
            return;
        }
        // Among few values, a large one would raise the mean that it is compared with.
        let least_heavy = HEAVY.max(if end <= 4 * SAMPLES { 0 } else { 32 * self.mean() });
        let known = self.heavy.keys().copied().nth(self.draws as usize % self.heavy.len().max(1));
        for at in recent.into_iter().chain(known.filter(|&known| Some(known) != recent)) {
            let size = size_of(at).unwrap_or(0);
            self.credit -= size as i64;
            match size > least_heavy {
                true => self.heavy.insert(at, size),
                false => self.heavy.remove(&at),
            };
        }
        self.take_mean(end, size_of);
    }

    /// For values that do not grow.
    pub fn sample_alike(&mut self, end: usize, size_of: impl Fn(u32) -> Option<usize>) {
        self.records = 0;
        self.take_mean(end, size_of);
    }

    fn take_mean(&mut self, end: usize, size_of: impl Fn(u32) -> Option<usize>) {
        let (mut total, mut count) = (0, 0);
        for turn in 0..SAMPLES.min(end) {
            self.draws = self.draws.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let at = if end <= SAMPLES { turn } else { (self.draws >> 32) as usize % end } as u32;
            if let Some(size) = (!self.heavy.contains_key(&at)).then(|| size_of(at)).flatten() {
                (total, count) = (total + size, count + 1);
            }
        }
        self.credit -= total as i64;
        let mean = total.checked_div(count).or((!self.heavy.is_empty()).then_some(0));
        // It follows a rise sooner than a fall.
        let smooth = |new: usize| {
            self.mean.map_or(new, |old| {
                if new > old { (old + new).div_ceil(2) } else { (7 * old + new) / 8 }
            })
        };
        self.mean = mean.map(smooth).or(self.mean);
    }

    /// Of the values that are not heavy.
    pub fn mean(&self) -> usize {
        self.mean.unwrap_or(0)
    }

    pub(crate) fn heavy(&self) -> impl Iterator<Item = (u32, usize)> {
        self.heavy.iter().map(|(&at, &size)| (at, size))
    }

    /// Zero for a value that is not heavy.
    pub(crate) fn heavy_size(&self, at: u32) -> usize {
        self.heavy.get(&at).copied().unwrap_or(0)
    }

    pub(crate) fn forget_from(&mut self, first: u32) {
        self.heavy.split_off(&first);
    }

    /// The value is gone, or has another number.
    pub(crate) fn moved(&mut self, from: u32, to: Option<u32>) {
        if let Some((size, to)) = self.heavy.remove(&from).zip(to) {
            self.heavy.insert(to, size);
        }
    }
}
