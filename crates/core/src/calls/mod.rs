//! Makes an async call for each record, and keeps watermarks and checkpoints right meanwhile.

mod backlog;
mod slots;
mod stage;

use std::sync::Arc;
use std::time::Duration;

use highwater_time::BoxError;

pub use stage::CallStage;

/// The program's async function.
pub trait Call<T>: Send + Sync + 'static {
    type Future: Future + Send + 'static;
    /// What becomes of a record.
    type Out: Send + 'static;

    fn start(&self, records: impl Iterator<Item = T>) -> Self::Future;

    /// Adds a result for each record to `results`.
    fn finish(
        &self,
        output: <Self::Future as Future>::Output,
        results: &mut Vec<Self::Out>,
    ) -> Result<(), BoxError>;

    /// What becomes of a record whose calls have all failed. Without that, the job fails.
    fn give_up(&self, record: &T, error: &BoxError) -> Option<Self::Out>;
}

/// Runs some work inside the program's runtime.
pub type Enter = Arc<dyn Fn(&mut dyn FnMut()) + Send + Sync>;
pub type ErrorTest = Arc<dyn Fn(&BoxError) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct CallRules {
    pub concurrency: usize,
    /// The most records in one call.
    pub batch: usize,
    pub is_ordered: bool,
    pub timeout: Duration,
    pub retries: u32,
    pub first_wait: Duration,
    pub may_retry: Option<ErrorTest>,
    pub enter: Option<Enter>,
}
