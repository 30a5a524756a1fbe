//! Erases a generator's type, so that it costs one dynamic call for each batch.

use std::sync::Arc;

use highwater_time::{BoxError, Timestamp, WatermarkContext, WatermarkGenerator};

use crate::saved::{StateWriter, take};

pub(super) trait Policy<T>: Send + Sync {
    fn start(self: Arc<Self>, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>>;
}

impl<T, G: WatermarkGenerator<T>> Policy<T> for G {
    fn start(self: Arc<Self>, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>> {
        Box::new(Running { state: WatermarkGenerator::start(&*self, cx), generator: self })
    }
}

/// A generator together with one partition's state.
pub(crate) trait Tracker<T>: Send {
    /// Shows the generator at least one record, and returns how many. It stops before a record
    /// that is behind the watermark, and after one that has made the context urgent.
    fn scan(&mut self, records: &[(Timestamp, T)], cx: &mut WatermarkContext) -> usize {
        for (index, (ts, record)) in records.iter().enumerate() {
            if (*ts < cx.verdict().floor || cx.is_urgent()) && index > 0 {
                return index;
            }
            self.show(record, *ts, cx);
        }
        records.len()
    }

    /// Shows the generator one record.
    fn show(&mut self, record: &T, ts: Timestamp, cx: &mut WatermarkContext);

    fn tick(&mut self, cx: &mut WatermarkContext);

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError>;

    fn restore(&mut self, saved: &mut &[u8]) -> Result<(), BoxError>;
}

struct Running<G, S> {
    generator: Arc<G>,
    state: S,
}

impl<T, G: WatermarkGenerator<T>> Tracker<T> for Running<G, G::State> {
    #[inline]
    fn show(&mut self, record: &T, ts: Timestamp, cx: &mut WatermarkContext) {
        self.generator.on_event(&mut self.state, record, ts, cx);
    }

    fn tick(&mut self, cx: &mut WatermarkContext) {
        self.generator.on_tick(&mut self.state, cx);
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        state.put::<G::State>(&self.state)
    }

    fn restore(&mut self, saved: &mut &[u8]) -> Result<(), BoxError> {
        take(saved).map(|state| self.state = state)
    }
}
