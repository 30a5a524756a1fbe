//! Says which windows a record belongs to.

use std::ops::Range;
use std::time::Duration;

use highwater_time::{BoxError, Timestamp};

use crate::stream::NextWindow;
use crate::window::bounds::{Span, nanos};
use crate::window::fixed::Layout;

/// A kind of window of your own. Give it to [`window`](crate::KeyedStream::window).
///
/// A window `[start, end)` fires when the watermark reaches `end`. Records are added in the order of
/// event time, and one is late if all its windows have fired.
///
/// ```
/// use std::ops::Range;
///
/// use highwater::{Pipeline, Timestamp, WatermarkStrategy, WindowAssigner, sources};
///
/// /// The first minute of each hour.
/// struct FirstMinute;
///
/// impl WindowAssigner for FirstMinute {
///     type Record = i64;
///
///     fn assign(&self, _: &i64, ts: Timestamp) -> impl IntoIterator<Item = Range<Timestamp>> {
///         let hour = ts.as_secs() - ts.as_secs().rem_euclid(3600);
///         let at = |second| Timestamp::clamped(i128::from(second) * 1_000_000_000);
///         Some(at(hour)..at(hour + 60)).filter(|window| window.contains(&ts))
///     }
/// }
///
/// let pipeline = Pipeline::new();
/// pipeline
///     .source(sources::iter([5, 59, 60, 900]))
///     .try_timestamps(|second| Ok(Timestamp::from_secs(*second)?))
///     .watermarks(WatermarkStrategy::monotonous())
///     .window(FirstMinute)
///     .aggregate(|a| a.count())
///     .for_each(|minute| assert_eq!(minute.value, 2));
/// pipeline.run()?;
/// # Ok::<(), highwater::Error>(())
/// ```
pub trait WindowAssigner: Send + Sync + 'static {
    /// The stream's records.
    type Record;

    /// Whether a key's windows that overlap become one, as sessions do.
    const MERGES: bool = false;

    /// The record's windows, which may be none. Each must hold `ts`, or the job fails.
    fn assign(
        &self,
        record: &Self::Record,
        ts: Timestamp,
    ) -> impl IntoIterator<Item = Range<Timestamp>>;

    /// The kind and its settings, in a few words. Checkpoints store them, and a restart with other
    /// words is refused.
    fn describe(&self) -> String {
        "your own windows".into()
    }
}

pub trait Assign<T>: Send + Sync + 'static {
    fn descriptor(&self) -> String;
    fn assign(&self, record: &T, ts: Timestamp, spans: &mut Vec<Span>) -> Result<(), BoxError>;

    fn merges(&self) -> bool {
        false
    }

    /// Whether a window's end is its last instant, as a session's is.
    fn includes_end(&self) -> bool {
        false
    }

    fn next_window(&self) -> Option<NextWindow> {
        None
    }
}

pub(super) struct OfUser<W>(pub W);

impl<W: WindowAssigner> Assign<W::Record> for OfUser<W> {
    fn descriptor(&self) -> String {
        self.0.describe()
    }

    fn assign(&self, it: &W::Record, ts: Timestamp, spans: &mut Vec<Span>) -> Result<(), BoxError> {
        for Range { start, end } in self.0.assign(it, ts) {
            if !(start..end).contains(&ts) {
                return Err(format!(
                    "a record at {ts} was given the window from {start} to {end}, which does not \
                     hold it; have `assign` return only windows that do"
                )
                .into());
            }
            spans.push(Span { start, last: end.saturating_sub(Duration::from_nanos(1)) });
        }
        // A record counts once in each window.
        spans.sort_unstable_by_key(|span| (span.last, span.start));
        spans.dedup_by(|next, kept| {
            if W::MERGES {
                *kept = Span { start: kept.start.min(next.start), last: next.last };
            }
            W::MERGES || next == kept
        });
        Ok(())
    }

    fn merges(&self) -> bool {
        W::MERGES
    }
}

impl<T> Assign<T> for Layout {
    fn descriptor(&self) -> String {
        self.descriptor()
    }

    fn assign(&self, _: &T, ts: Timestamp, spans: &mut Vec<Span>) -> Result<(), BoxError> {
        spans.extend(self.between(nanos(ts), nanos(ts)).map(|window| window.span()));
        Ok(())
    }

    fn next_window(&self) -> Option<NextWindow> {
        Some(self.next_window())
    }
}
