//! The operator for session windows.

use std::marker::PhantomData;
use std::time::Duration;

use highwater_core::Data;
use highwater_core::plumbing::{Batch, Operator, Output};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::WindowResult;
use super::session_set::{Burst, SessionSet};
use super::setup::Parts;
use crate::state::{KeySlab, LOOKAHEAD, TimerWheel};
use crate::{Aggregate, KeySelector};

pub(super) struct Sessions<T, S: KeySelector<T>, A: Aggregate<T>> {
    gap: Duration,
    parts: Parts<S, A>,
    watermark: Watermark,
    keys: KeySlab<S::Key, KeyState<A::Acc>>,
    timers: TimerWheel<u32>,
    due: Vec<(Timestamp, u32)>,
    records: PhantomData<fn(T)>,
}

struct KeyState<V> {
    sessions: SessionSet<V>,
    /// The key's one valid timer, never after its first session's end. A session that grows leaves
    /// it alone: it is set anew when it fires too early.
    timer: Timestamp,
}

impl<T, S: KeySelector<T>, A: Aggregate<T>> Sessions<T, S, A> {
    pub fn new(gap: Duration, parts: Parts<S, A>) -> Self {
        Self {
            gap,
            keys: KeySlab::new(parts.hasher.clone()),
            parts,
            watermark: Watermark::at(Timestamp::MIN),
            timers: TimerWheel::new(),
            due: Vec::new(),
            records: PhantomData,
        }
    }

    /// Adds a record that does more than extend its key's only session. Returns `false` if late.
    #[inline(never)]
    fn merge_in(&mut self, at: Option<u32>, record: &T, start: Timestamp, end: Timestamp) -> bool {
        let aggregate = &*self.parts.aggregate;
        let mut state = at.and_then(|at| self.keys.get_mut(at)).map(|(_, state)| state);
        let mut touching = || state.as_mut()?.sessions.take_touching(start, end);
        let mut burst = match touching() {
            Some(burst) => burst,
            None if self.watermark.has_passed(end) => return false,
            None => Burst { start, end, acc: aggregate.create() },
        };
        while let Some(next) = touching() {
            burst.cover(next.start, next.end);
            aggregate.merge(&mut burst.acc, &next.acc);
        }
        burst.cover(start, end);
        aggregate.add(&mut burst.acc, record, start);

        let timer = burst.end;
        if let Some((at, state)) = at.zip(state) {
            state.sessions.insert(burst);
            if timer < state.timer {
                state.timer = timer;
                self.timers.set(timer, at);
            }
        } else {
            let key = self.parts.selector.key(record).into_owned();
            let at = self.keys.insert(key, KeyState { sessions: SessionSet::One(burst), timer });
            self.timers.set(timer, at);
        }
        true
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Operator for Sessions<T, S, A> {
    type In = T;
    type Out = WindowResult<S::Key, A::Out>;
    type Late = T;

    fn process(
        &mut self,
        input: &mut Batch<T>,
        out: &mut Output<Self::Out, T>,
    ) -> Result<(), BoxError> {
        let gap = self.gap;
        let (mut records, mut guesses) = (input.drain(..), [None; LOOKAHEAD]);
        while records.len() > 0 {
            for (guess, (_, record)) in guesses.iter_mut().zip(records.as_slice()) {
                *guess = self.keys.guess(&*self.parts.selector.key(record));
            }
            for (&guess, (ts, record)) in guesses.iter().zip(&mut records) {
                let end = ts.saturating_add(gap);
                let at = self.keys.confirm(guess, &*self.parts.selector.key(&record));
                if let Some((_, state)) = at.and_then(|at| self.keys.get_mut(at))
                    && let SessionSet::One(only) = &mut state.sessions
                    && only.touches(ts, end)
                {
                    only.cover(ts, end);
                    self.parts.aggregate.add(&mut only.acc, &record, ts);
                } else if !self.merge_in(at, &record, ts, end) {
                    out.late(ts, record);
                }
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn resume(&mut self, out: &mut Output<Self::Out, T>) -> Result<bool, BoxError> {
        while out.room() > 0 {
            if self.due.is_empty() {
                self.timers.take_passed(self.watermark, &mut self.due);
                self.due.iter().rev().take(LOOKAHEAD).for_each(|&(_, at)| self.keys.prefetch(at));
            } else if let Some(ahead) = self.due.len().checked_sub(LOOKAHEAD) {
                self.keys.prefetch(self.due[ahead].1);
            }
            let Some((time, at)) = self.due.pop() else { return Ok(true) };
            let Some((key, state)) = self.keys.get_mut(at).filter(|(_, state)| state.timer == time)
            else {
                continue;
            };
            let is_due =
                state.sessions.first_end().is_some_and(|end| self.watermark.has_passed(end));
            let due = if is_due { state.sessions.take_first() } else { None };
            let key = match state.sessions.first_end() {
                Some(next) => {
                    state.timer = next;
                    self.timers.set(next, at);
                    is_due.then(|| key.clone())
                }
                None => self.keys.remove(at).map(|(key, _)| key),
            };
            if let Some((key, Burst { start, end, acc })) = key.zip(due) {
                let value = self.parts.aggregate.finish(&acc)?;
                out.push(end, WindowResult { key, start, end, value });
            }
        }
        Ok(false)
    }
}
