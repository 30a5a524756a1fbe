//! Reads one key's state from a running job.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use highwater_state::Key;
use highwater_state::plumbing::{KeyHasher, owner_of};

use super::control::Control;
use crate::observe::{Answer, AnswerTypes, Mailbox, Reply};

/// Reads the state `V` of an operator's keys `K`, from any thread.
/// [`JobHandle::state`](crate::JobHandle::state) makes one.
///
/// The key's worker answers between two batches. Records that wait for the watermark are not yet in
/// the state, and state that no checkpoint covers is computed again after a crash.
pub struct StateQuery<K, V> {
    mailboxes: Arc<[Arc<Mailbox>]>,
    hasher: KeyHasher,
    workers: usize,
    patience: Duration,
    types: PhantomData<fn(K) -> V>,
}

/// Why a key's state could not be read.
#[derive(Clone, PartialEq, Eq)]
pub struct QueryError {
    message: String,
    process: Option<usize>,
}

impl QueryError {
    fn new(message: impl fmt::Display) -> Self {
        Self { message: format!("cannot read the state: {message}"), process: None }
    }

    /// If another process of the cluster has the key, its number.
    pub fn process(&self) -> Option<usize> {
        self.process
    }
}

impl<K: Key, V: 'static> StateQuery<K, V> {
    pub(super) fn new(control: &Control, id: &str) -> Result<Self, QueryError> {
        let node = control.nodes.iter().find(|node| node.id().is_some_and(|own| own == id));
        let node =
            node.ok_or_else(|| QueryError::new(format_args!("no operator has the id {id:?}")))?;
        let mailboxes: Arc<[_]> = node.mailboxes.lock().iter().cloned().collect();
        let Some(first) = mailboxes.first() else {
            let advice = "call `queryable` after its `key_by`";
            return Err(QueryError::new(format_args!("{node} takes no queries; {advice}")));
        };
        if first.types != AnswerTypes::of::<K, V>() {
            let [key, value] = first.types.names;
            return Err(QueryError::new(format_args!(
                "ask {node} with the types `{key}` and `{value}`"
            )));
        }
        let settings = &control.settings;
        let (hasher, workers, patience) =
            (settings.hasher(), settings.workers, settings.stall_after);
        Ok(Self { mailboxes, hasher, workers, patience, types: PhantomData })
    }

    /// The key's state, or `None` if it has none. It blocks until the key's worker has answered, and
    /// fails if that takes as long as `Pipeline::stall_after`.
    pub fn get(&self, key: K) -> Result<Option<V>, QueryError> {
        let stuck =
            || Err("the key's worker is busy or stuck; the job's explanation says why".into());
        typed(self.ask(key)?.wait(self.patience.max(Duration::from_secs(1))).unwrap_or_else(stuck))
    }

    /// Like [`get`](Self::get), without blocking the thread and with no limit in time, on any runtime.
    pub fn get_async(
        &self,
        key: K,
    ) -> impl Future<Output = Result<Option<V>, QueryError>> + Send + use<K, V> {
        let reply = self.ask(key);
        async move {
            let reply = reply?;
            typed(std::future::poll_fn(|cx| reply.poll(cx.waker())).await)
        }
    }

    /// The number of the process that has the key. It is 0 outside a cluster, and may be another
    /// after a restart.
    pub fn process_of(&self, key: &K) -> usize {
        self.instance_of(key) / self.workers
    }

    fn instance_of(&self, key: &K) -> usize {
        owner_of(self.hasher.hash(key), self.mailboxes[0].place.1)
    }

    fn ask(&self, key: K) -> Result<Arc<Reply>, QueryError> {
        let (instance, process) = (self.instance_of(&key), self.process_of(&key));
        let mailbox = self.mailboxes.iter().find(|mailbox| mailbox.place.0 == instance);
        mailbox.map(|mailbox| mailbox.ask(Box::new(key))).ok_or_else(|| QueryError {
            process: Some(process),
            ..QueryError::new(format_args!("process {process} has this key; ask there"))
        })
    }
}

fn typed<V: 'static>(outcome: Result<Answer, String>) -> Result<Option<V>, QueryError> {
    Ok(outcome.map_err(QueryError::new)?.and_then(|state| state.downcast().ok()).map(|it| *it))
}

impl<K, V> Clone for StateQuery<K, V> {
    fn clone(&self) -> Self {
        Self { mailboxes: Arc::clone(&self.mailboxes), hasher: self.hasher.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for StateQuery<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateQuery").finish_non_exhaustive()
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `main` returning an error and `unwrap` both show this form, so it is the message too.
impl fmt::Debug for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for QueryError {}
