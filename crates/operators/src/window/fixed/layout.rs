//! Where the windows lie, for the kinds whose bounds do not depend on the records.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use highwater_state::plumbing::nanos_in_words;

use super::calendar::ZonedPeriods;
use crate::stream::NextWindow;
use crate::window::bounds::{Bounds, Nanos, Span, nanos};

/// Never negative. Dividing 64 bits is several times faster than dividing 128.
#[inline]
fn remainder(time: Nanos, length: Nanos) -> Nanos {
    match (i64::try_from(time), i64::try_from(length)) {
        (Ok(time), Ok(length)) => time.rem_euclid(length).into(),
        _ => time.rem_euclid(length),
    }
}

#[derive(Clone, Debug)]
pub(in crate::window) enum Layout {
    Grid { size: Nanos, slide: Nanos, offset: Nanos },
    Calendar(ZonedPeriods),
}

impl Layout {
    pub fn grid(size: Duration, slide: Duration, offset: Duration) -> Self {
        let [size, slide, offset] = [size, slide, offset].map(|length| length.as_nanos() as Nanos);
        Self::Grid { size, slide, offset }
    }

    /// Whether each window starts where the one before it ends.
    pub fn is_end_to_end(&self) -> bool {
        !matches!(self, Self::Grid { size, slide, .. } if size != slide)
    }

    /// Whether some times belong to no window.
    pub fn has_gaps(&self) -> bool {
        matches!(self, Self::Grid { size, slide, .. } if size < slide)
    }

    /// Tells apart the rules for a time zone, by where they put the windows of many years.
    pub fn rules(&self) -> String {
        const YEAR: Nanos = 365 * 86_400 * 1_000_000_000;
        let Self::Calendar(_) = self else { return String::new() };
        let mut hasher = DefaultHasher::new();
        // A change of rules moves the bounds for weeks at least.
        let times = (0..80 * 26).map(|fortnight| fortnight * YEAR / 26);
        times.for_each(|time| self.first_ending_after(time).end.hash(&mut hasher));
        hasher.finish().to_string()
    }

    pub fn descriptor(&self) -> String {
        let (size, slide, offset) = match self {
            Self::Grid { size, slide, offset } => (*size, *slide, offset % slide),
            Self::Calendar(periods) => return periods.descriptor(),
        };
        let windows = if self.is_end_to_end() {
            format!("tumbling windows of {}", nanos_in_words(size))
        } else {
            format!("sliding windows of {} every {}", nanos_in_words(size), nanos_in_words(slide))
        };
        if offset == 0 {
            windows
        } else {
            format!("{windows} offset by {}", nanos_in_words(offset))
        }
    }

    /// The earliest window that holds `time`, or else the next one after it.
    pub fn first_ending_after(&self, time: Nanos) -> Bounds {
        match self {
            Self::Grid { size, slide, offset } => {
                let end = time + slide - remainder(time - offset - size, *slide);
                Bounds { start: end - size, end }
            }
            Self::Calendar(periods) => periods.containing(time),
        }
    }

    #[inline]
    pub fn ending_at(&self, end: Nanos) -> Bounds {
        match self {
            Self::Grid { size, .. } => Bounds { start: end - size, end },
            Self::Calendar(periods) => periods.containing(end - 1),
        }
    }

    /// The window that follows another.
    #[inline]
    pub fn after(&self, window: Bounds) -> Bounds {
        match self {
            Self::Grid { slide, .. } => {
                Bounds { start: window.start + slide, end: window.end + slide }
            }
            Self::Calendar(periods) => periods.containing(window.end),
        }
    }

    pub fn next_window(&self) -> NextWindow {
        let layout = self.clone();
        Arc::new(move |end| {
            let span = layout.after(layout.ending_at(nanos(end))).span();
            span.start..span.end()
        })
    }

    /// The windows that end after `after` and start by `until`, in order.
    pub fn between(&self, after: Nanos, until: Nanos) -> impl Iterator<Item = Bounds> {
        let next = |window: &Bounds| Some(self.after(*window));
        std::iter::successors(Some(self.first_ending_after(after)), next)
            .take_while(move |window| window.start <= until)
    }

    /// The last window that starts at or before `time`.
    pub fn last_starting_by(&self, time: Nanos) -> Bounds {
        match self {
            Self::Grid { size, slide, offset } => {
                let start = time - remainder(time - offset, *slide);
                Bounds { start, end: start + size }
            }
            Self::Calendar(periods) => periods.containing(time),
        }
    }

    /// The longest stretch around `time` in which no window starts or ends.
    pub fn slice_of(&self, time: Nanos) -> Span {
        let (first, last) = (self.first_ending_after(time), self.last_starting_by(time));
        match self {
            Self::Grid { slide, .. } => Bounds {
                start: last.start.max(first.end - slide),
                end: first.end.min(last.start + slide),
            }
            .span(),
            Self::Calendar(_) => first.span(),
        }
    }

    /// An instant of the window or slice that ended at `end` when it was saved. New rules for a time
    /// zone move a day's bounds, but not by half a day.
    pub fn inside_saved(&self, end: Nanos) -> Nanos {
        const HALF_A_DAY: Nanos = 12 * 3_600 * 1_000_000_000;
        // A window that the range of timestamps cuts short keeps its place.
        let is_whole = (HALF_A_DAY + Nanos::from(i64::MIN)..Nanos::from(i64::MAX)).contains(&end);
        end - if is_whole && matches!(self, Self::Calendar(_)) { HALF_A_DAY } else { 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::window::fixed::calendar::Period;

    #[test]
    fn a_saved_day_stays_on_its_date_when_the_zone_changes_its_offset() {
        let days = |zone| Layout::Calendar(ZonedPeriods::new(Period::Day, zone).unwrap());
        let noon = 1_800_000_000_000_000_000 + 4 * 3_600_000_000_000;
        let saved = days("Etc/GMT-1").first_ending_after(noon);
        for now in ["Etc/GMT-2", "Etc/GMT-1", "Etc/GMT+1"].map(days) {
            let restored = now.first_ending_after(now.inside_saved(saved.end));
            assert_eq!(restored, now.first_ending_after(noon));
        }
    }
}
