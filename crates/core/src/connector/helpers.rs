//! Lets workers that have nothing else to do take on a part of a reader's work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use parking_lot::RwLock;

/// With more readers than this at once, each holds memory for work that nobody is free to do.
const MOST_OFFERS: usize = 4;

/// Work that any thread can do a piece of.
pub trait SharedWork: Send + Sync {
    /// Does one short piece, and says whether there was any.
    fn help(&self) -> bool;
}

/// The workers of a job. A reader must get on without them, since all may be busy.
#[derive(Debug)]
pub struct Helpers {
    offers: RwLock<Vec<Weak<dyn SharedWork>>>,
    has_offers: AtomicBool,
    /// Each with whether it has found nothing to do.
    workers: Vec<(Waker, AtomicBool)>,
}

impl Helpers {
    pub(crate) fn new(workers: &[Waker]) -> Self {
        let workers = workers.iter().map(|waker| (waker.clone(), AtomicBool::new(true))).collect();
        Self { offers: RwLock::default(), has_offers: AtomicBool::new(false), workers }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.workers.len()
    }

    /// Has them help until `work` is dropped. False says that they have enough to do.
    pub fn offer(&self, work: Weak<dyn SharedWork>) -> bool {
        let mut offers = self.offers.write();
        offers.retain(|offer| offer.strong_count() > 0);
        let has_room = offers.len() < MOST_OFFERS;
        offers.extend(has_room.then_some(work));
        self.has_offers.store(true, Relaxed);
        has_room
    }

    /// Says that there is another piece to do.
    pub fn wake_one(&self) {
        let idle = self
            .workers
            .iter()
            .find(|(_, is_idle)| is_idle.load(Relaxed) && is_idle.swap(false, Relaxed));
        idle.into_iter().for_each(|(waker, _)| waker.wake_by_ref());
    }

    /// Has this worker do a piece, and says whether there was any.
    pub(crate) fn help(&self, worker: usize) -> bool {
        let Some((_, is_idle)) = self.workers.get(worker).filter(|_| self.has_offers.load(Relaxed))
        else {
            return false;
        };
        is_idle.store(false, Relaxed);
        let offer = |index: usize| self.offers.read().get(index % MOST_OFFERS)?.upgrade();
        let has_helped =
            (worker..worker + MOST_OFFERS).filter_map(offer).any(|work: Arc<_>| work.help());
        is_idle.store(!has_helped, Relaxed);
        has_helped
    }
}
