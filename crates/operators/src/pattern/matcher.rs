//! The operator that tries each record against its key's partial matches.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::Batch;
use highwater_state::Data;
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};

use super::steps::Steps;
use super::{AfterMatch, Match};
use crate::Either;
use crate::keyed::{Context, KeyedOperator};

pub(super) struct Matcher<T> {
    pub steps: Arc<Steps<T>>,
    pub emits_timeouts: bool,
}

/// The names are stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Attempts<T> {
    /// Numbers the key's records.
    seen: u64,
    /// Both in the order of their first records.
    partial: Vec<Attempt<T>>,
    /// Matches that one which started earlier may yet do away with.
    complete: Vec<Attempt<T>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Attempt<T> {
    found: Match<T>,
    /// Those of its records.
    numbers: Vec<u64>,
    /// The step of its last record, and how many records that has.
    step: usize,
    count: usize,
    /// Has the bit of each step that could take the next record. The bit after the last step's says
    /// that only an absence is left.
    awaited: u64,
}

impl<T> Attempt<T> {
    fn start(&self) -> u64 {
        self.numbers.first().copied().unwrap_or(0)
    }
}

type Cx<'a, K, T> = Context<'a, K, T, Either<Match<T>, Match<T>>>;

impl<T: Data> Matcher<T> {
    fn end_bit(&self) -> u64 {
        1 << self.steps.all.len()
    }

    /// The bits of the steps from `first` up to one that is not optional, or else up to the end.
    fn reachable(&self, first: usize) -> u64 {
        let optional = self.steps.all[first..].iter().take_while(|step| step.least == 0).count();
        (first..=first + optional).map(|step| 1 << step).sum()
    }

    /// The last instant at which it can take a record.
    fn deadline(&self, attempt: &Attempt<T>) -> Timestamp {
        let limit = self.steps.within.unwrap_or_default();
        attempt.found.start.saturating_add(limit.saturating_sub(Duration::from_nanos(1)))
    }

    /// Adds to `into` what comes of a partial match when one of its steps takes a record.
    fn take(
        &self,
        mut attempt: Attempt<T>,
        step: usize,
        (ts, record): (Timestamp, &T),
        into: &mut Attempts<T>,
    ) {
        let own = &self.steps.all[step];
        attempt.count = if step == attempt.step { attempt.count + 1 } else { 1 };
        (attempt.step, attempt.found.end) = (step, ts);
        attempt.found.records.push((own.name.into(), record.clone()));
        attempt.numbers.push(into.seen);
        attempt.awaited = u64::from(attempt.count < own.most) << step;
        if attempt.count >= own.least {
            attempt.awaited |= self.reachable(step + 1);
        }
        if attempt.awaited & self.end_bit() != 0 && own.absences.is_empty() {
            attempt.awaited ^= self.end_bit();
            into.complete.push(attempt.clone());
        }
        into.partial.extend((attempt.awaited != 0).then_some(attempt));
    }

    /// Adds to `into` all that comes of a partial match and the next record.
    fn offer(
        &self,
        mut attempt: Attempt<T>,
        (ts, record): (Timestamp, &T),
        into: &mut Attempts<T>,
    ) {
        let (last, is_adjacent) = (attempt.step, attempt.numbers.last() == Some(&(into.seen - 1)));
        let absences = &self.steps.all[last].absences;
        for absence in absences.iter().filter(|it| is_adjacent || !it.is_next) {
            if absence.condition.holds(record, &attempt.found) {
                // After `not_next`, the step may yet take another record.
                attempt.awaited &= u64::from(absence.is_next) << last;
            }
        }
        let mut taken = 0_u64;
        for (index, step) in self.steps.all.iter().enumerate().skip(last) {
            if attempt.awaited & 1 << index == 0 {
                continue;
            }
            let is_taken = step.condition.holds(record, &attempt.found);
            taken |= u64::from(is_taken) << index;
            if is_taken || if index == last { step.is_consecutive } else { step.is_next } {
                attempt.awaited ^= 1 << index;
            }
        }
        while taken != 0 {
            let step = taken.trailing_zeros() as usize;
            taken &= taken - 1;
            // Without a copy, a long run of records costs no more for each than a short one.
            if taken == 0 && attempt.awaited == 0 {
                return self.take(attempt, step, (ts, record), into);
            }
            self.take(attempt.clone(), step, (ts, record), into);
        }
        if attempt.awaited & self.end_bit() != 0 && absences.iter().all(|it| it.is_next) {
            attempt.awaited ^= self.end_bit();
            into.complete.push(attempt.clone());
        }
        into.partial.extend((attempt.awaited != 0).then_some(attempt));
    }

