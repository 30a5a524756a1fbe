//! Decides which records are late.

use std::time::Duration;

use highwater::{Stream, Timestamp, WatermarkStrategy};

use crate::Common;

/// For input that may never end, and so cannot be waited for.
const DEFAULT_LAG: Duration = Duration::from_secs(60);

impl Common {
    /// The records of a source that are readable and on time. The others go to the rejects.
    ///
    /// Judging lateness file by file makes the result the same however the threads interleave. With
    /// a lag, a file that gets more than `max_drift` ahead of the others waits, so that memory does
    /// not grow with the length of the files.
    pub fn on_time<T: Send + 'static>(
        &self,
        records: Stream<T>,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
        max_drift: Duration,
    ) -> Stream<T> {
        let strategy = self.lag_in_force().map_or_else(WatermarkStrategy::none, |lag| {
            let strategy = WatermarkStrategy::bounded_out_of_orderness(lag)
                .with_outliers(self.outliers)
                .with_alignment("input", max_drift);
            self.idle.into_iter().fold(strategy, WatermarkStrategy::with_idleness)
        });
        let (records, unreadable) = records.id("input").split_unreadable();
        let (on_time, late) = records.timestamps(time).watermarks(strategy).split_late_raw();
        self.reject(unreadable, Some(late));
        on_time
    }

    /// There is none if the results can wait for the end of the input.
    pub(crate) fn lag_in_force(&self) -> Option<Duration> {
        let is_pipe = |path: &std::path::PathBuf| {
            path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
        };
        let streams = self.follow || self.outliers > 0 || self.files.iter().any(is_pipe);
        self.lag.or(streams.then_some(DEFAULT_LAG))
    }
}
