//! The futures in flight, each in a place with a waker of its own.

use std::collections::BTreeSet;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;

/// One try for some records.
#[derive(Clone)]
pub(super) struct Attempt {
    pub numbers: Range<u64>,
    /// How many came before it.
    pub earlier: u32,
}

pub(super) struct Slots<F> {
    slots: Vec<Slot<F>>,
    free: Vec<usize>,
    /// The start and the place of each future in flight.
    started: BTreeSet<(Duration, usize)>,
    woken: Arc<Woken>,
}

struct Slot<F> {
    future: Pin<Box<Option<F>>>,
    attempt: Option<(Duration, Attempt)>,
    waker: Waker,
}

struct Woken {
    places: Mutex<Vec<usize>>,
    thread: Waker,
}

struct SlotWaker(Arc<Woken>, usize);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.places.lock().push(self.1);
        self.0.thread.wake_by_ref();
    }
}

impl<F: Future> Slots<F> {
    pub fn new(thread: Waker) -> Self {
        let woken = Arc::new(Woken { places: Mutex::default(), thread });
        Self { slots: Vec::new(), free: Vec::new(), started: BTreeSet::new(), woken }
    }

    pub fn in_flight(&self) -> usize {
        self.started.len()
    }

    pub fn oldest_start(&self) -> Option<Duration> {
        self.started.first().map(|&(start, _)| start)
    }

    /// Returns the future's output if it is ready at once.
    pub fn start(&mut self, future: F, attempt: &Attempt, now: Duration) -> Option<F::Output> {
        if self.free.is_empty() {
            let waker = Arc::new(SlotWaker(Arc::clone(&self.woken), self.slots.len())).into();
            self.free.push(self.slots.len());
            self.slots.push(Slot { future: Box::pin(None), attempt: None, waker });
        }
        let place = *self.free.last()?;
        self.slots[place].future.set(Some(future));
        let output = self.slots[place].poll();
        if output.is_none() {
            self.free.pop();
            self.slots[place].attempt = Some((now, attempt.clone()));
            self.started.insert((now, place));
        }
        output
    }

    pub fn has_woken(&self) -> bool {
        !self.woken.places.lock().is_empty()
    }

    pub fn take_woken(&self) -> Vec<usize> {
        std::mem::take(&mut *self.woken.places.lock())
    }

    pub fn poll(&mut self, place: usize) -> Option<(F::Output, Attempt)> {
        self.slots[place]
            .poll()
            .zip(Some(place))
            .and_then(|(it, place)| Some((it, self.end(place)?)))
    }

    /// Drops a future that has run for `timeout`.
    pub fn cancel_overdue(&mut self, timeout: Duration, now: Duration) -> Option<Attempt> {
        let &(_, place) = self.started.first().filter(|it| it.0.saturating_add(timeout) <= now)?;
        self.slots[place].future.set(None);
        self.end(place)
    }

    fn end(&mut self, place: usize) -> Option<Attempt> {
        let (start, attempt) = self.slots[place].attempt.take()?;
        self.started.remove(&(start, place));
        self.free.push(place);
        Some(attempt)
    }
}

impl<F: Future> Slot<F> {
    #[inline]
    fn poll(&mut self) -> Option<F::Output> {
        let future = self.future.as_mut().as_pin_mut()?;
        let Poll::Ready(output) = future.poll(&mut Context::from_waker(&self.waker)) else {
            return None;
        };
        self.future.set(None);
        Some(output)
    }
}