    /// Emits the matches that nothing can do away with any more, and drops what they do.
    fn emit_complete<K>(&self, all: &mut Attempts<T>, ts: Timestamp, cx: &mut Cx<'_, K, T>) {
        let (skip, mut skipped_to) = (self.steps.after_match, 0);
        all.complete
            .sort_by_key(|it| (it.start(), it.numbers.last().copied(), Reverse(it.numbers.len())));
        for attempt in std::mem::take(&mut all.complete) {
            let is_earlier = |it: &Attempt<T>| (skipped_to..attempt.start()).contains(&it.start());
            if attempt.start() < skipped_to {
                continue;
            } else if skip != AfterMatch::KeepAll && all.partial.iter().any(is_earlier) {
                all.complete.push(attempt);
                continue;
            }
            let numbered = attempt.found.records.iter().zip(attempt.numbers.iter().copied());
            let of = |name| numbered.filter(move |((own, _), _)| own == name).map(|it| it.1);
            let next_start = match skip {
                AfterMatch::KeepAll => None,
                AfterMatch::SkipToNext => Some(attempt.start() + 1),
                AfterMatch::SkipPastLast => attempt.numbers.last().map(|last| last + 1),
                AfterMatch::SkipToFirst(name) => of(name).next(),
                AfterMatch::SkipToLast(name) => of(name).next_back(),
            };
            skipped_to = skipped_to.max(next_start.unwrap_or(0));
            cx.out.push(ts, Either::Left(attempt.found));
        }
        all.partial.retain(|it| it.start() >= skipped_to);
    }

    /// Ends the partial matches of one start, since a match that comes of it may do away with later
    /// ones. False says that none was due.
    fn expire_first<K>(
        &self,
        all: &mut Attempts<T>,
        is_due: impl Fn(Timestamp) -> bool,
        cx: &mut Cx<'_, K, T>,
    ) -> bool {
        let Some(first) = all.partial.first().filter(|it| is_due(self.deadline(it))) else {
            return false;
        };
        let (start, ts) = (first.start(), self.deadline(first));
        let count = all.partial.partition_point(|it| it.start() == start);
        for attempt in all.partial.drain(..count) {
            let mut absences = self.steps.all[attempt.step].absences.iter();
            if attempt.awaited & self.end_bit() != 0 && absences.any(|it| !it.is_next) {
                all.complete.push(attempt);
            } else if self.emits_timeouts {
                cx.out.push(ts, Either::Right(attempt.found));
            }
        }
        self.emit_complete(all, ts, cx);
        true
    }

    fn settle<K>(&self, state: &mut Option<Attempts<T>>, cx: &mut Cx<'_, K, T>) {
        match state.as_ref().and_then(|all| all.partial.first()) {
            Some(first) => cx.wake_at(self.deadline(first)),
            None => *state = None,
        }
    }
}

impl<K, T: Data> KeyedOperator<K, T> for Matcher<T> {
    type State = Attempts<T>;
    type Out = Either<Match<T>, Match<T>>;

    const EMITS_AT_DEADLINES: bool = true;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        self.steps.descriptor()
    }

    fn mark_partial(&self, _: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        until.saturating_add(self.steps.within.unwrap_or_default())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        state: &mut Option<Attempts<T>>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T>,
    ) -> Result<(), BoxError> {
        let all = state.get_or_insert_with(|| Attempts {
            seen: 0,
            partial: Vec::new(),
            complete: Vec::new(),
        });
        // On the wall clock, a record can come before the tick that would have ended them.
        while self.expire_first(all, |deadline| deadline < ts, cx) {}
        all.seen += 1;
        for attempt in std::mem::take(&mut all.partial) {
            self.offer(attempt, (ts, &record), all);
        }
        let (found, first) = (Match { start: ts, end: ts, records: Vec::new() }, self.reachable(0));
        let empty = Attempt { found, numbers: Vec::new(), step: 0, count: 0, awaited: 0 };
        for (index, step) in self.steps.all.iter().enumerate() {
            if first & 1 << index != 0 && step.condition.holds(&record, &empty.found) {
                self.take(empty.clone(), index, (ts, &record), all);
            }
        }
        self.emit_complete(all, ts, cx);
        let most = self.steps.most_partial;
        if all.partial.len() + all.complete.len() > most {
            return Err(format!(
                "at {ts} a key has more than {most} partial matches; shorten `within`, narrow the \
                 conditions or `times`, skip more with `after_match`, or raise `max_partial_matches`"
            )
            .into());
        }
        self.settle(state, cx);
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Attempts<T>>,
        cx: &mut Cx<'_, K, T>,
    ) -> Result<(), BoxError> {
        let Some(all) = state else { return Ok(()) };
        let watermark = cx.time.watermark;
        self.expire_first(all, |deadline| watermark.has_passed(deadline), cx);
        self.settle(state, cx);
        Ok(())
    }
}
