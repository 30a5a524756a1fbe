//! What every window operator is made from.

use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;
use highwater_core::plumbing::{KeyHasher, Operator, Port};

use highwater_time::Clock;

use super::rules::Rules;
use crate::state::in_words;
use crate::stream::Input;
use crate::{Aggregate, Stream};

/// A window operator's input and settings, before its kind is known.
pub struct Setup<T, S> {
    pub(crate) input: Input<T>,
    pub(crate) selector: Arc<S>,
    pub(crate) late: Option<Port<T>>,
    pub(crate) rules: Rules,
}

/// What one instance of a window operator works with.
pub(crate) struct Parts<S, A> {
    pub selector: Arc<S>,
    pub aggregate: Arc<A>,
    pub hasher: KeyHasher,
    pub rules: Rules,
    pub clock: Clock,
}

impl<S, A> Parts<S, A> {
    /// The operator's shape. More lateness would update windows that have been forgotten.
    pub fn shape<T>(&self, windows: &str) -> String
    where
        A: Aggregate<T>,
    {
        let aggregate = self.aggregate.shape();
        match self.rules.lateness {
            Duration::ZERO => format!("{windows}, for {aggregate}"),
            lateness => {
                format!("{windows} with {} of lateness, for {aggregate}", in_words(lateness))
            }
        }
    }
}

impl<T: Data, S: Send + Sync + 'static> Setup<T, S> {
    pub(crate) fn apply<A: Send + Sync + 'static, O: Operator<In = T, Late = T>>(
        self,
        aggregate: A,
        make: impl Fn(Parts<S, A>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        let (selector, aggregate) = (self.selector, Arc::new(aggregate));
        let rules = self.rules;
        rules.problem().into_iter().for_each(|problem| self.input.refuse(problem));
        self.input.apply(self.late, move |build| {
            let (selector, aggregate) = (Arc::clone(&selector), Arc::clone(&aggregate));
            make(Parts {
                selector,
                aggregate,
                hasher: KeyHasher::new(build.settings),
                rules,
                clock: build.clock.clone(),
            })
        })
    }
}
