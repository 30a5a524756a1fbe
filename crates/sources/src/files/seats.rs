//! Bounds how many files of a source hold a descriptor and buffers at once.
//!
//! A file without a seat is still read in its turn, as one that waited would hold back the
//! watermark or be taken for idle. It is put away when its worker turns to another file: until then
//! the runtime may ask where its records came from.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

const SEATS: usize = 32;

pub(super) struct Seats<F> {
    /// Each seat is a clone of this.
    taken: Mutex<Arc<()>>,
    standing: Mutex<HashMap<ThreadId, Weak<F>>>,
}

/// It is given back when dropped.
pub(super) struct Seat {
    _counted: Arc<()>,
}

impl<F> Seats<F> {
    pub fn new() -> Self {
        Self { taken: Mutex::default(), standing: Mutex::default() }
    }

    pub fn take(&self) -> Option<Seat> {
        let taken = self.taken.lock();
        (Arc::strong_count(&taken) <= SEATS).then(|| Seat { _counted: taken.clone() })
    }

    /// Makes `file` this worker's file without a seat, and returns the one to put away.
    pub fn stand(&self, file: &Arc<F>) -> Option<Arc<F>> {
        let before = self.standing.lock().insert(thread::current().id(), Arc::downgrade(file));
        before?.upgrade().filter(|before| !Arc::ptr_eq(before, file))
    }
}
