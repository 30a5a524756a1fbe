//! The kinds of window that users choose from.

use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::WindowResult;
use super::bounds::Span;
use super::custom::{Assign, Custom, NoTrigger, Trigger, WindowAssigner};
use super::fixed::{Layout, Period, ZonedPeriods, end_to_end, in_slices};
use super::session::{Gap, Sessions};
use super::setup::Setup;
use crate::keyed::Order;
use crate::{Aggregate, KeySelector, Stream};

/// A kind of window: [`Tumbling`], [`Sliding`], [`Calendar`], [`Session`], or a
/// [`WindowAssigner`] of your own. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kind of window",
    note = "use `Tumbling::of(size)`, `Sliding::of(size, slide)`, `Session::with_gap(gap)` or `Calendar::day(zone)`"
)]
pub trait Windows<T>: sealed::Kind<T> {}

/// How long a [`Session`] waits: a `Duration`, or what the closure given to
/// [`dynamic_sessions`](crate::KeyedStream::dynamic_sessions) says. This trait is sealed.
pub trait SessionGap<T>: Gap<T> {}

impl<T, G: Gap<T>> SessionGap<T> for G {}

impl<T, W: sealed::Kind<T>> Windows<T> for W {}

pub(super) mod sealed {
    use super::*;

    pub trait Kind<T> {
        type Trigger: Trigger<T>;

        /// The same windows for the operator that runs any kind, unless there is a problem.
        fn into_custom(self) -> Custom<T, Self::Trigger>;

        /// What is wrong with the settings, if anything.
        fn problem(&self) -> Option<String>;

        fn attach<S: KeySelector<T>, A: Aggregate<T>>(
            self,
            setup: Setup<T, S>,
            aggregate: A,
        ) -> Stream<WindowResult<S::Key, A::Out>>;
    }
}

/// A kind whose windows lie where they do whatever the records.
trait Fixed {
    fn layout(&self) -> Result<Layout, String>;
}

macro_rules! fixed_kind {
    ($kind:ty, $attach:ident) => {
        impl<T: Data> sealed::Kind<T> for $kind {
            type Trigger = NoTrigger;

            fn into_custom(self) -> Custom<T, NoTrigger> {
                let any = || Layout::grid(Duration::MAX, Duration::MAX, Duration::ZERO);
                Custom::new(self.layout().unwrap_or_else(|_| any()))
            }

            fn problem(&self) -> Option<String> {
                self.layout().err()
            }

            fn attach<S: KeySelector<T>, A: Aggregate<T>>(
                self,
                setup: Setup<T, S>,
                aggregate: A,
            ) -> Stream<WindowResult<S::Key, A::Out>> {
                match self.layout() {
                    Ok(layout) => {
                        let next_window = layout.next_window();
                        $attach(layout, setup, aggregate).with_next_window(next_window)
                    }
                    Err(_) => setup.keyed.input.output(Vec::new(), "records"),
                }
            }
        }
    };
}

fixed_kind!(Tumbling, end_to_end);
fixed_kind!(Calendar, end_to_end);
fixed_kind!(Sliding, in_slices);

/// Windows of one size, end to end, starting from the Unix epoch.
///
/// `[start, end)` fires when the watermark reaches `end`. A record is late if its window has fired.
#[derive(Clone, Copy, Debug)]
pub struct Tumbling(Sliding);

impl Tumbling {
    /// Windows of this size.
    pub fn of(size: Duration) -> Self {
        Self(Sliding::of(size, size))
    }

    /// Starts every window this much later. An offset is not a time zone: for local days, which
    /// are not always 24 hours long, use [`Calendar`].
    #[must_use]
    pub fn with_offset(self, offset: Duration) -> Self {
        Self(self.0.with_offset(offset))
    }
}

impl Fixed for Tumbling {
    fn layout(&self) -> Result<Layout, String> {
        self.0.layout()
    }
}

/// Windows of one size that start at regular intervals from the Unix epoch, and so may overlap.
///
/// A record counts in each of its windows that has not fired, and is late if there is none. It is
/// added once however many those are. With a slide longer than the size, a record between two
/// windows belongs to none, and is late only if it is behind the watermark.
#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    size: Duration,
    slide: Duration,
    offset: Duration,
}

impl Sliding {
    /// Windows of `size`, one starting every `slide`.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self { size, slide, offset: Duration::ZERO }
    }

    /// Starts every window this much later.
    #[must_use]
    pub fn with_offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }
}

impl Fixed for Sliding {
    fn layout(&self) -> Result<Layout, String> {
        match [("size", self.size), ("slide", self.slide)]
            .iter()
            .find(|(_, length)| length.is_zero())
        {
            Some((name, _)) => Err(format!("the window's {name} is zero; give it a length")),
            None => Ok(Layout::grid(self.size, self.slide, self.offset)),
        }
    }
}

