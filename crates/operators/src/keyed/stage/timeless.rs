//! Records for keys that have no deadlines, and so lie in the hash table itself.

use std::slice;
use std::vec::Drain;

use highwater_core::plumbing::Batch;
use highwater_state::Data;
use highwater_state::plumbing::{Deadlines, Inline, LOOKAHEAD, NO_HINT};
use highwater_time::{BoxError, Timestamp};

use super::{KeyedStage, Out};
use crate::keyed::{Context, KeySelector, KeyedOperator, Time};

/// Why a run of records for keys without deadlines has stopped.
enum Stop<R> {
    Done,
    Unforeseen(Timestamp, R),
    /// The state at this place is no longer plain, after a record with this timestamp.
    Leaves(u32, Timestamp),
}

type Timeless<T, S, O> =
    Inline<<S as KeySelector<T>>::Key, <O as KeyedOperator<<S as KeySelector<T>>::Key, T>>::State>;

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> KeyedStage<T, S, O> {
    /// Takes records from the front of `input`, for keys that are mostly without deadlines.
    #[inline(never)]
    pub(super) fn on_timeless_records(
        &mut self,
        input: &mut Batch<S::Routed>,
        out: &mut Out<T, S, O>,
    ) -> Result<(), BoxError> {
        let (mut records, mut hints, time) = (input.drain(..), [NO_HINT; LOOKAHEAD], self.time);
        'batch: while records.len() > 0 {
            if self.look_ahead.is_on(true) {
                self.store.timeless.locate(
                    records.as_slice(),
                    |(_, it)| self.selector.key(it),
                    &mut hints,
                );
            }
            let mut hints = hints.iter();
            while hints.len() > 0 && records.len() > 0 {
                let (table, operator) = (&mut self.store.timeless, &self.operator);
                let may_go_on = match Self::on_known(
                    table,
                    operator,
                    &self.selector,
                    &mut records,
                    &mut hints,
                    &time,
                    out,
                )? {
                    Stop::Done => true,
                    Stop::Unforeseen(ts, routed) => self.on_unforeseen_record(ts, routed, out)?,
                    Stop::Leaves(place, ts) => self.leave_timeless(place, ts, out)?,
                };
                if !may_go_on || out.room() == 0 {
                    break 'batch;
                }
            }
        }
        let mut rest = records.collect();
        input.append(&mut rest);
        Ok(())
    }

    /// With few calls in it, the loop keeps nearly all in registers.
    #[inline(never)]
    fn on_known(
        table: &mut Timeless<T, S, O>,
        operator: &O,
        selector: &S,
        records: &mut Drain<'_, (Timestamp, S::Routed)>,
        hints: &mut slice::Iter<'_, u32>,
        time: &Time,
        out: &mut Out<T, S, O>,
    ) -> Result<Stop<S::Routed>, BoxError> {
        for (&hint, (ts, routed)) in hints.zip(records) {
            let Some((place, (key, state))) = table.find::<S::View>(hint, selector.key(&routed))
            else {
                return Ok(Stop::Unforeseen(ts, routed));
            };
            let emitted = out.records.len();
            let mut cx = Context { key, out, time, wanted: Deadlines::default() };
            if !operator.on_plain_record(state, ts, S::into_record(routed), &mut cx)? {
                return Ok(Stop::Leaves(place, ts));
            } else if out.records.len() > emitted && out.room() == 0 {
                break;
            }
        }
        Ok(Stop::Done)
    }

    #[inline(never)]
    fn leave_timeless(
        &mut self,
        place: u32,
        ts: Timestamp,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        let Some((key, state)) = self.store.timeless.take_at(place) else { return Ok(true) };
        let mut state = Some(state);
        let wanted = self.operator.after_plain_record(&mut state, ts, &self.time)?;
        self.after_timeless_call(key, state, wanted, out)
    }

    /// For a key that has deadlines, or is new.
    #[inline(never)]
    fn on_unforeseen_record(
        &mut self,
        ts: Timestamp,
        routed: S::Routed,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        if let Ok(at) = self.store.find::<S::View>(NO_HINT, self.selector.key(&routed)) {
            return self.on_record(at, (ts, routed), &self.time.clone(), out);
        }
        let ((key, _, record), mut state) = (self.selector.split(routed), None);
        let mut cx = Context { key: &key, out, time: &self.time, wanted: Deadlines::default() };
        self.operator.on_record(&mut state, ts, record, &mut cx)?;
        let wanted = cx.wanted;
        self.after_timeless_call(key, state, wanted, out)
    }

    /// Follows a call for a key that is in neither table.
    #[inline(never)]
    fn after_timeless_call(
        &mut self,
        key: S::Key,
        state: Option<O::State>,
        wanted: Deadlines,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        match state {
            Some(state) if O::is_plain(&state) => self.store.timeless.insert(key, state),
            Some(_) => {
                let at = self.store.insert(key, state);
                return self.after_record(at, wanted, &self.time.clone(), out);
            }
            None => {}
        }
        Ok(true)
    }
}
