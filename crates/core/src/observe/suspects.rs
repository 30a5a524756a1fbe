//! Follows the records after one that leaps ahead, to tell whether it alone has made them late.
//!
//! Unlike the advice on outliers, this goes into checkpoints, and can fail a job.

use std::ops::Range;
use std::time::Duration;

use highwater_inspect::Leap;
use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

use super::leaps::distance;

/// So many records, lost to one leap, fail the job.
pub(crate) const MOST_LOST: u64 = 1_000;
/// So many records that speak against a leap clear it, or put it to rest if they are as far ahead.
const CLEARED_BY: u64 = 16;
/// A leap with company must be this many times as long as the time that has passed since.
const STANDS_OUT_BY: u64 = 8;
const MOST_SUSPECTS: usize = 16;

/// A record that was far ahead of those before it. Times are nanoseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Suspect {
    timestamp: Timestamp,
    position: Option<String>,
    /// The time that the policy took it for.
    to: i64,
    /// The watermark before it.
    floor: i64,
    /// The latest time of the records that it left behind. Unknown at first if none came before it.
    front: Option<i64>,
    ahead_by: u64,
    /// Whether the front is known to move forwards, as it does not in a file sorted newest first.
    is_rising: bool,
    /// The late records that carried on from the front, less one for every two companions in a row.
    streak: u64,
    /// All records that carried on from the front.
    followers: u64,
    /// The records that were late even for the front.
    strays: u64,
    /// The records in a row that were as far ahead.
    companions: u64,
    has_had_company: bool,
    /// How often the latest time has risen while it was at rest.
    #[serde(default)]
    rises: u64,
    /// The partition's late records since the leap, in this run.
    #[serde(skip)]
    late: u64,
    /// The part of the streak that no operator here has seen.
    #[serde(skip)]
    unseen: u64,
}

