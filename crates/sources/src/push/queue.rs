//! The bounded queue between the host program's threads and one partition's reader.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use highwater_core::{ReadStatus, Reader, SourceOutput};
use highwater_time::{BoxError, Timestamp};
use parking_lot::{Condvar, Mutex};

use super::error::Refusal;
use super::positions::{Place, Positions};

pub(crate) struct Queue<T> {
    pub state: Mutex<State<T>>,
    pub has_room: Condvar,
    capacity: usize,
}

pub(crate) struct State<T> {
    records: VecDeque<T>,
    /// How many records have been accepted, ever.
    pub accepted: u64,
    /// How many of those a durable checkpoint covers.
    pub checkpointed: u64,
    pub checkpointed_position: Option<u64>,
    /// Whether no more checkpoints will come.
    pub is_over: bool,
    pub positions: Positions,
    /// At most one for each gap between records, so they are bounded too.
    marks: VecDeque<Marks>,
    watermark: Option<Timestamp>,
    /// The first reason to accept nothing more.
    pub closed_by: Option<Refusal>,
    /// What the thread that fed the queue died of.
    pub panic: Option<Box<dyn Any + Send>>,
    waiting_reader: Option<Waker>,
    /// Async senders, by ticket.
    pub waiting_senders: BTreeMap<u64, Waker>,
    pub tickets: u64,
}

struct Marks {
    after: u64,
    watermark: Option<Timestamp>,
    is_idle: Option<bool>,
}

impl<T> Queue<T> {
    pub fn new(capacity: usize) -> Arc<Self> {
        let state = State {
            records: VecDeque::new(),
            accepted: 0,
            checkpointed: 0,
            checkpointed_position: None,
            is_over: false,
            positions: Positions::default(),
            marks: VecDeque::new(),
            watermark: None,
            closed_by: None,
            panic: None,
            waiting_reader: None,
            waiting_senders: BTreeMap::new(),
            tickets: 0,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            has_room: Condvar::new(),
            capacity: capacity.max(1),
        })
    }

    pub fn room(&self, state: &State<T>) -> usize {
        self.capacity - state.records.len()
    }

    /// Accepts nothing more. What it holds can still be read.
    pub fn close(&self, why: Refusal) {
        let mut state = self.state.lock();
        state.closed_by.get_or_insert(why);
        state.wake_reader();
        self.wake_senders(state);
    }

    /// The job has opened the partition, and earlier runs had read up to `position`.
    pub fn open(&self, position: Option<u64>) {
        let mut state = self.state.lock();
        (state.positions.restored, state.positions.last_read) = (Some(position), position);
        state.checkpointed_position = position;
        self.wake_senders(state);
    }

    pub fn note_checkpoint(&self, place: Place) {
        let mut state = self.state.lock();
        (state.checkpointed, state.checkpointed_position) = (place.count(), place.position());
        self.wake_senders(state);
    }

    pub fn end_checkpoints(&self) {
        let mut state = self.state.lock();
        state.is_over = true;
        self.wake_senders(state);
    }

    // Outside the lock, since a waker may run the host's code.
    fn wake_senders(&self, mut state: parking_lot::MutexGuard<'_, State<T>>) {
        let waiting = std::mem::take(&mut state.waiting_senders);
        drop(state);
        self.has_room.notify_all();
        waiting.into_values().for_each(Waker::wake);
    }
}

impl<T> State<T> {
    pub fn is_closed(&self) -> bool {
        self.closed_by.is_some()
    }

    /// Takes records that there is room for, and returns the number of the last.
    pub fn accept(&mut self, records: impl IntoIterator<Item = T>) -> u64 {
        let before = self.records.len();
        self.records.extend(records);
        self.accepted += (self.records.len() - before) as u64;
        self.wake_reader();
        self.accepted
    }

    pub fn raise_watermark(&mut self, time: Timestamp) {
        if self.watermark < Some(time) {
            self.watermark = Some(time);
            self.mark(|marks| (marks.watermark, marks.is_idle) = (Some(time), None));
        }
    }

    pub fn mark_idle(&mut self, is_idle: bool) {
        self.mark(|marks| marks.is_idle = Some(is_idle));
    }

    fn mark(&mut self, change: impl FnOnce(&mut Marks)) {
        if self.is_closed() {
            return;
        }
        let last = self.marks.pop_back_if(|last| last.after == self.accepted);
        let mut marks =
            last.unwrap_or(Marks { after: self.accepted, watermark: None, is_idle: None });
        change(&mut marks);
        self.marks.push_back(marks);
        self.wake_reader();
    }

    fn taken(&self) -> u64 {
        self.accepted - self.records.len() as u64
    }

    fn wake_reader(&mut self) {
        self.waiting_reader.take().into_iter().for_each(Waker::wake);
    }
}

/// The reading end of a queue. Senders are turned away once it is dropped.
pub(crate) struct Intake<T>(pub Arc<Queue<T>>);

impl<T> Drop for Intake<T> {
    fn drop(&mut self) {
        self.0.close(Refusal::JobIsOver);
    }
}

pub struct QueueReader<T> {
    intake: Intake<T>,
    waker: Waker,
    has_begun: bool,
}

impl<T> QueueReader<T> {
    pub(crate) fn new(intake: Intake<T>, waker: Waker) -> Self {
        Self { intake, waker, has_begun: false }
    }
}

impl<T: Send + 'static> Reader for QueueReader<T> {
    type Item = T;
    type Position = Place;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        self.has_begun = true;
        let mut state = self.intake.0.state.lock();
        if let Some(payload) = state.panic.take() {
            std::panic::resume_unwind(payload);
        }
        if state.closed_by == Some(Refusal::Panicked) {
            return Err(super::PANICKED.into());
        }
        loop {
            let until = state.marks.front().map_or(state.accepted, |marks| marks.after);
            let count = out.room().min((until - state.taken()) as usize);
            let (first, State { records, positions, .. }) = (state.taken() + 1, &mut *state);
            if positions.is_empty() {
                out.extend(records.drain(..count));
            } else {
                let numbered = records.drain(..count).zip(first..);
                out.extend(numbered.filter(|it| positions.admit(it.1)).map(|(record, _)| record));
            }
            let taken = state.taken();
            let Some(marks) = state.marks.pop_front_if(|marks| marks.after == taken) else { break };
            marks.watermark.into_iter().for_each(|time| out.advance_watermark(time));
            match marks.is_idle {
                Some(true) => out.mark_idle(),
                Some(false) => out.mark_active(),
                None => {}
            }
        }
        let status = if !state.records.is_empty() {
            ReadStatus::More
        } else if matches!(state.closed_by, Some(Refusal::Disconnected | Refusal::JobIsOver)) {
            ReadStatus::Disconnected
        } else if state.is_closed() {
            ReadStatus::End
        } else {
            state.waiting_reader = Some(self.waker.clone());
            ReadStatus::Pending
        };
        self.intake.0.wake_senders(state);
        Ok(status)
    }

    fn position(&self) -> Place {
        let state = self.intake.0.state.lock();
        let count = state.taken();
        state.positions.last_read.map_or(Place::Count(count), |last| Place::Own(count, last))
    }

    fn drain(&mut self) -> bool {
        self.intake.0.close(Refusal::Drained);
        true
    }

    fn stop(&mut self) -> bool {
        self.intake.0.close(Refusal::JobIsOver);
        let state = self.intake.0.state.lock();
        // Behind a history, those that have a position can be left for the caller to send again.
        let may_stay = if self.has_begun { 0 } else { state.positions.len() };
        state.records.len() > may_stay || state.closed_by == Some(Refusal::Panicked)
    }
}
