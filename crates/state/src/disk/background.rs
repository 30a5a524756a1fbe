//! Work that runs on a thread of its own, or in a test job a few turns later.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use highwater_time::BoxError;
use parking_lot::Mutex;

/// In a test job, work is done when it has been asked for this often.
const TURNS: u32 = 3;

/// It should give up once the flag is set.
type Work<T> = Box<dyn FnOnce(&AtomicBool) -> Result<T, BoxError> + Send>;

/// Dropping it cancels the work, and waits for its thread.
pub(super) struct Background<T> {
    shared: Arc<Shared<T>>,
    thread: Option<JoinHandle<()>>,
    asked: AtomicU32,
}

struct Shared<T> {
    work: Mutex<Option<Work<T>>>,
    outcome: OnceLock<Result<T, Arc<dyn Error + Send + Sync>>>,
    is_cancelled: AtomicBool,
}

impl<T> Shared<T> {
    /// Does the work, or waits for the thread that is doing it.
    fn finish(&self) -> Result<&T, BoxError> {
        let outcome = self.outcome.get_or_init(|| {
            let work = self.work.lock().take().expect("only this call takes the work");
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&self.is_cancelled)));
            let panicked = |_| Err("it panicked while its state was written to disk".into());
            outcome.unwrap_or_else(panicked).map_err(Arc::from)
        });
        outcome.as_ref().map_err(|error| Arc::clone(error).into())
    }
}

impl<T: Send + Sync + 'static> Background<T> {
    pub fn start(on_thread: bool, work: Work<T>) -> Self {
        let mut this = Self::new(Some(work), OnceLock::new());
        let (shared, builder) = (Arc::clone(&this.shared), thread::Builder::new());
        // If no thread can be had, the work is done as in a test job.
        let spawn =
            || builder.name("highwater-disk".into()).spawn(move || _ = shared.finish()).ok();
        this.thread = on_thread.then(spawn).flatten();
        this
    }

    pub fn done(value: T) -> Self {
        Self::new(None, OnceLock::from(Ok(value)))
    }

    fn new(
        work: Option<Work<T>>,
        outcome: OnceLock<Result<T, Arc<dyn Error + Send + Sync>>>,
    ) -> Self {
        let shared = Shared { work: Mutex::new(work), outcome, is_cancelled: false.into() };
        Self { shared: Arc::new(shared), thread: None, asked: 0.into() }
    }

    pub fn is_done(&self) -> bool {
        self.shared.outcome.get().is_some()
            || self.thread.is_none() && self.asked.fetch_add(1, Relaxed) >= TURNS
    }

    pub fn wait(&self) -> Result<&T, BoxError> {
        self.shared.finish()
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.shared.is_cancelled.store(true, Relaxed);
        // The work catches its own panics.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
