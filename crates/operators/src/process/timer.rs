//! The timers that a process function sets.

use highwater_time::Timestamp;

/// A moment at which [`Process::on_timer`](crate::Process::on_timer) is called for a key.
///
/// A key's timers of one kind fire in time order. One that is already due when it is set fires
/// before the key's next record.
///
/// When the input ends, each key's event-time timers fire, and then its processing-time timers,
/// without waiting. So that timers which set themselves again come to an end, these are ignored
/// from then on: an event-time timer later than all the key's records and timers, and any timer
/// set by a processing-time timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timer {
    /// Fires when the watermark is above this time. Its results carry this time, or the last
    /// watermark sent on if that is later. On a stream without timestamps or watermarks, setting
    /// one stops the job with an error.
    EventTime(Timestamp),
    /// Fires when the wall clock reaches this time. Its results carry the timestamp of the call
    /// that set it, or the last watermark sent on if that is later.
    ProcessingTime(Timestamp),
}

impl Timer {
    /// The time it is set for.
    pub fn time(self) -> Timestamp {
        let (Self::EventTime(time) | Self::ProcessingTime(time)) = self;
        time
    }
}
