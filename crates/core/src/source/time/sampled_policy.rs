//! Shows a partition's records to its policy, and samples them for the advice on lags.

use highwater_time::{Timestamp, WatermarkContext};

use crate::observe::Disorder;
use crate::watermark::Tracker;

pub(super) struct SampledPolicy<T> {
    pub tracker: Box<dyn Tracker<T>>,
    /// Absent without a strategy, where records may have no timestamps at all.
    pub disorder: Option<Disorder>,
    pub skims: bool,
    pub stamps_clock: bool,
}

impl<T> SampledPolicy<T> {
    /// Takes at least one record, the batch's `place`th, and returns how many. If any but the first
    /// is behind the watermark, then the first is too and the watermark has not moved.
    #[inline]
    pub fn show_run(
        &mut self,
        records: &[(Timestamp, T)],
        place: usize,
        cx: &mut WatermarkContext,
    ) -> usize {
        let ((ts, first), floor) = (&records[0], cx.verdict().floor);
        let Some(disorder) = &mut self.disorder else {
            // The records all have one time or move no watermark, so only late ones need a look.
            if self.stamps_clock {
                self.tracker.show(first, *ts, cx);
            }
            let mut rest = records[1..].iter();
            let behind = (floor > Timestamp::MIN).then(|| rest.position(|it| it.0 < floor));
            return behind.flatten().map_or(records.len(), |index| 1 + index);
        };
        if disorder.until_sample() == 0 {
            disorder.sample(*ts, floor, place);
        }
        let records =
            &records[..records.len().min(if self.skims { disorder.until_sample() } else { 1 })];
        let mut run = 0;
        if *ts < floor && self.skims {
            run = self.tracker.skim_late(records, floor, disorder);
        }
        if run == 0 {
            run = self.tracker.scan(records, cx, disorder);
        }
        disorder.note_passed(run);
        run
    }
}
