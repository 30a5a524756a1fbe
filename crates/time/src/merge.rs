//! The one rule that combines the watermarks of partitions and of channels.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::{MinTree, Timestamp, Watermark};

/// How far an input has got in event time, and whether to wait for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The highest watermark so far.
    pub watermark: Option<Watermark>,
    /// Whether others may move on without this input.
    pub idle: bool,
}

impl Progress {
    /// The progress of an input that has ended.
    pub const ENDED: Self = Self { watermark: Some(Watermark::END), idle: false };

    /// Whether the input has ended.
    pub fn has_ended(self) -> bool {
        self.watermark == Some(Watermark::END)
    }

    /// Whether the input is neither idle nor has ended.
    pub fn is_active(self) -> bool {
        !self.idle && !self.has_ended()
    }

    /// Whether a merge that stands at `merged` must wait for this input.
    pub fn holds_back(self, merged: Option<Watermark>) -> bool {
        self.is_active() && self.watermark >= merged
    }

    /// The states that an input goes through when it reports `next`. Its watermark never falls, and
    /// one that comes with going idle was sent while still active.
    pub fn steps_to(self, next: Self) -> impl Iterator<Item = Self> {
        let watermark = self.watermark.max(next.watermark);
        let rise = (next.idle && watermark > self.watermark).then_some(false);
        let last = (!self.has_ended()).then_some(next.idle);
        rise.into_iter().chain(last).map(move |idle| Self { watermark, idle })
    }
}

/// The progress of many inputs, and what they say together, at O(log n) an update.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    progress: Vec<Progress>,
    /// The active inputs that were not behind when they were set.
    counted: MinTree<Option<Watermark>>,
    idle: MinTree<Reverse<Option<Watermark>>>,
    active: usize,
}

impl Inputs {
    /// Adds an input, and returns its number.
    pub fn add(&mut self, progress: Progress, merged: Option<Watermark>) -> usize {
        self.progress.push(Progress::ENDED);
        self.set(self.progress.len() - 1, progress, merged);
        self.progress.len() - 1
    }

    /// What an input was last set to.
    pub fn get(&self, input: usize) -> Progress {
        self.progress[input]
    }

    /// Sets an input's progress. It counts only if it is active and not behind `merged`.
    pub fn set(&mut self, input: usize, new: Progress, merged: Option<Watermark>) {
        let old = std::mem::replace(&mut self.progress[input], new);
        self.active = self.active + usize::from(new.is_active()) - usize::from(old.is_active());
        self.counted.set(input, new.holds_back(merged).then_some(new.watermark));
        self.idle.set(input, (new.idle && !new.has_ended()).then_some(Reverse(new.watermark)));
    }

    /// The lowest input that counts; or, if all that have not ended are idle, the highest of those.
    pub fn summary(&self) -> Progress {
        match self.idle.min() {
            _ if self.active > 0 => {
                let behind = Some(Watermark::at(Timestamp::MIN));
                Progress { watermark: self.counted.min().unwrap_or(behind), idle: false }
            }
            Some(Reverse(highest)) => Progress { watermark: highest, idle: true },
            None => Progress::ENDED,
        }
    }
}

/// Combines the progress of many inputs into a watermark that never falls.
///
/// Ended inputs are left out, and with none left the merge ends. If the rest are all idle, so is
/// the merge, and it rises to the highest of their watermarks: that does not depend on which went
/// idle last. Otherwise it follows the lowest active input that is not behind it, so an input
/// that wakes holds nothing back until it has caught up.
#[derive(Clone, Debug, Default)]
pub struct Merge {
    inputs: Inputs,
    merged: Progress,
}

impl Merge {
    /// A merge of `inputs` active inputs without a watermark.
    pub fn new(inputs: usize) -> Self {
        let mut merge = Self::default();
        for _ in 0..inputs {
            merge.add_input();
        }
        merge
    }

    /// Adds an active input and returns its number. It holds the watermark where it is.
    pub fn add_input(&mut self) -> usize {
        let watermark = self.merged.watermark;
        self.inputs.add(Progress { watermark, idle: false }, watermark)
    }

