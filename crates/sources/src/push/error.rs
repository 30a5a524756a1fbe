//! Why a record was not sent.

use std::fmt;

/// A record that a [`PushHandle`](super::PushHandle) did not take. The message says why.
#[derive(Clone, PartialEq, Eq)]
pub struct SendError<T> {
    pub(super) unsent: T,
    pub(super) refusal: Refusal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full,
    /// The position does not rise above this one.
    Position(u64),
    Ended,
    EndedEarlier,
    Drained,
    /// The last handle was dropped.
    Disconnected,
    Panicked,
    JobIsOver,
}

impl<T> SendError<T> {
    /// Whether the partition had no room for a [`try_send`](super::PushHandle::try_send).
    /// Otherwise it will never take this record.
    pub fn is_full(&self) -> bool {
        self.refusal == Refusal::Full
    }

    /// What was not sent.
    pub fn into_inner(self) -> T {
        self.unsent
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.refusal {
            Refusal::Position(last) => &format!(
                "its position is not above {last}, that of the one before; send the records of one \
                 position together, as one list"
            ),
            Refusal::Full => "the partition is full; try again later, or wait with `send`",
            Refusal::Ended => "`end` was called on this partition",
            Refusal::EndedEarlier => crate::ENDED_EARLIER,
            Refusal::Drained => "the job was drained",
            Refusal::Panicked => super::PANICKED,
            Refusal::Disconnected | Refusal::JobIsOver => {
                "the job has stopped or failed; join it to learn why"
            }
        };
        write!(f, "cannot send a record: {why}")
    }
}

// `main` returning an error and `unwrap` both show this form, so it is the message too.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> std::error::Error for SendError<T> {}