impl Suspect {
    /// The record at `ts` has raised the latest time from `top` to `to`.
    pub(super) fn new(ts: i64, top: i64, to: i64, floor: i64) -> Self {
        let (timestamp, front) = (Timestamp::from_nanos(ts), (top > i64::MIN).then_some(top));
        let (ahead_by, is_rising) = (distance(ts, top), front.is_some());
        Self { timestamp, to, floor, front, ahead_by, is_rising, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        match self.is_proven() {
            true => self.companions < CLEARED_BY,
            false => self.strays < CLEARED_BY + 3 * self.followers,
        }
    }

    /// It looks like a real jump, and only a late record can show that it was a burst of bad ones.
    fn is_at_rest(&self) -> bool {
        self.companions >= CLEARED_BY && self.streak == 0
    }

    /// Whether the stream has gone on from it for good, now that the latest time is `top`.
    fn is_outlived(&self, top: i64) -> bool {
        let since = distance(top, self.to).saturating_mul(STANDS_OUT_BY);
        let is_old = |front| since >= distance(self.to, front);
        self.companions >= CLEARED_BY && self.front.map_or(self.rises >= MOST_LOST, is_old)
    }

    fn is_proven(&self) -> bool {
        self.is_rising && self.streak >= MOST_LOST.max(self.rises)
    }

    pub(super) fn streak(&self) -> u64 {
        self.streak
    }

    /// Whether the streak counts. A backfill that is shorter than what followed a jump does not.
    pub(super) fn is_to_blame(&self) -> bool {
        (self.is_rising || self.front.is_none()) && self.streak >= self.rises
    }

    /// It comes from a checkpoint or from another process.
    pub fn resume(&mut self) {
        self.unseen = self.streak;
    }

    pub(super) fn unseen(&self) -> u64 {
        self.unseen
    }

    /// The times of the records that it can have made late.
    pub(super) fn span(&self) -> Range<Timestamp> {
        Timestamp::from_nanos(self.floor)..Timestamp::from_nanos(self.to)
    }

    /// How many of the records `dropped` in its span must be other partitions', and lost to it alone.
    pub(super) fn others_among(&self, dropped: u64) -> u64 {
        if self.has_had_company { 0 } else { dropped.saturating_sub(self.late + self.unseen) }
    }

    /// `front` is the time of a record that it made late, for when it left none behind itself.
    pub(super) fn leap(&self, partition: &str, front: Timestamp) -> Leap {
        let mut leap = Leap::default();
        (leap.partition, leap.timestamp) = (partition.into(), self.timestamp);
        leap.position = self.position.clone().unwrap_or_default();
        let beyond = distance(self.timestamp.as_nanos(), front.as_nanos());
        leap.ahead_by = Duration::from_nanos(self.front.map_or(beyond, |_| self.ahead_by));
        leap
    }

    fn follow(&mut self, ts: i64, is_late: bool, lag: u64) {
        let gap = self.front.map(|front| distance(self.to, front));
        self.late += u64::from(is_late);
        if ts >= self.to || !is_late && distance(self.to, ts) <= gap.map_or(lag, |gap| gap / 2) {
            (self.companions, self.has_had_company) = (self.companions + 1, true);
            // A bad clock may recur, so it takes a clear majority to make the rest stragglers.
            if self.companions.is_multiple_of(2) && !self.is_proven() {
                self.streak = self.streak.saturating_sub(1);
            }
            return;
        }
        if !is_late && !self.is_proven() {
            self.streak = 0;
        }
        let Some((front, gap)) = self.front.zip(gap) else {
            (self.front, self.ahead_by) = (Some(ts), distance(self.timestamp.as_nanos(), ts));
            self.streak = u64::from(is_late && ts >= self.floor);
            return;
        };
        if distance(front, ts) > lag.max(gap / 16) {
            self.strays += 1;
        } else if ts >= self.floor {
            (self.front, self.companions) = (Some(front.max(ts)), 0);
            self.is_rising |= ts > front;
            self.followers += 1;
            self.streak += u64::from(is_late);
        }
    }
}

/// One partition's suspects: those that are open, and those that were proven.
#[derive(Default)]
pub(super) struct Suspects {
    pub all: Vec<Suspect>,
    has_newly_proven: bool,
    /// The partition's rises that the suspects have been told of.
    rises: u64,
}

impl Suspects {
    pub fn add(&mut self, suspect: Suspect) {
        if self.all.len() >= MOST_SUSPECTS {
            let least = (0..self.all.len())
                .min_by_key(|&index| (self.all[index].followers, self.all[index].ahead_by));
            self.all.remove(least.unwrap_or(0));
        }
        self.all.reserve_exact(1);
        self.all.push(suspect);
    }

    /// Whether one of them must see every record.
    pub fn are_alert(&self) -> bool {
        self.all.iter().any(|it| it.is_open() && !it.is_at_rest())
    }

    /// Catches up with the records that were not followed, given the latest time and all `rises`.
    pub fn age(&mut self, top: i64, rises: u64) {
        let new = rises - std::mem::replace(&mut self.rises, rises);
        self.all.retain_mut(|suspect| {
            suspect.rises += if suspect.is_at_rest() { new } else { 0 };
            suspect.is_proven() || !suspect.is_outlived(top)
        });
    }

    pub fn are_open(&self) -> bool {
        self.all.iter().any(Suspect::is_open)
    }

    pub fn follow(&mut self, ts: i64, is_late: bool, lag: u64) {
        self.all.retain_mut(|suspect| {
            let was_proven = suspect.is_proven();
            if suspect.is_open() {
                suspect.follow(ts, is_late, lag);
            }
            self.has_newly_proven |= suspect.is_proven() && !was_proven;
            // The records that a proven one made late may still be on their way to an operator.
            suspect.is_open() || suspect.is_proven()
        });
    }

    pub fn locate(&mut self, place: impl Fn(Timestamp) -> String) {
        for suspect in &mut self.all {
            suspect.position.get_or_insert_with(|| place(suspect.timestamp));
        }
    }

    /// Those that are proven, if one of them has been since the last call.
    #[inline]
    pub fn take_proven(&mut self) -> Vec<Suspect> {
        if !std::mem::take(&mut self.has_newly_proven) {
            return Vec::new();
        }
        self.all.iter().filter(|it| it.is_proven()).cloned().collect()
    }
}