/// Days, weeks or months as a time zone's calendar has them, so a day may have 23 or 25 hours.
///
/// A window begins at the first instant of its first day, also where daylight saving skips or
/// repeats midnight. The zone is an IANA name such as `Europe/Berlin`, looked up in the machine's
/// time zone database. The pipeline is refused if it is not there.
///
/// ```
/// use highwater::formats::TimeOptions;
/// use highwater::{Calendar, Pipeline, WatermarkStrategy, sinks, sources};
///
/// let (tokyo, days) = (TimeOptions::new().zone("Asia/Tokyo")?, sinks::Collector::new());
/// let pipeline = Pipeline::new();
/// pipeline
///     .source(sources::iter(["2026-01-01T14:00:00Z", "2026-01-01T16:00:00Z"].map(String::from)))
///     .try_timestamps(|time| Ok(time.parse()?))
///     .watermarks(WatermarkStrategy::monotonous())
///     .window(Calendar::day("Asia/Tokyo"))
///     .aggregate(|a| a.count())
///     .map(move |day| format!("{}: {}", tokyo.print(day.start, "%F"), day.value))
///     .sink(days.clone());
///
/// pipeline.run()?;
/// assert_eq!(days.take(), ["2026-01-01: 1", "2026-01-02: 1"]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calendar(Result<ZonedPeriods, String>);

impl Calendar {
    /// One window for each day.
    pub fn day(zone: &str) -> Self {
        Self(ZonedPeriods::new(Period::Day, zone))
    }

    /// One window for each week, from Monday to Sunday.
    pub fn week(zone: &str) -> Self {
        Self(ZonedPeriods::new(Period::Week, zone))
    }

    /// One window for each month.
    pub fn month(zone: &str) -> Self {
        Self(ZonedPeriods::new(Period::Month, zone))
    }
}

impl Fixed for Calendar {
    fn layout(&self) -> Result<Layout, String> {
        self.0.clone().map(Layout::Calendar)
    }
}

/// Windows that each hold one burst of a key's records.
///
/// Records at most one gap apart share a session. It runs from its first record to one gap after
/// its last, and fires when the watermark has passed that end. A record is late if the session it
/// would belong to has ended behind the watermark. For a gap that depends on the record, see
/// [`KeyedStream::dynamic_sessions`](crate::KeyedStream::dynamic_sessions).
#[derive(Clone, Copy, Debug)]
pub struct Session<G = Duration> {
    pub(super) gap: G,
}

impl Session {
    /// Sessions that end after `gap` without a record.
    pub fn with_gap(gap: Duration) -> Self {
        Self { gap }
    }
}

impl<T: Data, G: Gap<T>> sealed::Kind<T> for Session<G> {
    type Trigger = NoTrigger;

    fn into_custom(self) -> Custom<T, NoTrigger> {
        Custom::new(self)
    }

    fn problem(&self) -> Option<String> {
        let is_zero = self.gap.fixed() == Some(Duration::ZERO);
        is_zero.then(|| "the session's gap is zero; give it a length".into())
    }

    fn attach<S: KeySelector<T>, A: Aggregate<T>>(
        self,
        setup: Setup<T, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        let order =
            if setup.rules.max_length.is_some() { Order::Timestamps } else { Order::Arrival };
        setup
            .apply(order, Arc::new(aggregate), move |parts| Sessions::new(self.gap.clone(), parts))
            .of_sessions()
    }
}

impl<T, G: Gap<T>> Assign<T> for Session<G> {
    fn descriptor(&self) -> String {
        format!("sessions with a gap of {}", self.gap.in_words())
    }

    fn merges(&self) -> bool {
        true
    }

    fn includes_end(&self) -> bool {
        true
    }

    fn assign(&self, record: &T, ts: Timestamp, spans: &mut Vec<Span>) -> Result<(), BoxError> {
        spans.push(Span { start: ts, last: ts.saturating_add(self.gap.after(record)) });
        Ok(())
    }
}

impl<T: Data, Tr: Trigger<T>> sealed::Kind<T> for Custom<T, Tr> {
    type Trigger = Tr;

    fn into_custom(self) -> Self {
        self
    }

    fn problem(&self) -> Option<String> {
        None
    }

    fn attach<S: KeySelector<T>, A: Aggregate<T>>(
        self,
        setup: Setup<T, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        self.run(setup, aggregate)
    }
}

impl<W: WindowAssigner<Record: Data>> sealed::Kind<W::Record> for W {
    type Trigger = NoTrigger;

    fn into_custom(self) -> Custom<W::Record, NoTrigger> {
        Custom::of_user(self)
    }

    fn problem(&self) -> Option<String> {
        None
    }

    fn attach<S: KeySelector<W::Record>, A: Aggregate<W::Record>>(
        self,
        setup: Setup<W::Record, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        Custom::of_user(self).run(setup, aggregate)
    }
}
