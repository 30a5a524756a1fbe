//! A keyed stream that an operator has taken as its input.

use std::sync::Arc;

use highwater_core::plumbing::{Build, Port};
use highwater_state::Data;
use highwater_time::TimeCharacteristic;

use super::router::MakeCombiner;
use super::stage::KeyedStage;
use super::{KeySelector, KeyedOperator, Origins};
use crate::Stream;
use crate::stream::Input;

/// The order in which an operator sees each key's records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Arrival,
    /// A stream without event time is refused, unless the pipeline follows the clock.
    EventTime,
    EventTimeIfAny,
    /// Also where timestamps are readings of the clock.
    Timestamps,
}

pub struct KeyedInput<T, S: KeySelector<T>> {
    pub(crate) input: Input<S::Routed>,
    pub(crate) selector: Arc<S>,
    pub(crate) combiner: MakeCombiner<S::Input>,
    /// The program's choice.
    pub(crate) order: Option<Order>,
    pub(crate) is_queryable: bool,
}

impl<T: Data, S: KeySelector<T>> KeyedInput<T, S> {
    /// Runs the operator in the order that the program has chosen, or else in the `usual` one.
    pub(crate) fn apply<O: KeyedOperator<S::Key, T>>(
        self,
        usual: Order,
        late: Option<Port<T>>,
        make: impl Fn(&Build<'_>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        self.apply_from(Origins::default(), usual, late, make)
    }

    pub(crate) fn apply_from<O: KeyedOperator<S::Key, T>>(
        self,
        origins: Origins<T, S, O::State>,
        usual: Order,
        late: Option<Port<T>>,
        make: impl Fn(&Build<'_>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        let Self { mut input, selector, order, is_queryable, .. } = self;
        if is_queryable && O::view_types().is_none() {
            input.refuse(
                "it cannot be queried; `queryable` is for process functions, running aggregates, \
                 as-of joins and time windows",
            );
        }
        let (order, has_event_time) = (order.unwrap_or(usual), input.timing.problem().is_none());
        if order == Order::EventTime {
            input.require_event_time();
        }
        if order != Order::Arrival && has_event_time {
            input.hold_results();
        }
        input.apply(late, move |build| {
            let is_ordered = match order {
                Order::Arrival => false,
                Order::Timestamps => true,
                _ => has_event_time && build.settings.time == TimeCharacteristic::Event,
            };
            KeyedStage::new(
                Arc::clone(&selector),
                make(build),
                (is_ordered, is_queryable),
                origins.clone(),
                build,
            )
        })
    }
}

/// An operator that the program is still giving settings to.
pub(crate) struct Unfinished<T, S: KeySelector<T>> {
    pub keyed: KeyedInput<T, S>,
    late: Option<Port<T>>,
    /// Has the pipeline refused if it is left so.
    loose_end: Stream<()>,
}

impl<T: Data, S: KeySelector<T>> Unfinished<T, S> {
    /// `contents` says what then reaches no sink.
    pub fn new(keyed: KeyedInput<T, S>, contents: &'static str) -> Self {
        Self { loose_end: keyed.input.output(Vec::new(), contents), keyed, late: None }
    }

    pub fn refuse(&self, problem: impl Into<String>) {
        self.keyed.input.refuse(problem);
    }

    pub fn split_late(&mut self) -> Stream<T> {
        let (port, late) = self.keyed.input.late_output();
        if self.late.replace(port).is_some() {
            self.refuse("`split_late` was called twice; clone the late stream instead");
        }
        late
    }

    /// Runs the operator in this order, whatever the program has chosen.
    pub fn finish<O: KeyedOperator<S::Key, T>>(
        self,
        order: Order,
        make: impl Fn(&Build<'_>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        self.loose_end.discard();
        KeyedInput { order: None, ..self.keyed }.apply(order, self.late, make)
    }
}
