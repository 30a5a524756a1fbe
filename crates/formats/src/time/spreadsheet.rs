//! Reads the day numbers of spreadsheets as local times.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

/// The time that `text` counts in days, with a point or a comma before any fraction.
pub(super) fn local_time(text: &[u8]) -> Option<DateTime> {
    let text = str::from_utf8(text).ok()?.replace(',', ".");
    let days = text.parse::<f64>().ok().filter(|days| (0.0..1e6).contains(days))?;
    // 01:00 has no exact decimal, so a whole second is taken if the last digit allows it.
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(20));
    let (seconds, doubt) = (days * 86_400.0, 86_400.0 / 10_f64.powi(places as i32));
    let seconds = if (seconds - seconds.round()).abs() < doubt { seconds.round() } else { seconds };
    let since = SignedDuration::from_millis((seconds * 1e3).round() as i64);
    date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok()
}
