//! What every window operator is made from.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use highwater_core::plumbing::Port;
use highwater_state::Data;
use highwater_state::plumbing::in_words;

use super::rules::Rules;
use crate::keyed::{KeyedInput, KeyedOperator, Order};
use crate::stream::Repeats;
use crate::{Aggregate, KeySelector, Stream};

/// A window operator's input and settings, before its kind is known.
pub struct Setup<T, S: KeySelector<T>> {
    pub(crate) keyed: KeyedInput<T, S>,
    pub(crate) late: Option<Port<T>>,
    pub(crate) rules: Rules,
}

/// What one instance of a window operator works with.
pub(crate) struct Parts<A> {
    pub aggregate: Arc<A>,
    pub rules: Rules,
}

impl<A> Parts<A> {
    /// The operator's descriptor. More lateness would update windows that have been forgotten.
    pub fn descriptor<T>(&self, windows: &str) -> String
    where
        A: Aggregate<T>,
    {
        let aggregate = self.aggregate.describe();
        match self.rules.lateness {
            Duration::ZERO => format!("{windows}, for {aggregate}"),
            lateness => {
                format!("{windows} with {} of lateness, for {aggregate}", in_words(lateness))
            }
        }
    }
}

impl<T: Data, S: KeySelector<T>> Setup<T, S> {
    /// The input, the port for late records, and what makes each instance's parts.
    pub(crate) fn finish<A: Send + Sync + 'static>(
        self,
        aggregate: Arc<A>,
    ) -> (KeyedInput<T, S>, Option<Port<T>>, impl Fn() -> Parts<A> + Clone + Send + 'static) {
        let Self { mut keyed, late, rules } = self;
        rules.problem().into_iter().for_each(|problem| keyed.input.refuse(problem));
        keyed.input.hold_results();
        let wants_final = Arc::new(AtomicBool::new(rules.marks_final));
        keyed.input.timing.repeats = (rules.has_early_results()
            || rules.has_trigger
            || !rules.lateness.is_zero())
        .then(|| Repeats {
            window: Arc::clone(&keyed.input.node),
            lateness: rules.lateness,
            cure: "call `final_results` on that window's results",
            wants_final: Some(Arc::clone(&wants_final)),
        });
        let parts = move || Parts {
            aggregate: Arc::clone(&aggregate),
            rules: Rules { marks_final: wants_final.load(Ordering::Relaxed), ..rules },
        };
        (KeyedInput { order: None, ..keyed }, late, parts)
    }

    pub(crate) fn apply<A: Send + Sync + 'static, O: KeyedOperator<S::Key, T>>(
        self,
        order: Order,
        aggregate: Arc<A>,
        make: impl Fn(Parts<A>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        let (keyed, late, parts) = self.finish(aggregate);
        keyed.apply(order, late, move |_| make(parts()))
    }
}
