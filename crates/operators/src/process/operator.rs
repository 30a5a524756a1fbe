//! The operator that calls a process function for records and timers.

use std::sync::Arc;

use highwater_core::plumbing::{Answer, AnswerTypes, Build, StateStats};
use highwater_state::plumbing::{Deadlines, Pages, Slot};
use highwater_state::{Data, Key};
use highwater_time::{BoxError, TimeCharacteristic, Timestamp, Watermark};
use serde::Serialize;

use super::context::Setting;
use super::key_state::{Due, KeyState, Schedule, TimerCount};
use super::near_timers::{NONE, Near, timers};
use super::{Process, ProcessContext, TimeToLive, Timer};
use crate::keyed::{Context, KeyedOperator, Time};
use crate::stream::Timing;

/// A key has `NEAR` places for [timers in its entry](Near).
pub(crate) struct Processor<P, const NEAR: usize> {
    function: Arc<P>,
    time_to_live: Option<TimeToLive>,
    version: u32,
    setting: Setting,
    timers: TimerCount,
}

pub(super) fn descriptor(time_to_live: Option<TimeToLive>, version: u32) -> String {
    // Each key holds the time at which it expires, so the length of that time may change.
    let expiry = match time_to_live {
        None => "",
        Some(TimeToLive::EventTime(_)) => " with a time to live in event time",
        Some(_) => " with a time to live in processing time",
    };
    let version = if version == 0 { String::new() } else { format!(" in version {version}") };
    format!("a process function{expiry}{version}")
}

impl<P, const NEAR: usize> Processor<P, NEAR> {
    pub(super) fn new(
        function: Arc<P>,
        (time_to_live, version): (Option<TimeToLive>, u32),
        timing: &Timing,
        build: &Build<'_>,
    ) -> Self {
        let characteristic = build.settings.time;
        let setting = Setting {
            clock: build.clock.clone(),
            has_timestamps: timing.has_timestamps(characteristic),
            problem: timing.problem().filter(|_| characteristic == TimeCharacteristic::Event),
            discarded_fields: build.settings.discarded_fields().to_vec(),
            pages: Pages::new(&build.storage()),
        };
        Self { function, time_to_live, version, setting, timers: TimerCount::default() }
    }

    /// Follows a record that has used the schedule or needs it, or has left no value.
    #[inline(never)]
    fn after_record<V>(
        &mut self,
        state: &mut Option<KeyState<V, NEAR>>,
        (ts, before): (Timestamp, TimerCount),
        time: &Time,
    ) -> Result<Deadlines, BoxError> {
        if let Some(KeyState { value, schedule, near }) = state {
            if let Some(time_to_live) = self.time_to_live.filter(|_| value.is_some()) {
                Schedule::of(schedule, near).prolong(time_to_live, ts, time.now);
            }
            schedule.iter_mut().for_each(|schedule| schedule.note_record(ts));
        }
        self.after_call(state, before, time)
    }

    /// Frees what the key no longer needs, and returns its deadlines.
    #[inline(never)]
    fn after_call<V>(
        &mut self,
        state: &mut Option<KeyState<V, NEAR>>,
        before: TimerCount,
        time: &Time,
    ) -> Result<Deadlines, BoxError> {
        self.setting.pages.check()?;
        let Some(own) = state else { return Ok(Deadlines::default()) };
        let wanted = own.tidy(time.has_ended());
        self.timers.change(before, own.timers());
        state.take_if(|it| it.value.is_none() && it.schedule.is_none() && wanted.is_empty());
        match &self.setting.problem {
            Some(problem) if wanted.event.is_some() => {
                Err(format!("it set an event-time timer or time to live, so {problem}").into())
            }
            _ => Ok(wanted),
        }
    }

    /// The same, if the key has only a value and near timers. It then returns `true`.
    #[inline(always)]
    fn after_plain_call<V>(
        &mut self,
        state: &mut KeyState<V, NEAR>,
        before: TimerCount,
        wanted: &mut Deadlines,
    ) -> bool {
        let is_plain =
            state.schedule.is_none() && state.value.is_some() && self.time_to_live.is_none();
        if is_plain && NEAR > 0 && self.setting.problem.is_none() {
            self.timers.change(before, state.timers());
            wanted.event = Some(state.near[1]).filter(|&time| time < NONE);
            if wanted.event.is_none() {
                state.near[0] = Timestamp::MIN;
            }
            return true;
        }
        // A function without near timers has set none, if it has no schedule.
        is_plain && NEAR == 0
    }

    /// Handles what is due first in the key's schedule.
    #[inline(never)]
    fn on_scheduled<K: Key, T>(
        &mut self,
        KeyState { value, schedule, near }: &mut KeyState<P::State, NEAR>,
        cx: &mut Context<'_, K, T, P::Out>,
    ) -> Result<(), BoxError>
    where
        P: Process<K, T>,
    {
        let (key, out, time, setting) = (cx.key, &mut cx.out.records, cx.time, &self.setting);
        let plan = Schedule::of(schedule, near);
        match plan.due(time) {
            None => {}
            Some(Due::Value) => *value = None,
            Some(Due::Elements { passed, now }) => {
                plan.collections.expire(&setting.access(key, passed, passed, now))
            }
            Some(Due::Timer(timer, ts)) => {
                if time.has_ended() {
                    plan.extend_horizon_to_timers();
                }
                plan.delete(timer);
                let ts = ts.max(time.floor);
                let mut call = ProcessContext {
                    key,
                    ts,
                    schedule,
                    near,
                    out,
                    time,
                    setting,
                    timer: Some(timer),
                };
                self.function
                    .on_timer(value, timer, &mut call)
                    .map_err(|it| setting.cause_of(it))?;
                if let Some((time_to_live, plan)) = self.time_to_live.zip(schedule.as_mut())
                    && !plan.has_expiry()
                {
                    plan.prolong(time_to_live, ts, time.now);
                }
            }
        }
        Ok(())
    }
}

