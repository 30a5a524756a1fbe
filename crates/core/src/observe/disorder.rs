//! Measures how far one partition's records are behind the latest earlier one.
//!
//! Most records are only checked to lie in a [range](Disorder::ignores), in the same pass that the
//! watermark policy makes. The rest are looked at: those that are late, that set a new latest time or
//! a new greatest distance, and a sample.

use highwater_time::Timestamp;

use super::advice::{Distances, Sampling, share_a_bucket};
use super::leaps::{Opening, Outlook, Trial, distance};
use super::status::{SharedStatus, Status};
use super::suspects::{Suspect, Suspects};

/// So many records of an instance are all measured.
const EXACT: u64 = 4_096;
/// A prime, so that it does not fall in step with a pattern in the records.
const LONGEST_STRIDE: u64 = 2_039;
/// A rise beyond an hour and twice the lag is suspect, however great the usual one is.
const SUSPECT_RISE: u64 = 3_600_000_000_000;

/// Times and distances are nanoseconds.
pub(crate) struct Disorder {
    /// The latest time that the strategy trusts.
    top: i64,
    /// The greatest distance, leaving out the time that follows a leap.
    worst: u64,
    /// A rise up to this is no leap.
    calm: u64,
    rises: u64,
    first: i64,
    sampling: Sampling,
    /// Distances that are not yet in the histogram, each with the number of records it stands for.
    pending: Vec<(u64, u64)>,
    behind: u64,
    trial: Option<Box<Trial>>,
    /// In place of the trial between reads: thousands of partitions may be paused after one record.
    opening: Option<Opening>,
    /// Of the trials that are over.
    outlook: Option<Box<Outlook>>,
    distances: Distances,
    suspects: Suspects,
    /// Whether there is a trial or an alert suspect, which must see every record.
    is_alert: bool,
    /// Whether only the partition's status has the suspects.
    is_put_away: bool,
}

impl Disorder {
    pub fn new(distances: Distances) -> Self {
        Self {
            top: i64::MIN,
            worst: 0,
            calm: 0,
            rises: 0,
            first: 0,
            sampling: Sampling::default(),
            pending: Vec::new(),
            behind: 0,
            trial: None,
            opening: None,
            outlook: None,
            distances,
            suspects: Suspects::default(),
            is_alert: false,
            is_put_away: false,
        }
    }

    /// Goes on from the latest time that a restored or inherited watermark implies.
    pub fn resume_at(&mut self, top: Timestamp) {
        if self.top == i64::MIN {
            self.first = top.as_nanos();
        }
        self.top = self.top.max(top.as_nanos());
    }

    /// After a restart, goes on following the leaps that came before it.
    pub fn resume_with(&mut self, suspects: Vec<Suspect>) {
        self.is_alert |= !suspects.is_empty();
        self.suspects.all = suspects;
    }

    #[inline]
    pub fn take_proven(&mut self) -> Vec<Suspect> {
        self.suspects.take_proven()
    }

    /// How many records may pass before the next [`sample`](Self::sample).
    #[inline]
    pub fn until_sample(&self) -> usize {
        self.sampling.until_next
    }

    #[inline]
    pub fn note_passed(&mut self, records: usize) {
        self.sampling.until_next = self.sampling.until_next.saturating_sub(records);
    }

    /// Takes the next record as a sample, before it is [seen](Self::see). It has this `index` in its read.
    pub fn sample(&mut self, ts: Timestamp, floor: Timestamp, index: usize) {
        let earlier = self.sampling.earlier + index as u64;
        // Late records are all measured when they are seen.
        if ts >= floor {
            self.pending.push((distance(self.top, ts.as_nanos()), self.sampling.skipped + 1));
        }
        let stride = if earlier < EXACT { 1 } else { ((earlier / 256) | 1).min(LONGEST_STRIDE) };
        (self.sampling.until_next, self.sampling.skipped) = (stride as usize, stride - 1);
    }

    /// The first and the last time of the records that need not be seen, if they are not late.
    #[inline]
    pub fn ignores(&self) -> Option<(Timestamp, Timestamp)> {
        let first = self.top.saturating_sub_unsigned(self.worst);
        (!self.is_alert).then(|| (Timestamp::from_nanos(first), Timestamp::from_nanos(self.top)))
    }

    /// Follows a record. `trusted` is the time that the strategy took it for, and `floor` the
    /// watermark before it.
    #[inline]
    pub fn see(&mut self, ts: Timestamp, trusted: Timestamp, floor: Timestamp) {
        let trusted = trusted.as_nanos();
        if ts < floor || self.is_alert || distance(trusted, self.top) > self.calm {
            self.see_unusual(ts.as_nanos(), trusted, floor.as_nanos());
        } else if trusted > self.top {
            (self.top, self.rises) = (trusted, self.rises + 1);
        } else {
            self.worst = self.worst.max(distance(self.top, ts.as_nanos()));
        }
    }

    /// Whether late records must be [seen](Self::see) in full, as they may wake a suspect.
    pub fn has_suspects(&self) -> bool {
        self.suspects.are_open()
    }

