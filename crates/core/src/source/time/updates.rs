//! What a partition's watermark did within one batch.

use highwater_time::{Progress, Timestamp};

use crate::flow::set_bits;
use crate::watermark::behind;

#[derive(Default)]
pub(crate) struct ProgressUpdates {
    /// Changes of progress, each with the number of on-time records before it.
    pub changes: Vec<(usize, Progress)>,
    /// Where the records are that are behind the watermark, if those are split off.
    pub late: Option<Vec<usize>>,
}

impl ProgressUpdates {
    /// Notes the records of a run that are behind `floor`. Its first has the place `start`.
    #[inline]
    pub fn note_late<T>(&mut self, run: &[(Timestamp, T)], start: usize, floor: Timestamp) {
        let Some(late) = &mut self.late else { return };
        for (number, chunk) in run.chunks(64).enumerate() {
            late.extend(set_bits(behind(chunk, floor)).map(|index| start + 64 * number + index));
        }
    }

    /// Where late records are split off, idleness that ends within a read of so many `records` is
    /// left out. The source could otherwise move on, past records that were found on time.
    pub fn forget_brief_idleness(&mut self, records: usize) {
        let Some(late) = &self.late else { return };
        let early = self.changes.iter_mut().filter(|(at, _)| *at < records - late.len());
        early.for_each(|(_, progress)| progress.idle = false);
    }

    /// Notes a change that follows `records` records, late ones included.
    pub fn change(&mut self, records: usize, progress: Progress) {
        self.changes.push((records - self.late.as_ref().map_or(0, Vec::len), progress));
    }
}
