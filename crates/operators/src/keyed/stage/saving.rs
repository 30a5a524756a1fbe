//! The stage's part in checkpoints.

use highwater_state::plumbing::{Listing, NO_HINT, SavedRuns, StateReader, StateWriter, Store};
use highwater_state::{Data, Key};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::{KeyedStage, fit};
use crate::aggregate::in_places;
use crate::keyed::{KeySelector, KeyedOperator, saved};

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> KeyedStage<T, S, O> {
    fn layout(&self) -> u64 {
        self.storage.layout::<Self>((self.operator.descriptor(), self.operator.deadline_settings()))
    }

    pub(super) fn save_all(
        &mut self,
        state: &mut StateWriter,
    ) -> Result<Option<Listing>, BoxError> {
        let mut listing = Listing::new(&self.storage);
        self.waiting.list(&mut listing)?;
        self.operator.pages().map_or(Ok(()), |pages| pages.list(&mut listing))?;
        self.store.begin_snapshot()?;
        let is_ahead = self.is_ordered && self.time.watermark < Watermark::at(self.highest);
        let highest = is_ahead.then_some(self.highest);
        saved::save::<T, S, O>(&self.selector, &self.store, &self.waiting, highest, state)?;
        let has_segments = self.store.is_tiered() || !listing.is_empty();
        Ok(has_segments.then(|| listing.with_layout(self.layout())))
    }

    pub(super) fn restore_all(&mut self, from: &StateReader<'_>) -> Result<(), BoxError> {
        let descriptor = self.operator.descriptor();
        let layout = if from.manifests.is_empty() { 0 } else { self.layout() };
        let Self { selector, operator, store, waiting, storage, .. } = self;
        let runs = SavedRuns { manifests: from.manifests, storage };
        let is_usable =
            runs.have_layout(layout) && store.agrees_with(&runs)? && waiting.agrees_with(&runs)?;
        if is_usable {
            store.reopen(&runs)?;
        }
        if let Some(pages) = operator.pages() {
            pages.restore::<S::Key>(&runs, is_usable)?;
            // Only a tiered store looks after its pages.
            if pages.is_in_use() {
                store.ensure_tier()?;
            }
        }
        let add = &mut |key, state| {
            add_key(store, operator, (key, state), (self.may_be_timeless, self.time.now));
            if !store.has_grown() {
                return Ok(());
            }
            // What this reads back was written now, with the aggregates in their new places.
            in_places(&descriptor, &descriptor, || fit(store, operator))
        };
        let migration = self.origins.migrations.iter().find(|(old, _)| old == from.descriptor);
        let (records, highest) = in_places(from.descriptor, &descriptor, || match migration {
            Some((_, read)) => read(selector, from, &runs, add),
            None if is_usable => saved::restore::<T, S, O>(selector, from, add),
            None => saved::restore_whole::<T, S, O>(selector, from, &runs, add),
        })?;
        self.highest = highest;
        waiting.restore((&runs, is_usable), records)
    }

    /// Takes in some of the seeds.
    #[cold]
    pub(super) fn seed(&mut self) -> Result<(), BoxError> {
        let Some((seeds, seat)) = self.origins.seeds.as_ref().zip(self.seat.as_ref()) else {
            return Ok(());
        };
        let (some, is_last) = seeds.lock().draw(seat);
        self.seat.take_if(|_| is_last);
        let Self { store, operator, .. } = self;
        for (key, state) in some {
            // A later seed replaces an earlier one, which may be on disk.
            if store.look_up(&key, &mut |_| {})?.is_some() {
                let at = store.entry::<S::Key>(NO_HINT, &key);
                *store.get_mut(at).1 = Some(state);
            } else {
                add_key(store, operator, (key, state), (self.may_be_timeless, self.time.now));
            }
        }
        fit(store, operator)
    }
}

fn add_key<K: Key, T, O: KeyedOperator<K, T>>(
    store: &mut Store<K, O::State>,
    operator: &mut O,
    (key, mut state): (K, O::State),
    (may_be_timeless, now): (bool, Timestamp),
) {
    let wanted = operator.restored(&mut state, now);
    if may_be_timeless && !store.is_tiered() && O::is_plain(&state) {
        store.timeless.insert(key, state);
    } else {
        let at = store.insert(key, Some(state));
        store.settle(at, wanted);
    }
    store.count(1);
}
