//! Count windows, as users declare them.

mod operator;
mod state;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;

use crate::keyed::{KeyedInput, Order, whole_stream};
use crate::window::CountResult;
use crate::{Aggregate, Aggregates, KeySelector, KeyedStream, Stream};
use operator::Counting;
use state::CountSpec;

/// A stream cut into windows by number of records. Finish it with [`aggregate`](Self::aggregate).
///
/// Records are numbered as they arrive, so they need no timestamps and none is late. Which of them
/// share a window is the same in every run if each key's records come from one partition, or after
/// [`in_time_order`](KeyedStream::in_time_order).
/// When the input ends, each unfinished window fires with what it holds.
#[must_use = "windows do nothing without `aggregate`"]
pub struct CountWindowedStream<T, S: KeySelector<T>> {
    keyed: KeyedInput<T, S>,
    spec: CountSpec,
    time_to_live: Option<Duration>,
    /// Has the pipeline refused if nothing is computed.
    loose_end: Stream<()>,
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Cuts each key's records into windows of `size` records. They tumble, unless you say how
    /// often they fire with [`every`](CountWindowedStream::every).
    #[track_caller]
    pub fn count_window(self, size: u64) -> CountWindowedStream<T, S> {
        let mut keyed = self.attach("count_window");
        let input = &mut keyed.input;
        input.refuse_repeats();
        if size == 0 {
            input.refuse("its size is 0 records; give it at least 1");
        }
        let loose_end = input.output(Vec::new(), "windows have no `aggregate`, so their records");
        let spec = CountSpec { size, slide: size };
        CountWindowedStream { keyed, spec, time_to_live: None, loose_end }
    }
}

impl<T: Data> Stream<T> {
    /// Cuts the whole stream into windows of `size` records. They run on one worker, and their key
    /// is `()`. See [`KeyedStream::count_window`].
    #[track_caller]
    pub fn count_window(self, size: u64) -> CountWindowedStream<T, impl KeySelector<T, Key = ()>> {
        KeyedStream::new(self, whole_stream()).count_window(size)
    }
}

impl<T: Data, S: KeySelector<T>> CountWindowedStream<T, S> {
    /// Makes the windows slide: every `slide` records of a key, its last `size` records fire, or
    /// as many as it has had. If `slide` is over the size, the records in between are in no window.
    pub fn every(mut self, slide: u64) -> Self {
        if slide == 0 {
            self.keyed.input.refuse("it slides by 0 records; give `every` at least 1");
        }
        self.spec.slide = slide;
        self
    }

    /// Forgets a key once the watermark is more than `time_to_live` past its latest record. The
    /// stream then needs timestamps and watermarks. A record behind the watermark counts as being
    /// at the watermark.
    ///
    /// The key's unfinished window fires first, as at the end of the input, and its next record is
    /// number 1 again. Without a time to live, a key that stops is kept until the input ends,
    /// unless its last record completed a window that overlaps no other.
    pub fn time_to_live(mut self, time_to_live: Duration) -> Self {
        self.keyed.input.require_event_time();
        self.time_to_live = Some(time_to_live);
        self
    }

    /// Computes a value for each key and window, as
    /// [`WindowedStream::aggregate`](crate::WindowedStream::aggregate) does.
    pub fn aggregate<A: Aggregate<T>>(
        self,
        choose: impl FnOnce(Aggregates<T>) -> A,
    ) -> Stream<CountResult<S::Key, A::Out>> {
        let Self { keyed, spec, time_to_live, loose_end } = self;
        loose_end.discard();
        let aggregate = Arc::new(Aggregates::choose(choose, &keyed.input));
        keyed.apply(Order::Arrival, None, move |_| Counting {
            aggregate: Arc::clone(&aggregate),
            spec,
            time_to_live,
        })
    }
}

impl<T, S: KeySelector<T>> fmt::Debug for CountWindowedStream<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CountWindowedStream")
            .field("size", &self.spec.size)
            .field("slide", &self.spec.slide)
            .field("time_to_live", &self.time_to_live)
            .finish()
    }
}
