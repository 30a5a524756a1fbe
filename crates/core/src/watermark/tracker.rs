//! Erases a generator's type, so that it costs one dynamic call for each batch.

use std::sync::Arc;

use highwater_state::plumbing::{StateWriter, take};
use highwater_time::{BoxError, Timestamp, WatermarkContext, WatermarkGenerator};

use crate::flow::set_bits;
use crate::observe::Disorder;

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
    fn scan(
        &mut self,
        records: &[(Timestamp, T)],
        cx: &mut WatermarkContext,
        disorder: &mut Disorder,
    ) -> usize {
        let mut index = 0;
        while let Some((ts, record)) = records.get(index) {
            if (*ts < cx.verdict().floor || cx.is_urgent()) && index > 0 {
                break;
            }
            let floor = cx.verdict().floor;
            let trusted = self.show(record, *ts, cx);
            disorder.see(*ts, trusted, floor);
            index += 1;
            if self.skips_climbs() && *ts >= cx.verdict().floor && !cx.is_urgent() {
                let climbed = disorder.climb(*ts, &records[index..]);
                index += climbed;
                if climbed > 0 {
                    continue;
                }
            }
            if let Some(last) = self.ignores_up_to().filter(|_| !cx.is_urgent())
                && let Some((first, measured)) = disorder.ignores()
            {
                let first = first.max(cx.verdict().floor);
                index += count_within(&records[index..], first, last.min(measured));
            }
        }
        index
    }

    /// Passes over the records at the front that the generator would ignore, late or not, and
    /// returns how many.
    fn skim_late(
        &self,
        records: &[(Timestamp, T)],
        floor: Timestamp,
        disorder: &mut Disorder,
    ) -> usize {
        let Some((first, measured)) = disorder.ignores() else { return 0 };
        let may_skim = first <= floor && !disorder.has_suspects();
        let Some(last) = self.ignores_up_to().filter(|_| may_skim) else { return 0 };
        let mut passed = 0;
        for chunk in records.chunks(64) {
            let chunk = &chunk[..count_within(chunk, Timestamp::MIN, last.min(measured))];
            let bits = behind(chunk, floor);
            disorder.see_late(set_bits(bits).map(|index| chunk[index].0));
            passed += chunk.len();
            if chunk.len() < 64 || bits == 0 {
                break;
            }
        }
        passed
    }

    fn ignores_up_to(&self) -> Option<Timestamp> {
        None
    }

    fn skips_climbs(&self) -> bool {
        false
    }

    /// Shows the generator one record, and returns the time that it was shown.
    fn show(&mut self, record: &T, ts: Timestamp, cx: &mut WatermarkContext) -> Timestamp;

    fn tick(&mut self, cx: &mut WatermarkContext);

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError>;

    fn restore(&mut self, saved: &mut &[u8], discarded: &[String]) -> Result<(), BoxError>;
}

/// A bit for each of up to 64 records that is behind `floor`. No branch could foresee which are.
#[inline]
pub(crate) fn behind<T>(records: &[(Timestamp, T)], floor: Timestamp) -> u64 {
    records.iter().rev().fold(0, |bits, (ts, _)| bits << 1 | u64::from(*ts < floor))
}

/// How many records at the front are from `first` to `last`.
#[inline(always)]
fn count_within<T>(records: &[(Timestamp, T)], first: Timestamp, last: Timestamp) -> usize {
    let offset = |time: Timestamp| time.as_nanos().wrapping_sub(first.as_nanos()) as u64;
    let is_outside = |(ts, _): &(Timestamp, T)| offset(*ts) > offset(last);
    if first > last || records.first().is_some_and(is_outside) {
        return 0;
    } else if offset(last) == u64::MAX {
        return records.len();
    }
    let (eights, rest) = records.as_chunks::<8>();
    for (number, eight) in eights.iter().enumerate() {
        if let Some(index) = eight.iter().position(is_outside) {
            return 8 * number + index;
        }
    }
    8 * eights.len() + rest.iter().position(is_outside).unwrap_or(rest.len())
}

struct Running<G, S> {
    generator: Arc<G>,
    state: S,
}

impl<T, G: WatermarkGenerator<T>> Tracker<T> for Running<G, G::State> {
    #[inline]
    fn show(&mut self, record: &T, ts: Timestamp, cx: &mut WatermarkContext) -> Timestamp {
        self.generator.on_record(&mut self.state, record, ts, cx);
        ts
    }

    #[inline]
    fn ignores_up_to(&self) -> Option<Timestamp> {
        self.generator.ignores_up_to(&self.state)
    }

    #[inline]
    fn skips_climbs(&self) -> bool {
        self.generator.skips_climbs()
    }

    fn tick(&mut self, cx: &mut WatermarkContext) {
        self.generator.on_tick(&mut self.state, cx);
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        state.put::<G::State>(&self.state)
    }

    fn restore(&mut self, saved: &mut &[u8], discarded: &[String]) -> Result<(), BoxError> {
        take(saved, discarded).map(|state| self.state = state)
    }
}
