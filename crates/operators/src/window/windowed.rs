//! A stream that has been cut into windows, and waits to hear what to compute.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;

use super::rules::{KeyTime, Rules};
use super::setup::Setup;
use super::{Firing, Session, SessionGap, Trigger, WindowResult, Windows};
use crate::keyed::{KeyedInput, whole_stream};
use crate::{Aggregate, Aggregates, KeySelector, KeyedStream, Stream};

/// A stream cut into windows. Finish it with [`aggregate`](Self::aggregate), which counts, sums,
/// reduces and more, or with [`apply`](Self::apply).
///
/// Late records are dropped, counted in the report and warned of through `tracing`, unless you
/// [split them off](Self::split_late).
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{Pipeline, Session, Timestamp, WatermarkStrategy, sinks, sources};
///
/// // A user and a second. The last click comes after its session has fired.
/// let clicks = [('a', 1), ('a', 8), ('a', 60), ('a', 3)];
/// let (visits, late_clicks) = (sinks::Collector::new(), sinks::Collector::new());
///
/// let pipeline = Pipeline::new();
/// let (windows, late) = pipeline
///     .source(sources::iter(clicks))
///     .try_timestamps(|click| Ok(Timestamp::from_secs(click.1)?))
///     .watermarks(WatermarkStrategy::monotonous())
///     .key_by(|click| click.0)
///     .window(Session::with_gap(Duration::from_secs(10)))
///     .split_late();
/// windows
///     .aggregate(|a| a.count())
///     .map(|visit| (visit.start.as_secs(), visit.value))
///     .sink(visits.clone());
/// late.sink(late_clicks.clone());
///
/// pipeline.run()?;
/// assert_eq!(visits.take(), [(1, 2), (60, 1)]);
/// assert_eq!(late_clicks.take(), [('a', 3)]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "windows do nothing without `aggregate`"]
pub struct WindowedStream<T, S: KeySelector<T>, W> {
    setup: Setup<T, S>,
    windows: W,
    /// Has the pipeline refused if nothing is computed.
    loose_end: Stream<()>,
}

/// # Windows
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Cuts each key's records into windows.
    #[track_caller]
    pub fn window<W: Windows<T>>(self, windows: W) -> WindowedStream<T, S, W> {
        WindowedStream::new(self.attach("window"), windows)
    }

    /// Cuts each key's records into [sessions](Session), where each record says how long to wait
    /// for the next. A gap of zero counts as a nanosecond.
    #[track_caller]
    pub fn dynamic_sessions(
        self,
        gap: impl Fn(&T) -> Duration + Send + Sync + 'static,
    ) -> WindowedStream<T, S, Session<impl SessionGap<T>>> {
        self.window(Session { gap: Arc::new(gap) })
    }
}

/// # Windows
impl<T: Data> Stream<T> {
    /// Cuts the whole stream into windows. They run on one worker, and their key is `()`.
    #[track_caller]
    pub fn window<W: Windows<T>>(
        self,
        windows: W,
    ) -> WindowedStream<T, impl KeySelector<T, Key = ()>, W> {
        KeyedStream::new(self, whole_stream()).window(windows)
    }
}

impl<T: Data, S: KeySelector<T>, W: Windows<T>> WindowedStream<T, S, W> {
    pub(crate) fn new(mut keyed: KeyedInput<T, S>, windows: W) -> Self {
        let input = &mut keyed.input;
        windows.problem().into_iter().for_each(|problem| input.refuse(problem));
        input.require_event_time();
        input.refuse_repeats();
        let loose_end = input.output(Vec::new(), "windows have no `aggregate`, so their records");
        let rules = Rules { is_queryable: keyed.is_queryable, ..Rules::default() };
        Self { setup: Setup { keyed, late: None, rules }, windows, loose_end }
    }

    /// Keeps each window for this much event time after it has fired. A record that comes within
    /// that time is added, and the window fires again at once with an
    /// [`Update`](super::Firing::Update). That result is behind the watermark, so a later window
    /// needs allowed lateness too.
    pub fn allowed_lateness(mut self, lateness: Duration) -> Self {
        self.setup.rules.lateness = lateness;
        self
    }

    /// Makes every record behind the watermark late, even if its window is still open.
    pub fn strict(mut self) -> Self {
        self.setup.rules.is_strict = true;
        self
    }

    /// Emits an [`Early`](super::Firing::Early) result after every so many records of one key's
    /// open window.
    pub fn early_every_records(mut self, records: u32) -> Self {
        self.setup.rules.early_records = Some(records);
        self
    }

