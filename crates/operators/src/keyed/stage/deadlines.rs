//! Calls the operator for the keys that are due.

use highwater_state::Data;
use highwater_state::plumbing::Deadlines;
use highwater_time::{BoxError, Timestamp, Watermark};

use super::{Firing, KeyedStage, Out, just_after};
use crate::keyed::{Context, KeySelector, KeyedOperator, Time};

#[derive(Clone, Copy)]
pub(super) enum Due {
    /// Deadlines in event time.
    Passed,
    /// Those on the wall clock, or the visits at the end of the input.
    Others,
}

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> KeyedStage<T, S, O> {
    /// Fires a key's deadlines from this one up to `limit`. Returns whether it got that far.
    pub(super) fn fire_in_order(
        &mut self,
        at: u32,
        deadline: Timestamp,
        limit: Watermark,
        out: &mut Out<T, S, O>,
    ) -> Result<bool, BoxError> {
        let wanted = Deadlines { event: Some(deadline), clock: None };
        let time = Time { watermark: Watermark::at(self.time.floor), ..self.time };
        self.firing = Some(Firing { at, wanted, time, limit });
        self.fire(out)
    }

    /// Calls the operator until the `firing` key has nothing due. Returns whether it got that far.
    #[inline(never)]
    pub(super) fn fire(&mut self, out: &mut Out<T, S, O>) -> Result<bool, BoxError> {
        while let Some(Firing { at, wanted, time, limit }) = &mut self.firing {
            let (key, state) = self.store.get_mut(*at);
            let event = wanted.event.filter(|&it| limit.has_passed(it));
            let is_on_clock = wanted.clock.is_some_and(|it| it <= time.now || time.has_ended());
            if state.is_none() || event.is_none() && !is_on_clock {
                self.store.settle(*at, *wanted);
                self.firing = None;
            } else if out.room() == 0 || self.fuel == 0 {
                return Ok(false);
            } else {
                self.fuel -= 1;
                if let Some(deadline) = event {
                    (time.deadline, wanted.event) = (deadline, None);
                    if !time.watermark.has_passed(deadline) {
                        (time.watermark, time.floor) =
                            (Watermark::at(just_after(deadline)), deadline);
                    }
                } else {
                    wanted.clock = None;
                }
                let mut cx = Context { key, out, time, wanted: *wanted };
                match event {
                    Some(_) => self.operator.on_due(state, &mut cx)?,
                    None => self.operator.on_clock(state, &mut cx)?,
                }
                *wanted = cx.wanted;
            }
        }
        Ok(true)
    }

    /// Fires deadlines in event time while there is room, and returns whether none is left.
    #[inline(never)]
    pub(super) fn fire_passed(&mut self, out: &mut Out<T, S, O>) -> Result<bool, BoxError> {
        let (mut time, up_to) = (self.time, self.store.firing_limit(self.time.watermark));
        let prefetches = self.look_ahead.is_on(self.operator.prefetches_when_due());
        let (is_in_order, floor) = (self.is_ordered && !time.has_ended(), time.floor);
        while out.room() > 0 && self.fuel > 0 {
            let Some((deadline, at)) = self.store.next_due(up_to, O::next_deadline) else {
                return Ok(!self.store.is_tiered() || !self.load(Due::Passed)?);
            };
            if is_in_order {
                time.watermark = Watermark::at(just_after(deadline).max(floor));
                time.floor = deadline.max(floor);
            }
            if prefetches {
                self.store.upcoming(5).into_iter().for_each(|state| O::prefetch(state, false));
                self.store.upcoming(2).into_iter().for_each(|state| O::prefetch(state, true));
            }
            // One call at a time, so that results leave roughly in order.
            let (key, state) = self.store.get_mut(at);
            (time.deadline, self.fuel) = (deadline, self.fuel - 1);
            let mut cx = Context { key, out, time: &time, wanted: Deadlines::default() };
            self.operator.on_due(state, &mut cx)?;
            let wanted = cx.wanted;
            self.store.settle(at, wanted);
        }
        Ok(false)
    }

    /// Loads some of the keys on disk that are due, and returns whether there may have been any.
    #[cold]
    pub(super) fn load(&mut self, due: Due) -> Result<bool, BoxError> {
        let Time { watermark, now, .. } = self.time;
        if matches!(due, Due::Others) && self.time.has_ended() {
            self.store.begin_last_visits(&mut |state| self.operator.evicted(state))?;
        }
        let on_load = &mut |state: &mut _| _ = self.operator.restored(state, now);
        let count = match due {
            Due::Passed => self.store.load_due(watermark, on_load)?,
            Due::Others if self.time.has_ended() => self.store.load_left(on_load)?,
            Due::Others => self.store.load_due_on_clock(now, on_load)?,
        };
        self.fuel = self.fuel.saturating_sub(count);
        Ok(count > 0)
    }

    /// The next key that is due on the wall clock or, once the input has ended, is left.
    pub(super) fn next_firing(&mut self) -> Option<Firing> {
        let (time, mut wanted) = (self.time, Deadlines::default());
        let at = if time.has_ended() {
            wanted.event = Some(Timestamp::MAX);
            self.store.next_left()?
        } else {
            wanted.clock = Some(time.now);
            self.store.next_due_on_clock(time.now)?
        };
        Some(Firing { at, wanted, time, limit: time.watermark })
    }
}
