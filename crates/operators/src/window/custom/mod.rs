//! Windows of any kind, with a trigger or a time for each key. The built-in kinds alone have faster
//! operators.

mod assigner;
mod operator;
mod trigger;

use std::sync::Arc;

use highwater_state::Data;

use super::WindowResult;
use super::setup::Setup;
use crate::keyed::Order;
use crate::{Aggregate, KeySelector, Stream};
pub(super) use assigner::Assign;
use assigner::OfUser;
pub use assigner::WindowAssigner;
use operator::CustomWindows;
pub use trigger::{NoTrigger, Trigger, TriggerContext};

pub struct Custom<T, Tr> {
    assigner: Arc<dyn Assign<T>>,
    trigger: Tr,
}

impl<T> Custom<T, NoTrigger> {
    pub(super) fn new(assigner: impl Assign<T>) -> Self {
        Self { assigner: Arc::new(assigner), trigger: NoTrigger }
    }

    pub(super) fn of_user(assigner: impl WindowAssigner<Record = T>) -> Self {
        Self::new(OfUser(assigner))
    }
}

impl<T: Data, Tr: Trigger<T>> Custom<T, Tr> {
    pub(crate) fn with_trigger<New>(self, trigger: New) -> Custom<T, New> {
        Custom { assigner: self.assigner, trigger }
    }

    pub(super) fn run<S: KeySelector<T>, A: Aggregate<T>>(
        self,
        mut setup: Setup<T, S>,
        aggregate: A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        let (rules, input) = (setup.rules, &mut setup.keyed.input);
        if rules.max_length.is_some() || rules.may_overlap {
            input.refuse(
                "`max_length` and `allow_overlaps` do not work with `trigger` or `time_per_key`; \
                 leave out one of them",
            );
        }
        rules.key_time.into_iter().for_each(|time| input.delay_watermarks(time.timeout));
        let order = if rules.key_time.is_some() { Order::Arrival } else { Order::EventTime };
        let (assigner, trigger) = (self.assigner, Arc::new(self.trigger));
        let next_window = assigner.next_window();
        let results = setup.apply(order, Arc::new(aggregate), move |parts| {
            CustomWindows::new(Arc::clone(&assigner), Arc::clone(&trigger), parts)
        });
        next_window.into_iter().fold(results, Stream::with_next_window)
    }
}
