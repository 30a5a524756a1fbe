//! The windows whose bounds do not depend on the records: tumbling, sliding and calendar windows.

mod calendar;
mod layout;
mod open_spans;
mod panes;
mod pre_aggregator;
mod slice_counts;
mod slices;
mod spilled;
mod totals;

use std::sync::Arc;

use highwater_state::Data;
use highwater_time::TimeCharacteristic;

use super::WindowResult;
use super::setup::Setup;
use crate::keyed::Order;
use crate::{Aggregate, KeySelector, Stream};
pub(super) use calendar::{Period, ZonedPeriods};
pub(super) use layout::Layout;
use panes::Panes;
use pre_aggregator::{PreAggregator, SlicePartials};
use slices::SlicedWindows;

type Results<T, S, A> = Stream<WindowResult<<S as KeySelector<T>>::Key, <A as Aggregate<T>>::Out>>;

/// For windows that do not overlap.
pub(super) fn end_to_end<T: Data, S: KeySelector<T>, A: Aggregate<T>>(
    layout: Layout,
    setup: Setup<T, S>,
    aggregate: A,
) -> Results<T, S, A> {
    let rules = &setup.rules;
    if rules.has_early_results() || !rules.lateness.is_zero() || rules.is_queryable {
        return in_slices(layout, setup, aggregate);
    }
    let aggregate = pre_aggregate(&layout, &setup, aggregate);
    let (keyed, late, parts) = setup.finish(aggregate);
    let selector = keyed.selector;
    keyed
        .input
        .apply(late, move |build| Panes::new(layout.clone(), Arc::clone(&selector), parts(), build))
}

pub(super) fn in_slices<T: Data, S: KeySelector<T>, A: Aggregate<T>>(
    layout: Layout,
    setup: Setup<T, S>,
    aggregate: A,
) -> Results<T, S, A> {
    let aggregate = pre_aggregate(&layout, &setup, aggregate);
    setup.apply(Order::Arrival, aggregate, move |parts| SlicedWindows::new(layout.clone(), parts))
}

/// Has records aggregated before the exchange, where nothing needs to see them one by one.
fn pre_aggregate<T: Data, S: KeySelector<T>, A: Aggregate<T>>(
    layout: &Layout,
    Setup { keyed, rules, .. }: &Setup<T, S>,
    aggregate: A,
) -> Arc<A> {
    let aggregate = Arc::new(aggregate);
    // In both cases a record can be late although the watermark has not passed its slice.
    let is_exacting = rules.is_strict || layout.has_gaps();
    if A::GROWS || rules.has_early_results() || is_exacting || rules.is_queryable {
        return aggregate;
    }
    let parts = (layout.clone(), Arc::clone(&keyed.selector), Arc::clone(&aggregate));
    let has_lateness = !rules.lateness.is_zero();
    keyed
        .input
        .exchange
        .iter()
        .for_each(|exchange| exchange.expect_partials::<SlicePartials<S::Key, A::Acc>>());
    keyed.combiner.get_or_init(|| {
        Box::new(move |build| {
            // In processing time, records get their timestamps only after the exchange.
            let is_wanted = build.settings.shortcuts.combine.is_on(true)
                && build.settings.time != TimeCharacteristic::Processing;
            let (layout, selector, aggregate) = is_wanted.then(|| parts.clone())?;
            Some(Box::new(PreAggregator::new(layout, has_lateness, selector, aggregate, build)))
        })
    });
    aggregate
}
