//! The methods that give a stream a new time in mid-stream.

use std::sync::Arc;

use highwater_core::WatermarkStrategy;
use highwater_core::plumbing::{Port, Retimer};
use highwater_time::{BoxError, TimeCharacteristic, Timestamp};

use super::stateless::Restamp;
use super::{Input, Stream};

/// # Time in mid-stream
///
/// Prefer [`timestamps`](Self::timestamps) and [`watermarks`](Self::watermarks) at the source. These
/// methods see partitions only after they have been mixed, so runs are not repeatable.
impl<T: Send + 'static> Stream<T> {
    /// Gives each record a new timestamp, from the record and the one it has. An error stops the
    /// job. The old watermarks no longer fit, so follow this with
    /// [`reassign_watermarks`](Self::reassign_watermarks).
    #[track_caller]
    pub fn reassign_timestamps(
        self,
        time: impl Fn(&T, Option<Timestamp>) -> Result<Timestamp, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let mut input = self.attach("reassign_timestamps");
        let had_timestamps = input.timing.without_timestamps.take().is_none();
        input.timing.without_watermarks = Some(Arc::clone(&input.node));
        input.timing.at_end = None;
        let time = Arc::new(time);
        input.apply(None, move |build| {
            let is_on = build.settings.time == TimeCharacteristic::Event;
            Restamp::new(is_on.then(|| Arc::clone(&time)), had_timestamps)
        })
    }

    /// Replaces the stream's watermarks and idleness; only the end of the input passes.
    ///
    /// The strategy runs on each worker, over all the records that pass there. A worker that gets
    /// none holds time back, unless the strategy has an idle timeout.
    #[track_caller]
    pub fn reassign_watermarks(self, strategy: WatermarkStrategy<T>) -> Self {
        let mut input = self.attach("reassign_watermarks");
        strategy.mid_stream_problem().into_iter().for_each(|problem| input.refuse(problem));
        (input.timing.without_watermarks, input.timing.late_from) = (None, None);
        for (_, lets_go) in &mut input.timing.live_sources {
            *lets_go = strategy.lets_go_of_quiet_input();
        }
        input.require_event_time();
        let input = input.retime(TimeCharacteristic::Event, Some(strategy));
        input.output(input.ports.clone(), "records")
    }
}

impl<T: Send + 'static> Input<T> {
    /// In processing time, gives records and watermarks the wall clock's time from here on.
    pub fn follow_processing_time(mut self) -> Self {
        self.timing.is_windowed = true;
        self.retime(TimeCharacteristic::Processing, None)
    }

    fn retime(
        mut self,
        only_in: TimeCharacteristic,
        strategy: Option<WatermarkStrategy<T>>,
    ) -> Self {
        for port in &mut self.ports {
            let (node, strategy, next) =
                (Arc::clone(&self.node), strategy.clone(), Port::default());
            std::mem::replace(port, next.clone()).connect(move |build| {
                if build.settings.time != only_in {
                    return next.build(build);
                }
                Box::new(Retimer::new(strategy.clone(), &node, &next, build))
            });
        }
        self
    }
}
