//! Counts the slices of all keys together, so that a snapshot need not walk them.

use std::collections::BTreeMap;

use highwater_state::plumbing::wait_for;
use highwater_time::{Timestamp, Watermark};

use super::layout::Layout;
use crate::window::bounds::{Span, nanos};

#[derive(Default)]
pub(super) struct SliceCounts {
    pub slices: usize,
    /// For each start of a slice, the last instant of the last window that holds it.
    starts: BTreeMap<Timestamp, Timestamp>,
    /// Most keys open the same slice as the key before them.
    latest: Option<Timestamp>,
}

impl SliceCounts {
    #[inline]
    pub fn open(&mut self, slice: Span, layout: &Layout) {
        self.slices += 1;
        if self.latest.replace(slice.start) != Some(slice.start) {
            let last_window = || layout.last_starting_by(nanos(slice.start)).span().last;
            self.starts.entry(slice.start).or_insert_with(last_window);
        }
    }

    pub fn advance(&mut self, watermark: Watermark) {
        while let Some(first) = self.starts.first_entry()
            && watermark.has_passed(*first.get())
        {
            first.remove();
        }
    }

    /// The end of the next window that holds a slice.
    pub fn waits_for(&self, watermark: Watermark, layout: &Layout) -> Option<Timestamp> {
        let (&start, _) = self.starts.iter().find(|&(_, &last)| !watermark.has_passed(last))?;
        let window = layout.first_ending_after(nanos(start.max(watermark.timestamp()?)));
        wait_for(window.span().last, watermark)
    }
}
