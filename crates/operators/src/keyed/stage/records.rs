//! Finds each record's state, and calls the operator.

use std::mem;
use std::vec::Drain;

use highwater_core::plumbing::Batch;
use highwater_state::Data;
use highwater_state::plumbing::{Deadlines, Hints, LOOKAHEAD, NO_HINT};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::{Firing, KeyedStage, Out};
use crate::keyed::{Context, KeySelector, KeyedOperator, Time};

/// How many waiting records are released at a time.
const RUN: usize = 4096;

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> KeyedStage<T, S, O> {
    /// Takes records from the front of `input`. They are `in_order` if they have waited for the
    /// watermark.
    pub(super) fn on_any_records(
        &mut self,
        input: &mut Batch<S::Routed>,
        in_order: bool,
        out: &mut Out<T, S, O>,
    ) -> Result<(), BoxError> {
        self.store.count(input.len());
        if self.store.has_grown()
            && let Some((_, last)) = input.last()
        {
            self.store.note_recent(self.selector.key(last).to_owned());
        }
        if in_order || self.store.is_tiered() {
            self.on_records::<false>(input, in_order, out)?;
        } else if O::MAY_BE_TIMELESS && self.may_be_timeless && self.store.is_mostly_timeless() {
            self.on_timeless_records(input, out)?;
        } else {
            self.on_records::<true>(input, false, out)?;
        }
        Ok(())
    }

    /// The records are `PLAIN` if they are not in order, and no key is on disk.
    #[inline(never)]
    fn on_records<const PLAIN: bool>(
        &mut self,
        input: &mut Batch<S::Routed>,
        in_order: bool,
        out: &mut Out<T, S, O>,
    ) -> Result<(), BoxError> {
        let prefetches = self.operator.prefetches(input.len());
        let (mut records, mut hints, mut time) = (input.drain(..), [NO_HINT; LOOKAHEAD], self.time);
        'batch: while records.len() > 0 {
            if self.look_ahead.is_on(true) {
                self.store.locate(records.as_slice(), |(_, it)| self.selector.key(it), &mut hints);
                for &hint in hints.iter().filter(|_| prefetches) {
                    self.store.peek(hint).into_iter().for_each(|state| O::prefetch(state, false));
                }
            }
            let mut next = 0;
            while next < LOOKAHEAD {
                if PLAIN && O::ADDS_QUICKLY {
                    next = self.add_quickly(&mut records, &hints, next);
                }
                let Some(&hint) = hints.get(next) else { break };
                self.store.prefetch_after(&hints, next);
                next += 1;
                let mut found = None;
                if !PLAIN && let Some((ts, routed)) = records.as_slice().first() {
                    if self.store.is_tiered() {
                        let on_load =
                            &mut |state: &mut _| _ = self.operator.restored(state, time.now);
                        self.store.fetch::<S::View>(hint, self.selector.key(routed), on_load)?;
                    }
                    if in_order {
                        (time.watermark, time.floor) = (Watermark::at(*ts), *ts);
                        found = self.store.find::<S::View>(hint, self.selector.key(routed)).ok();
                        if let Some(at) = found
                            && let Some(deadline) = self.store.take_deadline_before(at, *ts)
                        {
                            // The key may be gone afterwards.
                            found = None;
                            if !self.fire_in_order(at, deadline, Watermark::at(*ts), out)? {
                                break 'batch;
                            }
                        }
                    }
                }
                let Some(record) = records.next() else { break 'batch };
                let at = match found {
                    Some(at) => at,
                    None => self.store.entry::<S::View>(hint, self.selector.key(&record.1)),
                };
                if !self.on_record(at, record, &time, out)? || O::FANS_OUT && out.room() == 0 {
                    break 'batch;
                }
            }
        }
        let mut rest = records.collect();
        input.append(&mut rest);
        Ok(())
    }

    /// Takes the records, from the one of the hint `first` on, that only change their key's state.
    /// Returns the next one's hint. With no call in it, the loop keeps all in registers.
    #[inline(always)]
    fn add_quickly(
        &mut self,
        records: &mut Drain<'_, (Timestamp, S::Routed)>,
        hints: &Hints,
        first: usize,
    ) -> usize {
        let (Self { store, selector, operator, time, .. }, mut next) = (self, first);
        for (&hint, (ts, routed)) in hints[first..].iter().zip(records.as_slice()) {
            store.prefetch_after(hints, next);
            let state = store.hinted::<S::View>(hint, selector.key(routed));
            if !state
                .is_some_and(|it| operator.add_quickly(it, *ts, S::record(routed), time.watermark))
            {
                break;
            }
            next += 1;
        }
        records.take(next - first).for_each(drop);
        next
    }

    /// Returns whether the next record may follow.
    #[inline(always)]
    pub(super) fn on_record(
        &mut self,
        at: u32,
        (ts, routed): (Timestamp, S::Routed),
        time: &Time,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        let (key, state) = self.store.get_mut(at);
        let mut cx = Context { key, out, time, wanted: Deadlines::default() };
        self.operator.on_record(state, ts, S::into_record(routed), &mut cx)?;
        let wanted = cx.wanted;
        if wanted.is_empty() && state.is_some() {
            Ok(true)
        } else if wanted.clock.is_none()
            && wanted.event.is_none_or(|it| !time.watermark.has_passed(it))
        {
            self.store.settle(at, wanted);
            Ok(true)
        } else {
            self.after_record(at, wanted, time, out)
        }
    }

    /// What a record makes due fires before the key's next record.
    #[inline(never)]
    pub(super) fn after_record(
        &mut self,
        at: u32,
        wanted: Deadlines,
        time: &Time,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        let now = if wanted.clock.is_some() { self.clock.now() } else { time.now };
        self.firing =
            Some(Firing { at, wanted, time: Time { now, ..*time }, limit: time.watermark });
        self.fire(out)
    }

    /// Handles the next run of waiting records, and returns whether there was one.
    pub(super) fn release(&mut self, out: &mut Out<T, S, O>) -> Result<bool, BoxError> {
        if self.released.is_empty() && !self.waiting.is_empty() {
            // Records wait in arrival order only if they were saved in the other.
            let up_to = if self.is_ordered { self.time.watermark } else { Watermark::END };
            self.waiting.release(up_to, RUN, &mut self.released)?;
        }
        let mut run = mem::take(&mut self.released);
        let count = run.len();
        if count > 0 {
            self.on_any_records(&mut run, self.is_ordered, out)?;
        }
        self.fuel = self.fuel.saturating_sub(count - run.len());
        self.released = run;
        Ok(count > 0)
    }
}
