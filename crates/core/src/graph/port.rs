//! An operator's output, and the operators that read it.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::flow::{Build, CopyBatch, Inlet, Tee};

type Consumer<T> = Box<dyn Fn(&mut Build<'_>) -> Box<dyn Inlet<T>> + Send>;

pub struct Port<T>(Arc<Mutex<Consumers<T>>>);

struct Consumers<T> {
    all: Vec<Consumer<T>>,
    /// Known once the stream has been cloned, which is the only way to get a second consumer.
    copy: Option<CopyBatch<T>>,
}

impl<T: Send + 'static> Port<T> {
    /// Adds a reader, as a function that makes one instance of it.
    pub fn connect(&self, make: impl Fn(&mut Build<'_>) -> Box<dyn Inlet<T>> + Send + 'static) {
        self.0.lock().all.push(Box::new(make));
    }

    pub fn allow_branches(&self)
    where
        T: Clone,
    {
        self.0.lock().copy = Some(|batch, copy| copy.extend_from_slice(batch));
    }

    /// Makes one instance of all that follows the port within its task.
    pub fn build(&self, build: &mut Build<'_>) -> Box<dyn Inlet<T>> {
        let consumers = self.0.lock();
        let mut others: Vec<_> = consumers.all.iter().map(|make| make(build)).collect();
        match (others.pop(), consumers.copy) {
            (Some(last), Some(copy)) if !others.is_empty() => {
                Box::new(Tee { last, others, copy, spare: Vec::new() })
            }
            (Some(only), _) => only,
            (None, _) => Box::new(None::<Box<dyn Inlet<T>>>),
        }
    }
}

impl<T> Default for Port<T> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Consumers { all: Vec::new(), copy: None })))
    }
}

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
