//! A pattern as users build it.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use highwater_state::Data;

use super::matcher::Matcher;
use super::steps::{Absence, Condition, Step, Steps};
use super::{AfterMatch, Match};
use crate::keyed::{Order, Unfinished};
use crate::{Either, KeySelector, KeyedStream, Stream};

const MOST_PARTIAL: usize = 1_000;

/// # Patterns
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Begins a pattern in each key's records, with a step that has this name and condition.
    #[track_caller]
    pub fn pattern(
        self,
        name: &'static str,
        condition: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Pattern<T, S> {
        let input =
            Unfinished::new(self.attach("pattern"), "steps have no `matches`, so their records");
        let (after_match, most_partial) = (AfterMatch::KeepAll, MOST_PARTIAL);
        let steps = Steps { all: Vec::new(), within: None, after_match, most_partial };
        Pattern { input, steps }.next(name, condition)
    }
}

/// A sequence of steps, each of which takes records that meet its condition. Give it a
/// [time limit](Self::within), and finish it with [`matches`](Self::matches).
///
/// It sees each key's records in the order of event time, and one behind the watermark is late.
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{Pipeline, Timestamp, WatermarkStrategy, sinks, sources};
///
/// // A card, a second and an amount.
/// let payments = [('a', 0, 1), ('b', 5, 900), ('a', 30, 700)];
/// let (pipeline, alerts) = (Pipeline::new(), sinks::Collector::new());
/// pipeline
///     .source(sources::iter(payments))
///     .try_timestamps(|payment| Ok(Timestamp::from_secs(payment.1)?))
///     .watermarks(WatermarkStrategy::monotonous())
///     .key_by(|payment| payment.0)
///     .pattern("probe", |payment| payment.2 < 2)
///     .next("large", |payment| payment.2 > 500)
///     .within(Duration::from_secs(60))
///     .matches()
///     .filter_map(|found| found.last("large").copied())
///     .sink(alerts.clone());
///
/// pipeline.run()?;
/// assert_eq!(alerts.take(), [('a', 30, 700)]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "a pattern does nothing without `matches`"]
pub struct Pattern<T, S: KeySelector<T>> {
    input: Unfinished<T, S>,
    steps: Steps<T>,
}

impl<T: Data, S: KeySelector<T>> Pattern<T, S> {
    /// Adds a step that takes the key's very next record.
    pub fn next(
        self,
        name: &'static str,
        condition: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.step(name, Condition::new(condition), true)
    }

    /// Adds a step that takes the first later record that meets its condition.
    pub fn followed_by(
        self,
        name: &'static str,
        condition: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.step(name, Condition::new(condition), false)
    }

    /// The key's very next record must not meet this condition. At the end of a pattern, the match
    /// comes out with that next record.
    pub fn not_next(self, condition: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.absence(Condition::new(condition), true)
    }

    /// No record may meet this condition, after the last step's first and up to and including the next
    /// step's. At the end of a pattern, none may until the time limit, and the match comes out then.
    pub fn not_followed_by(self, condition: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.absence(Condition::new(condition), false)
    }

    /// Adds a condition to the last step or absence, which also sees the records matched before.
    pub fn and(
        mut self,
        condition: impl Fn(&T, &Match<T>) -> bool + Send + Sync + 'static,
    ) -> Self {
        if let Some(step) = self.steps.all.last_mut() {
            let own = step.absences.last_mut().map_or(&mut step.condition, |it| &mut it.condition);
            own.0.push(Box::new(condition));
        }
        self
    }

    /// Has the last step take several records, as in `3..=3`, `2..=4`, `1..` or `0..=1`. Each
    /// number in the range gives a match of its own.
    pub fn times(self, range: impl RangeBounds<usize>) -> Self {
        let least = match range.start_bound() {
            Bound::Included(&least) => least,
            Bound::Excluded(below) => below.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let most = match range.end_bound() {
            Bound::Included(&most) => most,
            Bound::Excluded(above) => above.saturating_sub(1),
            Bound::Unbounded => usize::MAX,
        };
        self.change_last("times", |step| (step.least, step.most) = (least, most))
    }

    /// Allows no other record between those that the last step takes.
    pub fn consecutive(self) -> Self {
        self.change_last("consecutive", |step| step.is_consecutive = true)
    }

    /// Sets the time limit: all records of a match come less than this after its first.
    pub fn within(mut self, limit: Duration) -> Self {
        self.steps.within = Some(limit);
        self
    }

    /// Chooses which other matches a match does away with. It then waits for those that started
    /// earlier. Of those that start together, the first to end counts, and then the longest.
    pub fn after_match(mut self, skip: AfterMatch) -> Self {
        self.steps.after_match = skip;
        self
    }

    /// Sets how many partial matches one key may have before the job fails. The default is 1,000.
    /// Each record is tried against all of its key's.
    pub fn max_partial_matches(mut self, most: usize) -> Self {
        self.steps.most_partial = most;
        self
    }

    /// Returns this pattern, and the stream of the records that come too late for it.
    pub fn split_late(mut self) -> (Self, Stream<T>) {
        let late = self.input.split_late();
        (self, late)
    }

    /// Emits the matches. Each carries the time at which it was certain.
    pub fn matches(self) -> Stream<Match<T>> {
        let (matches, timeouts) = self.run(false).fork("matches", "timeouts");
        timeouts.discard();
        matches
    }

    /// Emits the matches, and the partial matches that have reached the time limit. When the input
    /// ends, all have.
    pub fn matches_and_timeouts(self) -> (Stream<Match<T>>, Stream<Match<T>>) {
        self.run(true).fork("matches", "timeouts")
    }

    fn run(self, emits_timeouts: bool) -> Stream<Either<Match<T>, Match<T>>> {
        self.steps.problem().into_iter().for_each(|problem| self.input.refuse(problem));
        let steps = Arc::new(self.steps);
        self.input.finish(Order::EventTime, move |_| Matcher {
            steps: Arc::clone(&steps),
            emits_timeouts,
        })
    }

    fn step(mut self, name: &'static str, condition: Condition<T>, is_next: bool) -> Self {
        let (least, most, is_consecutive, absences) = (1, 1, false, Vec::new());
        self.steps.all.push(Step {
            name,
            condition,
            is_next,
            is_consecutive,
            least,
            most,
            absences,
        });
        self
    }

    fn absence(mut self, condition: Condition<T>, is_next: bool) -> Self {
        if let Some(step) = self.steps.all.last_mut() {
            step.absences.push(Absence { condition, is_next });
        }
        self
    }

    fn change_last(mut self, method: &str, change: impl FnOnce(&mut Step<T>)) -> Self {
        match self.steps.all.last_mut().filter(|step| step.absences.is_empty()) {
            Some(step) => change(step),
            None => {
                self.input.refuse(format!("`{method}` follows an absence; put it after a step"))
            }
        }
        self
    }
}

impl<T, S: KeySelector<T>> fmt::Debug for Pattern<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.steps.descriptor()).finish()
    }
}
