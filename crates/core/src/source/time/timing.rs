//! Where a source's timestamps and watermarks come from.

use highwater_time::{Timestamp, WatermarkContext, WatermarkGenerator};

use crate::shortcuts::Switch;
use crate::watermark::WatermarkStrategy;

pub(crate) struct Timing<T> {
    pub strategy: WatermarkStrategy<T>,
    pub heeds_reader: bool,
    pub stamps_clock: bool,
    pub skims: bool,
}

impl<T: 'static> Timing<T> {
    pub fn of_records(strategy: WatermarkStrategy<T>, skim: Switch) -> Self {
        Self { strategy, heeds_reader: true, stamps_clock: false, skims: skim.is_on(true) }
    }

    pub fn of_clock() -> Self {
        Self { strategy: WatermarkStrategy::custom(WallClock), stamps_clock: true, ..Self::none() }
    }

    pub fn none() -> Self {
        Self {
            strategy: WatermarkStrategy::none(),
            heeds_reader: false,
            stamps_clock: false,
            skims: true,
        }
    }
}

impl<T> Clone for Timing<T> {
    fn clone(&self) -> Self {
        Self { strategy: self.strategy.clone(), ..*self }
    }
}

/// The watermark is the greatest reading of the wall clock.
struct WallClock;

impl<T> WatermarkGenerator<T> for WallClock {
    type State = ();

    fn start(&self, _: &mut WatermarkContext) {}

    fn on_record(&self, (): &mut (), _: &T, ts: Timestamp, cx: &mut WatermarkContext) {
        cx.advance_watermark(ts);
    }

    fn on_tick(&self, (): &mut (), cx: &mut WatermarkContext) {
        cx.advance_watermark(cx.now());
    }
}