    /// Follows late records that lie in the range that it [ignores](Self::ignores), or before it.
    #[inline]
    pub fn see_late(&mut self, times: impl ExactSizeIterator<Item = Timestamp> + Clone) {
        let (top, count) = (self.top, times.len() as u64);
        let distances = times.map(|ts| distance(top, ts.as_nanos()));
        let (least, most) =
            distances.clone().fold((u64::MAX, 0), |(a, b), it| (it.min(a), it.max(b)));
        (self.behind, self.worst) = (self.behind + count, self.worst.max(most));
        if share_a_bucket(least, most) {
            self.pending.push((most, count));
        } else {
            self.pending.extend(distances.map(|it| (it, 1)));
        }
    }

    /// If the record just seen, at `from`, is the latest, follows all but the last of the next
    /// records that rise from it without a leap. Returns how many that is.
    #[inline]
    pub fn climb<T>(&mut self, from: Timestamp, records: &[(Timestamp, T)]) -> usize {
        let (calm, mut top, mut rises, mut count) = (self.calm, self.top, 0, 0);
        let is_step = |from: Timestamp, to: Timestamp| {
            from <= to && to.as_nanos().wrapping_sub(from.as_nanos()) as u64 <= calm
        };
        let begins = records.first().is_some_and(|&(first, _)| is_step(from, first));
        if !begins || top != from.as_nanos() || self.is_alert {
            return 0;
        }
        for [(ts, _), _] in records.array_windows().take_while(|[a, b]| is_step(a.0, b.0)) {
            rises += u64::from(ts.as_nanos() > top);
            (top, count) = (ts.as_nanos(), count + 1);
        }
        (self.top, self.rises) = (top, self.rises + rises);
        count
    }

    #[inline(never)]
    fn see_unusual(&mut self, ts: i64, trusted: i64, floor: i64) {
        let (behind_top, is_late) = (distance(self.top, ts), ts < floor);
        if is_late {
            self.behind += 1;
            self.pending.push((behind_top, 1));
        }
        let lag = if floor == i64::MIN { 0 } else { distance(self.top, floor) };
        self.suspects.age(self.top, self.rises);
        let leap = (trusted > self.top).then(|| self.judge_rise(trusted, lag)).flatten();
        self.suspects.follow(ts, is_late, lag);
        if leap.is_some() || distance(trusted, self.top) > self.calm {
            self.suspects.add(Suspect::new(ts, self.top, trusted, floor));
        }
        if leap.is_some() && self.trial.is_none() {
            self.trial = Some(Box::new(Trial::new(self.top)));
        }
        self.top = self.top.max(trusted);
        if let Some(trial) = &mut self.trial {
            if !trial.follow(ts, leap, behind_top, is_late, lag) {
                match trial.outlook() {
                    Some(found) => self.outlook.get_or_insert_default().add(found),
                    None => self.worst = self.worst.max(trial.worst()),
                }
                self.trial = None;
            }
        } else {
            self.worst = self.worst.max(behind_top);
        }
        self.is_alert = self.trial.is_some() || self.suspects.are_alert();
    }

    /// Returns `to` if it is much further ahead than both the lag and the usual rise.
    fn judge_rise(&mut self, to: i64, lag: u64) -> Option<i64> {
        if self.top == i64::MIN {
            self.first = to;
            return Some(to);
        }
        let usual = distance(self.top, self.first) / self.rises.max(1);
        let (by_lag, by_habit) = (lag.saturating_mul(2), usual.saturating_mul(8));
        self.calm = by_lag.max(by_habit.min(SUSPECT_RISE));
        self.rises += 1;
        (distance(to, self.top) > by_lag.max(by_habit)).then_some(to)
    }

    /// Has `place` say where the leaps of the latest read stand, given their times.
    pub fn locate_leaps(&mut self, place: impl Fn(Timestamp) -> String) {
        self.trial.iter_mut().for_each(|trial| trial.found.locate(&place));
        self.outlook.iter_mut().for_each(|outlook| outlook.locate(&place));
        self.suspects.locate(&place);
    }

    /// Frees what a paused partition has twice.
    pub fn put_away(&mut self) {
        (self.suspects.all, self.pending, self.is_put_away) = (Vec::new(), Vec::new(), true);
    }

    pub fn begin_read(&mut self, status: &SharedStatus) {
        if std::mem::take(&mut self.is_put_away) {
            self.suspects.all = status.lock().suspects.clone();
        }
        self.sampling = self.distances.sampling();
        if let Some(opening) = self.opening.take() {
            (self.trial, self.is_alert) = (Some(Box::new(opening.into())), true);
        }
    }

    /// Hands over what the latest `records` have shown.
    pub fn publish(&mut self, records: usize, status: &mut Status) {
        let worst = self.trial.as_ref().map_or(0, |trial| trial.worst()).max(self.worst);
        self.distances.add(self.sampling, records as u64, self.behind, worst, &self.pending);
        self.behind = 0;
        self.pending.clear();
        self.pending.shrink_to(64);

        let current = self.trial.as_ref().and_then(|trial| trial.outlook());
        status.worst_without_leaps = if current.is_some() { self.worst } else { worst };
        status.outlook.clone_from(&self.outlook);
        self.suspects.age(self.top, self.rises);
        if !self.suspects.all.is_empty() || !status.suspects.is_empty() {
            status.suspects = self.suspects.all.clone();
        }
        current.into_iter().for_each(|found| status.outlook.get_or_insert_default().add(found));
        if let Some(opening) = self.trial.as_ref().and_then(|trial| trial.as_opening()) {
            (self.opening, self.trial, self.pending) = (Some(opening), None, Vec::new());
        }
    }
}
