//! A crossbeam channel as a source.

use std::task::Waker;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError};
use highwater_core::{Discovery, OpenContext, ReadStatus, Reader, Source, SourceOutput};
use highwater_time::BoxError;

/// A source with one partition: the messages of a crossbeam channel, until its senders are gone.
///
/// Nothing is taken out ahead of time, so what the job has not read when it fails is still in the
/// channel. A drain or a stop reads what is in it at that moment. With checkpoints only a drain ends
/// the input: the loss of the senders stops the job, so that a later one can carry on.
///
/// A channel does not tell whether its senders finished or panicked; [`push`](crate::push()) does.
/// This needs the feature `crossbeam`, which is on by default. In a cluster, each process reads its
/// own channel.
pub fn crossbeam<T>(receiver: Receiver<T>) -> CrossbeamSource<T> {
    CrossbeamSource([Some(receiver)])
}

/// The source that [`crossbeam`] returns.
#[derive(Debug)]
pub struct CrossbeamSource<T>([Option<Receiver<T>>; 1]);

impl<T: Send + 'static> Source for CrossbeamSource<T> {
    type Item = T;
    type Partition = ();
    type Reader = CrossbeamReader<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, ()>) -> Result<(), BoxError> {
        cx.add(());
        Ok(())
    }

    fn open(
        &mut self,
        (): &(),
        _: Option<()>,
        cx: &OpenContext<'_>,
    ) -> Result<CrossbeamReader<T>, BoxError> {
        let records = crate::take_partition(&mut self.0, 0)?;
        let (watched, waker, (watch, requests)) =
            (records.clone(), cx.waker().clone(), crossbeam_channel::bounded(1));
        crate::source_thread().spawn(move || wake_when_ready(&watched, &requests, &waker))?;
        Ok(CrossbeamReader { records, watch, left: usize::MAX })
    }

    fn already_ended(&mut self, (): &(), (): ()) -> Result<(), BoxError> {
        // Senders would otherwise wait for a reader that never comes.
        self.0 = [None];
        tracing::warn!("a channel is not read: {}", crate::ENDED_EARLIER);
        Ok(())
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_local(&self) -> bool {
        true
    }

    fn partition_name(&self, (): &()) -> String {
        "channel".into()
    }
}

/// A crossbeam channel can wake only a thread. This one ends when the reader is dropped.
fn wake_when_ready<T>(records: &Receiver<T>, requests: &Receiver<()>, waker: &Waker) {
    let mut either = Select::new();
    let has_records = either.recv(records);
    either.recv(requests);
    for () in requests {
        // Readiness can be spurious: only a newer request excuses us from waking the reader.
        if either.ready() == has_records || requests.is_empty() {
            waker.wake_by_ref();
        }
    }
}

pub struct CrossbeamReader<T> {
    records: Receiver<T>,
    watch: Sender<()>,
    /// Limited only by a drain or a stop.
    left: usize,
}

impl<T: Send + 'static> Reader for CrossbeamReader<T> {
    type Item = T;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        let is_limited = self.left != usize::MAX;
        while out.room() > 0 && self.left > 0 {
            match self.records.try_recv() {
                Ok(record) => out.emit(record),
                Err(TryRecvError::Empty) if !is_limited => {
                    // If this is full, the thread has a request already.
                    let _ = self.watch.try_send(());
                    return Ok(ReadStatus::Pending);
                }
                Err(_) => {
                    self.left = 0;
                    break;
                }
            }
            self.left -= usize::from(is_limited);
        }
        Ok(if self.left == 0 { ReadStatus::Disconnected } else { ReadStatus::More })
    }

    fn position(&self) {}

    fn drain(&mut self) -> bool {
        self.left = self.records.len();
        true
    }

    fn stop(&mut self) -> bool {
        self.left = self.left.min(self.records.len());
        self.left > 0
    }
}