    /// Emits [`Early`](super::Firing::Early) results for the open windows that have changed, at
    /// most once per `interval` of the wall clock and at most that long after the change.
    pub fn early_every(mut self, interval: Duration) -> Self {
        self.setup.rules.early_interval = Some(interval);
        self
    }

    /// Marks each window's last result as [`Firing::Final`]. With allowed lateness that is one more
    /// result, when no record can change the window any more.
    pub fn mark_final(mut self) -> Self {
        self.setup.rules.marks_final = true;
        self
    }

    /// Has a trigger of your own give [`Early`](Firing::Early) results. Each window still fires
    /// when the watermark passes it.
    pub fn trigger(mut self, trigger: impl Trigger<T>) -> WindowedStream<T, S, impl Windows<T>> {
        if std::mem::replace(&mut self.setup.rules.has_trigger, true) {
            self.setup.keyed.input.refuse("it has two triggers; write one that does both");
        }
        let Self { setup, windows, loose_end } = self;
        WindowedStream { setup, windows: windows.into_custom().with_trigger(trigger), loose_end }
    }

    /// Gives each key a watermark of its own, for keys that send their backlog long after others
    /// have moved on. It trails the key's greatest timestamp by `lag`. It is never ahead of the stream's
    /// watermark, and never more than `timeout` behind.
    ///
    /// A window thus closes by its key's own progress, or else when the stream is `timeout` past its
    /// end. The watermark of the results is `timeout` behind the stream's.
    pub fn time_per_key(
        mut self,
        lag: Duration,
        timeout: Duration,
    ) -> WindowedStream<T, S, impl Windows<T>> {
        // A longer one would take the stream's watermark out of the range of timestamps.
        let timeout = timeout.min(Duration::from_secs(200 * 365 * 86_400));
        self.setup.rules.key_time = Some(KeyTime { lag, timeout });
        let Self { setup, windows, loose_end } = self;
        WindowedStream { setup, windows: windows.into_custom(), loose_end }
    }

    /// Returns these windows, and the stream of the records that come too late for them.
    pub fn split_late(mut self) -> (Self, Stream<T>) {
        let (port, late) = self.setup.keyed.input.late_output();
        if self.setup.late.replace(port).is_some() {
            self.setup
                .keyed
                .input
                .refuse("`split_late` was called twice; clone the late stream instead");
        }
        (self, late)
    }

    /// Computes a value for each key and window, holding one accumulator rather than the records.
    ///
    /// `choose` returns a built-in aggregate, one of your own, or a tuple of them, as in
    /// `|a| (a.count(), a.sum(|r| r.bytes))`.
    pub fn aggregate<A: Aggregate<T>>(
        self,
        choose: impl FnOnce(Aggregates<T>) -> A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        self.loose_end.discard();
        let aggregate = Aggregates::choose(choose, &self.setup.keyed.input);
        self.windows.attach(self.setup, aggregate)
    }
}

impl<T: Data, S: KeySelector<T>, G> WindowedStream<T, S, Session<G>> {
    /// Cuts each session this long after its first record, so that a key that never pauses still
    /// gets results. A record exactly at the cut starts the next session.
    ///
    /// The cuts do not depend on the order of arrival. For that, records are held until the
    /// watermark passes them, and the windows are [strict](Self::strict).
    pub fn max_length(mut self, length: Duration) -> Self {
        (self.setup.rules.max_length, self.setup.rules.is_strict) = (Some(length), true);
        self
    }

    /// Takes Flink's rule for a record behind the watermark: it is late only if its own gap has
    /// passed too. It can then start or extend a session that overlaps one already emitted.
    ///
    /// Without this, such a record joins an open session that starts at or before it, and is
    /// otherwise late.
    pub fn allow_overlaps(mut self) -> Self {
        self.setup.rules.may_overlap = true;
        self
    }
}

/// # The results of windows
impl<K: Send + 'static, V: Send + 'static> Stream<WindowResult<K, V>> {
    /// Keeps one result for each window, its last, so that a later window can add them up. Windows
    /// that are [partial](Firing::Partial) are left out.
    ///
    /// The window then [marks](WindowedStream::mark_final) its final results, in other branches too.
    /// With allowed lateness they come when that is over, and this stream's watermark waits for them.
    #[track_caller]
    pub fn final_results(mut self) -> Self {
        let (window, repeats) = (self.node(), self.wait_for_final());
        let is_final =
            move |firing| firing == Firing::Final || firing == Firing::OnTime && !repeats;
        self.filter(move |result| is_final(result.firing)).named_after(window)
    }
}

impl<T, S: KeySelector<T>, W: fmt::Debug> fmt::Debug for WindowedStream<T, S, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WindowedStream").field(&self.windows).finish()
    }
}