impl<K: Key, T: Data, P: Process<K, T>, const NEAR: usize> KeyedOperator<K, T>
    for Processor<P, NEAR>
{
    type State = KeyState<P::State, NEAR>;
    type Out = P::Out;

    const MAY_BE_TIMELESS: bool = true;

    fn descriptor(&self) -> String {
        descriptor(self.time_to_live, self.version)
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, P::State>())
    }

    fn view(&self, _: &K, state: &Self::State) -> Result<Answer, BoxError> {
        Ok(state.value.clone().map(|value| Box::new(value) as _))
    }

    #[inline(always)]
    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, P::Out>,
    ) -> Result<(), BoxError> {
        let own = state.get_or_insert_with(|| KeyState::new(None, None));
        let mut before = TimerCount { event: timers(&own.near).len(), processing: 0 };
        if let Some(schedule) = &own.schedule {
            std::hint::cold_path();
            before = own.timers();
            own.value.take_if(|_| schedule.has_expired(ts, cx.time.now));
        }
        let KeyState { value, schedule, near } = own;
        near.iter_mut().take(1).for_each(|latest| *latest = ts.max(*latest));
        let (key, out, time, setting) = (cx.key, &mut cx.out.records, cx.time, &self.setting);
        let mut call = ProcessContext { key, ts, schedule, near, out, time, setting, timer: None };
        self.function.on_record(value, record, &mut call).map_err(|it| setting.cause_of(it))?;
        // A schedule goes only in `after_call`, so this key had none before either.
        if !self.after_plain_call(own, before, &mut cx.wanted) {
            std::hint::cold_path();
            cx.wanted = self.after_record(state, (ts, before), time)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, T, P::Out>,
    ) -> Result<(), BoxError> {
        let Some(own) = state else { return Ok(()) };
        let before = own.timers();
        if NEAR == 0 || own.schedule.is_some() || cx.time.has_ended() || self.time_to_live.is_some()
        {
            cx.apart(|cx| self.on_scheduled(own, cx))?;
        } else if let Some(&due) = own.near.get(1).filter(|&&time| cx.has_passed(time)) {
            let (KeyState { value, schedule, near }, timer) = (&mut *own, Timer::EventTime(due));
            Near(near).delete(due);
            let (key, out, time, setting) = (cx.key, &mut cx.out.records, cx.time, &self.setting);
            let ts = due.max(time.floor);
            let mut call =
                ProcessContext { key, ts, schedule, near, out, time, setting, timer: Some(timer) };
            self.function.on_timer(value, timer, &mut call).map_err(|it| setting.cause_of(it))?;
        }
        if !self.after_plain_call(own, before, &mut cx.wanted) {
            cx.wanted = self.after_call(state, before, cx.time)?;
        }
        Ok(())
    }

    fn is_plain(state: &Self::State) -> bool {
        state.schedule.is_none() && timers(&state.near).is_empty()
    }

    #[inline(always)]
    fn on_plain_record(
        &self,
        state: &mut Self::State,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, P::Out>,
    ) -> Result<bool, BoxError> {
        // Locals, so that nothing is left of them for a function that does not use them.
        let (mut own, value) = (KeyState::<(), NEAR>::new(None, None), &mut state.value);
        let KeyState { schedule, near, .. } = &mut own;
        let (key, out, time, setting) = (cx.key, &mut cx.out.records, cx.time, &self.setting);
        let mut call = ProcessContext { key, ts, schedule, near, out, time, setting, timer: None };
        self.function.on_record(value, record, &mut call).map_err(|it| setting.cause_of(it))?;
        if own.schedule.is_none() && timers(&own.near).is_empty() {
            return Ok(value.is_some());
        }
        own.near.iter_mut().take(1).for_each(|latest| *latest = ts);
        (state.schedule, state.near) = (own.schedule, own.near);
        Ok(false)
    }

    fn after_plain_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        time: &Time,
    ) -> Result<Deadlines, BoxError> {
        self.after_record(state, (ts, TimerCount::default()), time)
    }

    fn restored(&mut self, state: &mut Self::State, _: Timestamp) -> Deadlines {
        self.timers.change(TimerCount::default(), state.timers());
        state.tidy(false)
    }

    fn evicted(&mut self, state: &Self::State) {
        self.timers.change(state.timers(), TimerCount::default());
    }

    fn needs_end(state: &Self::State) -> bool {
        let TimerCount { event, processing } = state.timers();
        event + processing > 0
    }

    fn pages(&self) -> Option<&Pages> {
        Some(&self.setting.pages)
    }

    fn entry<'a>(key: &'a K, state: &'a Self::State) -> impl Serialize {
        (key, state.value.as_ref().map_or(Slot::Empty, Slot::Full), state.stored_schedule())
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        // Nothing waits for deadlines that serve only a time to live.
        let waits_for = usual.waits_for.filter(|_| self.timers.event > 0);
        StateStats { waits_for, timers: self.timers.event + self.timers.processing, ..usual }
    }
}
