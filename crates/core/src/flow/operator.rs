//! What an operator does, and where it puts its results.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use highwater_state::plumbing::{Listing, StateReader, StateWriter};
use highwater_time::{BoxError, Clock, Timestamp, Watermark};

use super::{Batch, Partials};
use crate::observe::{Answer, AnswerTypes, StateStats};

/// The logic of an operator. [`Stage`](super::Stage) calls it only while the output has been taken away.
pub trait Operator: Send + 'static {
    type In: Send + 'static;
    type Out: Send + 'static;
    /// The records of the second output, which takes what is late.
    type Late: Send + 'static;

    fn ignores_watermarks(&self) -> bool {
        false
    }

    /// Whether it is told when its input [goes idle](Self::go_idle).
    fn heeds_idleness(&self) -> bool {
        false
    }

    /// Whether it needs to [mark](Self::mark_partial) the results that lack records.
    fn marks_partial(&self) -> bool {
        false
    }

    /// Takes records from the front of `input`. Those it leaves are offered again.
    fn process(
        &mut self,
        input: &mut Batch<Self::In>,
        out: &mut Output<Self::Out, Self::Late>,
    ) -> Result<(), BoxError>;

    /// Takes what its [`Combiner`](crate::exchange::Combiner) has folded. None of that is late.
    fn absorb(&mut self, _: Partials) -> Result<(), BoxError> {
        unreachable!("only an operator that has set a combiner gets shares")
    }

    /// The watermark has risen. It is sent on once [`resume`](Self::resume) has finished.
    fn advance(&mut self, watermark: Watermark) {
        let _ = watermark;
    }

    /// The input has gone idle. [`resume`](Self::resume) follows.
    fn go_idle(&mut self) {}

    /// The input will end no sooner than at this watermark. See [`Signal::Highest`](super::Signal::Highest).
    fn ends_after(&mut self, highest: Timestamp) {
        let _ = highest;
    }

    /// Emits what is due while the output has room, and returns whether that was all. It follows
    /// each of the other calls, and is repeated until it is done.
    fn resume(&mut self, out: &mut Output<Self::Out, Self::Late>) -> Result<bool, BoxError> {
        let _ = out;
        Ok(true)
    }

    /// While a watermark keeps [`resume`](Self::resume) busy: no result still to come is earlier.
    /// That much is sent on, so that the next operator need not hold all results at once.
    fn has_emitted_to(&self) -> Option<Timestamp> {
        None
    }

    /// For an operator with state: its kind, and the settings that the state depends on, in words.
    /// It is stored in checkpoints and compared on restore, so the wording can never change.
    fn descriptor(&self) -> Option<String> {
        None
    }

    /// Whether it can restore state that was saved under another [descriptor](Self::descriptor).
    fn accepts(&self, saved_descriptor: &str) -> bool {
        let _ = saved_descriptor;
        false
    }

    /// Its input lacks records up to `until`. Returns the latest timestamp of the results, these
    /// or any others that it can foresee, that may be wrong or missing for that.
    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        let _ = results;
        until
    }

    /// Writes the state that is not in segments, and begins the list of those if it has any. It
    /// follows a [`resume`](Self::resume) that finished.
    fn save(&mut self, state: &mut StateWriter) -> Result<Option<Listing>, BoxError> {
        let _ = state;
        Ok(None)
    }

    /// Does a bounded part of what the list still needs, and returns whether it is complete. Other
    /// calls come in between.
    fn complete(&mut self, listing: &mut Listing) -> Result<bool, BoxError> {
        let _ = listing;
        Ok(true)
    }

    /// Takes this instance's share of the saved state, before any other call. If there was a
    /// watermark, [`advance`](Self::advance) follows with the highest that any instance had.
    fn restore(&mut self, state: &StateReader<'_>) -> Result<(), BoxError> {
        let _ = state;
        Ok(())
    }

    /// A restored job had already sent this watermark on. It comes before that `advance`, so that
    /// what is due at once need not be stamped behind it.
    fn had_sent(&mut self, watermark: Timestamp) {
        let _ = watermark;
    }

    /// No checkpoint has state for it. This comes before any other call.
    fn start_empty(&mut self) {}

    /// Present if it [answers](Self::answer) queries.
    fn answer_types(&self) -> Option<AnswerTypes> {
        None
    }

    /// One key's state. It may be asked between any two other calls.
    fn answer(&mut self, _key: &dyn Any) -> Result<Answer, BoxError> {
        Ok(None)
    }

    /// Whether it is still taking in state that it starts with.
    fn is_starting(&self) -> bool {
        false
    }

    /// Asked whenever the task runs out of input, so it must not walk the keys.
    fn state_stats(&self) -> StateStats {
        StateStats::default()
    }

    /// How long until [`resume`](Self::resume) must run even without input.
    fn due_in(&self, clock: &Clock) -> Option<Duration> {
        let _ = clock;
        None
    }
}

/// Takes an operator's results and late records.
pub struct Output<O, L> {
    pub records: Batch<O>,
    pub(super) late: Batch<L>,
    /// Counts the records that were too late for only some of their windows.
    pub partly_late: usize,
    limit: usize,
}

impl<O, L> Output<O, L> {
    pub(super) fn new(limit: usize) -> Self {
        Self { records: Vec::new(), late: Vec::new(), partly_late: 0, limit }
    }

    #[inline]
    pub fn push(&mut self, ts: Timestamp, record: O) {
        self.records.push((ts, record));
    }

    /// Counts a record as late, and sends it to whoever collects those.
    pub fn late(&mut self, ts: Timestamp, record: L) {
        self.late.push((ts, record));
    }

    /// The same for many.
    pub fn all_late(&mut self, records: impl Iterator<Item = (Timestamp, L)>) {
        self.late.extend(records);
    }

    /// How many more results fill the batch.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.records.len())
    }

    /// Takes records from `input` until the batch is full, for operators that may emit many
    /// results for one record.
    #[inline]
    pub fn fill_from<T>(
        &mut self,
        input: &mut Batch<T>,
        mut handle: impl FnMut(Timestamp, T, &mut Self) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut rest = VecDeque::from(mem::take(input));
        while self.room() > 0
            && let Some((ts, record)) = rest.pop_front()
        {
            handle(ts, record, self)?;
        }
        *input = rest.into();
        Ok(())
    }
}
