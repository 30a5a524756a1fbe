//! The way into a chain of operators.

use std::any::Any;

use highwater_time::{BoxError, Progress, Timestamp, Watermark};

use super::Step;

pub type Batch<T> = Vec<(Timestamp, T)>;

/// Records that were aggregated before an exchange. Only the operator behind it knows their form.
pub type Partials = Box<dyn Any + Send>;

/// What travels between batches, in order with them.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Progress(Progress),
    /// The first signal of a job that starts from a checkpoint. Like a barrier, it passes a task
    /// only once it has come on every channel.
    Restored(Progress),
    /// All that came before is in the checkpoint with this number, and nothing that comes after.
    Barrier(u64),
    /// A partition has ended with this watermark. Which ones an operator sees on the way
    /// to the end is a matter of timing, but none is above the highest of these.
    Highest(Timestamp),
}

impl Signal {
    pub(crate) fn progress(self) -> Option<Progress> {
        match self {
            Self::Progress(progress) | Self::Restored(progress) => Some(progress),
            Self::Barrier(_) | Self::Highest(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// All that was delivered has gone through.
    Drained,
    /// Work is left, because an output is full or the step has used up its share.
    Held,
}

/// The first of a chain of operators. It owns the rest.
pub trait Inlet<T>: Send {
    /// Takes a batch and the signal that follows it, and leaves an empty buffer in its place.
    /// Only a drained inlet may be given more.
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>);

    /// Takes a batch of partials, which comes after the batch just delivered and before its signal.
    fn deliver_partials(&mut self, _: Partials) {
        unreachable!("an exchange has a combiner only if an operator follows it directly")
    }

    /// Once drained, gives a caller without a buffer the one it delivered, which is still in cache.
    fn reclaim(&mut self, _: &mut Batch<T>) {}

    /// Whether the fate of a record can depend on which of these watermarks came before it.
    fn tells_apart(&self, _earlier: Watermark, _later: Watermark) -> bool {
        true
    }

    /// Works on what was delivered, the end of the chain first, without blocking.
    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError>;

    /// Ends a step: partly filled batches leave now.
    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError>;
}

/// A branch that is not there is always drained.
impl<T> Inlet<T> for Option<Box<dyn Inlet<T>>> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        match self {
            Some(inlet) => inlet.deliver(batch, signal),
            None => batch.clear(),
        }
    }

    fn tells_apart(&self, earlier: Watermark, later: Watermark) -> bool {
        self.as_ref().is_some_and(|inlet| inlet.tells_apart(earlier, later))
    }

    fn reclaim(&mut self, batch: &mut Batch<T>) {
        self.iter_mut().for_each(|inlet| inlet.reclaim(batch));
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.as_mut().map_or(Ok(Flow::Drained), |inlet| inlet.drain(step))
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.as_mut().map_or(Ok(()), |inlet| inlet.flush(step))
    }
}

impl Flow {
    /// The flow of two branches together.
    pub fn and(self, other: Self) -> Self {
        if self == Self::Drained { other } else { self }
    }
}

/// Hands `take` the records at the ascending `indices`. The others keep their order.
pub fn take_out<T>(
    records: &mut Batch<T>,
    indices: impl ExactSizeIterator<Item = usize>,
    take: impl FnMut((Timestamp, T)),
) {
    if indices.len() > 0 {
        let (mut indices, mut position) = (indices.peekable(), 0..);
        let is_named =
            |_: &mut _| position.next().is_some_and(|at| indices.next_if_eq(&at).is_some());
        records.extract_if(.., is_named).for_each(take);
    }
}

/// Moves an emptied buffer to a holder that has none.
pub(crate) fn hand_back<T>(emptied: &mut Batch<T>, holder: &mut Batch<T>) {
    if holder.capacity() == 0 && emptied.is_empty() {
        std::mem::swap(emptied, holder);
    }
}

/// The places of the records that were picked, without a branch, from 64.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl ExactSizeIterator<Item = usize> + Clone {
    (0..bits.count_ones()).map(move |_| {
        let lowest = bits.trailing_zeros();
        bits &= bits - 1;
        lowest as usize
    })
}