    /// The combined progress.
    pub fn progress(&self) -> Progress {
        self.merged
    }

    /// Each input's progress.
    pub fn inputs(&self) -> &[Progress] {
        &self.inputs.progress
    }

    /// Whether the input is active and not behind, so that the merge cannot pass it.
    pub fn waits_for(&self, input: usize) -> bool {
        self.inputs.get(input).holds_back(self.merged.watermark)
    }

    /// Takes an input's progress. Returns the combined progress if it has changed.
    pub fn update(&mut self, input: usize, progress: Progress) -> Option<Progress> {
        let before = self.merged;
        for step in self.inputs.get(input).steps_to(progress) {
            self.replace(input, step);
        }
        (self.merged != before).then_some(self.merged)
    }

    /// Like [`update`](Self::update), for an input whose watermark can fall.
    pub fn replace(&mut self, input: usize, progress: Progress) -> Option<Progress> {
        let before = self.merged;
        self.inputs.set(input, progress, before.watermark);
        let Progress { watermark, idle } = self.inputs.summary();
        let watermark = before.watermark.max(watermark);
        self.merged = Progress { watermark, idle: idle && watermark != Some(Watermark::END) };
        (self.merged != before).then_some(self.merged)
    }

    /// Raises the merged watermark to one that it had before a restart.
    pub fn resume_at(&mut self, watermark: Option<Watermark>) {
        self.merged.watermark = self.merged.watermark.max(watermark);
        // Inputs that are now behind must all drop out before the lowest is looked at again.
        for input in 0..self.inputs.progress.len() {
            self.inputs.set(input, self.inputs.get(input), self.merged.watermark);
        }
        if let Some(&first) = self.inputs.progress.first() {
            self.replace(0, first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn active(nanos: i64) -> Progress {
        Progress { watermark: Some(Watermark::at(Timestamp::from_nanos(nanos))), idle: false }
    }

    fn idle(nanos: i64) -> Progress {
        Progress { idle: true, ..active(nanos) }
    }

    #[test]
    fn a_new_input_holds_the_watermark_until_it_passes_it() {
        let mut merge = Merge::new(1);
        assert_eq!(merge.update(0, active(10)), Some(active(10)));
        let new = merge.add_input();
        assert_eq!(merge.update(0, active(30)), None);
        assert_eq!(merge.update(new, active(5)), None);
        assert_eq!(merge.update(new, active(20)), Some(active(20)));
        assert_eq!(merge.update(new, idle(20)), Some(active(30)));
    }

    fn by_the_book(inputs: &[Progress], before: Option<Watermark>) -> Progress {
        let open: Vec<_> = inputs.iter().filter(|input| !input.has_ended()).collect();
        if open.is_empty() {
            return Progress::ENDED;
        }
        if open.iter().all(|input| input.idle) {
            let highest = open.iter().filter_map(|input| input.watermark).max();
            return Progress { watermark: before.max(highest), idle: true };
        }
        let counted = open.iter().filter(|input| !input.idle && input.watermark >= before);
        let lowest = counted.map(|input| input.watermark).min();
        Progress { watermark: lowest.unwrap_or(before), idle: false }
    }

    #[test]
    fn random_steps_agree_with_a_scan_of_all_inputs() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut inputs = vec![Progress::default(); random.usize(1..10)];
            let mut merge = Merge::new(inputs.len());
            for step in 0..100 {
                let index = random.usize(..inputs.len());
                let input = &mut inputs[index];
                match random.u8(..20) {
                    _ if input.has_ended() => continue,
                    0 => *input = Progress::ENDED,
                    1..8 => input.idle = !input.idle,
                    _ if input.idle => continue,
                    _ => {
                        let offered = active(step + random.i64(..30).rem_euclid(30)).watermark;
                        input.watermark = input.watermark.max(offered);
                    }
                }
                let before = merge.progress().watermark;
                merge.update(index, inputs[index]);
                assert_eq!(merge.progress(), by_the_book(&inputs, before), "seed {seed}");
            }
        }
    }
}
