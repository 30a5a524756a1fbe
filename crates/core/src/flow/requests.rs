//! What passes between a job's owner, its tasks and its checkpoints, outside the channels.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use highwater_inspect::CheckpointSnapshot;
use highwater_state::plumbing::Listing;
use highwater_time::BoxError;
use parking_lot::Mutex;

use crate::checkpoint::Part;
use crate::connector::Helpers;
use crate::connector::Receipts;
use crate::network::ControlMessage;
use crate::observe::{Instance, Totals};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Sender};

#[derive(Default)]
pub(crate) struct Requests {
    /// Every thread's.
    pub wakers: Vec<Waker>,
    pub helpers: Option<Arc<Helpers>>,
    pub drain: AtomicBool,
    /// Tells every task to end where it is.
    pub stop: Arc<AtomicBool>,
    /// How many watermark ticks have been asked for, outside the interval.
    pub ticks: AtomicU64,
    /// The tasks that the end of the input has not gone through yet. Process 0 counts each other
    /// process as one more.
    pub unfinished: AtomicUsize,
    /// The sources that have yet to look at their input. Sinks wait for them, so that one source's
    /// records do not replace an output in a run that another source refuses.
    pub undiscovered: std::sync::atomic::AtomicUsize,
    /// Present in a job with checkpoints.
    pub coordinator: Option<(Sender<Event>, Waker)>,
    /// Present in a cluster.
    pub control_thread: Option<(crossbeam_channel::Sender<ControlMessage>, Waker)>,
    /// The checkpoint for which sources are to send a barrier.
    pub barrier: AtomicU64,
    /// Set before the barrier after which sources read no more.
    pub is_last_barrier: AtomicBool,
    /// The job is to stop, or its input has ended, so no checkpoint waits for receipts any more.
    pub is_ending: std::sync::atomic::AtomicBool,
    pub receipts: Receipts,
    /// The latest checkpoint of this run that is durable.
    pub durable: AtomicU64,
    /// The latest checkpoint that sinks and sources have also acted on.
    pub completed: Mutex<Option<CheckpointSnapshot>>,
}

pub(crate) type Notice = Box<dyn FnOnce() -> Result<(), BoxError> + Send>;

/// A message to the coordinator of checkpoints.
pub(crate) enum Event {
    /// The owner wants a checkpoint, and perhaps the job to stop with it.
    Wanted {
        is_last: bool,
    },
    /// From process 0: a checkpoint begins, and later it is durable.
    Begin {
        number: u64,
        is_last: bool,
    },
    Durable,
    /// From another process, which will also answer with `Committed`.
    ShareWritten(String),
    Saved(Part),
    /// An instance has state in segments, and will answer with `Listed`.
    WillList,
    Listed(Box<(Part, Listing)>),
    Counted(Totals),
    /// To be called in the name of this node, once the checkpoint is durable.
    WhenDurable(usize, Notice),
    /// A sink will answer with `Committed` once the checkpoint is durable.
    Prepared {
        can_roll_back: bool,
    },
    /// The barrier has gone through a task.
    Passed,
    Committed,
}

impl Requests {
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Acquire)
    }

    pub fn stop_all(&self) {
        self.stop.store(true, Ordering::Release);
        self.wake_all();
    }

    pub fn set_ending(&self) {
        self.is_ending.store(true, Ordering::Release);
        self.wake_all();
    }

    /// A source's first discovery has returned.
    pub fn note_discovery(&self) {
        let left = &self.undiscovered;
        if left.load(Ordering::Acquire) > 0 && left.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wake_all();
        }
    }

    pub fn wake_all(&self) {
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }

    pub fn tell(&self, event: Event) {
        // The coordinator is gone only once the job is stopping.
        if let Some((events, waker)) = &self.coordinator
            && events.send(event).is_ok()
        {
            waker.wake_by_ref();
        }
    }

    /// Sends a note to other processes, if there are any.
    pub fn post(&self, note: ControlMessage) {
        if let Some((notes, waker)) = &self.control_thread
            && notes.send(note).is_ok()
        {
            waker.wake_by_ref();
        }
    }

    /// Adds an instance's counts, as they stand at a barrier, to the checkpoint.
    pub fn count(&self, instance: &Instance) {
        let totals = instance.counters.totals();
        if totals != Totals::default() {
            self.tell(Event::Counted(totals));
        }
    }
}
