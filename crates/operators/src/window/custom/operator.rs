//! The operator that keeps an accumulator for each of a key's windows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Answer, AnswerTypes, Batch, StateStats};
use highwater_state::Key;
use highwater_state::plumbing::{Deadlines, Slot, Timed, Timeline, in_words};
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use super::assigner::Assign;
use super::trigger::{Trigger, TriggerContext};
use crate::Aggregate;
use crate::keyed::{Context, KeyedOperator};
use crate::window::bounds::Span;
use crate::window::result::{mark_partial, open_windows};
use crate::window::rules::EarlyRounds;
use crate::window::setup::Parts;
use crate::window::{Firing, WindowResult};

pub(super) struct CustomWindows<T, A, Tr> {
    assigner: Arc<dyn Assign<T>>,
    trigger: Arc<Tr>,
    parts: Parts<A>,
    early: EarlyRounds,
    spans: Vec<Span>,
}

/// The names are stored.
#[derive(Serialize, Deserialize)]
pub(super) struct KeyWindows<V, S> {
    /// The key's own watermark, if it has one.
    progress: Timestamp,
    open: Timeline<Window<V, S>>,
    /// Kept for the allowed lateness.
    fired: Timeline<Window<V, S>>,
    #[serde(skip)]
    timers: Timers,
}

/// The timers of a key's open windows, each with its window's last instant and start.
type Timers = BTreeSet<(Timestamp, Timestamp, Timestamp)>;

#[derive(Serialize, Deserialize)]
struct Window<V, S> {
    span: Span,
    /// Empty after a purge.
    acc: Slot<V>,
    trigger: S,
    timer: Option<Timestamp>,
    /// The records since its last early result by their number.
    uncounted: u32,
    has_changed: bool,
    /// Whether a part of it has fired before.
    is_reopened: bool,
}

impl<V, S> Timed for Window<V, S> {
    fn time(&self) -> Timestamp {
        self.span.last
    }
}

impl<V, S: Default> Window<V, S> {
    fn timer_entry(&self) -> Option<(Timestamp, Timestamp, Timestamp)> {
        self.timer.map(|time| (time, self.span.last, self.span.start))
    }

    fn take_timer(&mut self, timers: &mut Timers) {
        self.timer_entry().into_iter().for_each(|entry| _ = timers.remove(&entry));
        self.timer = None;
    }

    fn new(span: Span) -> Self {
        let (acc, trigger, timer, uncounted, has_changed, is_reopened) = Default::default();
        Self { span, acc, trigger, timer, uncounted, has_changed, is_reopened }
    }
}

type Cx<'a, K, T, A> = Context<'a, K, T, WindowResult<K, <A as Aggregate<T>>::Out>>;
type State<T, A, Tr> = KeyWindows<<A as Aggregate<T>>::Acc, <Tr as Trigger<T>>::State>;
type Own<T, A, Tr> = Window<<A as Aggregate<T>>::Acc, <Tr as Trigger<T>>::State>;

impl<T: 'static, A: Aggregate<T>, Tr: Trigger<T>> CustomWindows<T, A, Tr> {
    pub fn new(assigner: Arc<dyn Assign<T>>, trigger: Arc<Tr>, parts: Parts<A>) -> Self {
        Self { assigner, trigger, early: EarlyRounds::new(&parts.rules), parts, spans: Vec::new() }
    }

    fn end(&self, span: Span) -> Timestamp {
        if self.assigner.includes_end() { span.last } else { span.end() }
    }

    fn expiry(&self, time: Timestamp) -> Timestamp {
        time.saturating_add(self.parts.rules.lateness)
    }

    fn timeout(&self) -> Duration {
        self.parts.rules.key_time.map_or(Duration::ZERO, |time| time.timeout)
    }

    /// A key's watermark. The `delayed` one is the stream's, less the timeout. A key is never ahead
    /// of the stream, since its records may be in several partitions.
    fn watermark(&self, progress: Timestamp, delayed: Watermark) -> Watermark {
        let stream = delayed
            .timestamp()
            .filter(|&it| it > Timestamp::MIN)
            .map(|it| it.saturating_add(self.timeout()));
        stream.map_or(delayed, |stream| delayed.max(Watermark::at(progress.min(stream))))
    }

    fn emit<K: Key>(
        &self,
        Window { span, acc, .. }: &Own<T, A, Tr>,
        firing: Firing,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let Some(acc) = acc.get() else { return Ok(()) };
        let (key, value) = (cx.key.clone(), self.parts.aggregate.finish(acc)?);
        let (start, end) = (span.start, self.end(*span));
        cx.out.push(span.last, WindowResult { key, start, end, value, firing });
        Ok(())
    }

    /// Calls the trigger, and does what it says.
    fn ask<K: Key>(
        &self,
        (window, timers): (&mut Own<T, A, Tr>, &mut Timers),
        (ts, fires): (Timestamp, bool),
        cx: &mut Cx<'_, K, T, A>,
        call: impl FnOnce(&mut Tr::State, &mut TriggerContext),
    ) -> Result<(), BoxError> {
        let (bounds, timer) = (window.span.start..self.end(window.span), window.timer);
        let mut said = TriggerContext { window: bounds, ts, timer, fires, purges: false };
        call(&mut window.trigger, &mut said);
        if said.timer != timer {
            window.take_timer(timers);
            window.timer = said.timer.filter(|&time| time < window.span.last);
            timers.extend(window.timer_entry());
        }
        if said.purges && self.parts.rules.marks_final {
            return Err("its trigger has purged a window, so no result is final and whole; call \
                        `each_firing` in place of `final_results` or `mark_final`, or do not purge"
                .into());
        }
        if said.fires {
            self.emit(window, Firing::Early, cx)?;
        }
        if said.purges {
            window.acc = Slot::Empty;
        }
        Ok(())
    }

    /// Makes one window of all that `span` overlaps, and returns its span. There is none if the record
    /// at `ts` is late: it could then start a window that overlaps one that was forgotten.
    fn merge(
        &self,
        all: &mut State<T, A, Tr>,
        (mut span, ts): (Span, Timestamp),
        watermark: Watermark,
    ) -> Option<Span> {
        let holds =
            |it: &Timeline<Own<T, A, Tr>>| it.first_from(ts).is_some_and(|w| w.span.start <= ts);
        if watermark.has_passed(self.expiry(ts)) && !holds(&all.fired) && !holds(&all.open) {
            return None;
        }
        let (aggregate, mut merged) = (&*self.parts.aggregate, None::<Own<T, A, Tr>>);
        for (windows, has_fired) in [(&mut all.fired, true), (&mut all.open, false)] {
            while let Some(next) = windows.take_from(span.start, |it| it.span.start <= span.last) {
                next.timer_entry().into_iter().for_each(|entry| _ = all.timers.remove(&entry));
                span = Span {
                    start: span.start.min(next.span.start),
                    last: span.last.max(next.span.last),
                };
                let is_reopened = has_fired || next.is_reopened;
                let Some(first) = &mut merged else {
                    merged = Some(Window { is_reopened, ..next });
                    continue;
                };
                if let Some(acc) = next.acc.get() {
                    aggregate.merge(first.acc.get_or_insert_with(|| aggregate.create()), acc);
                }
                first.timer = first.timer.into_iter().chain(next.timer).min();
                first.is_reopened |= is_reopened;
            }
        }
        let window = Window { span, ..merged.unwrap_or_else(|| Window::new(span)) };
        if watermark.has_passed(span.last) {
            all.fired.insert(window);
        } else {
            all.timers.extend(window.timer_entry());
            all.open.insert(window);
        }
        Some(span)
    }

    /// Adds a record to one window, and returns whether that still takes any.
    fn add<K: Key>(
        &mut self,
        all: &mut State<T, A, Tr>,
        (span, ts, record): (Span, Timestamp, &T),
        watermark: Watermark,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<bool, BoxError> {
        let span = match self.assigner.merges() {
            true => self.merge(all, (span, ts), watermark),
            false => Some(span).filter(|span| !watermark.has_passed(self.expiry(span.last))),
        };
        let Some(span) = span else { return Ok(false) };
        let has_fired = watermark.has_passed(span.last);
        let windows = if has_fired { &mut all.fired } else { &mut all.open };
        if !windows.range(span.last, span.last).any(|it| it.span == span) {
            windows.insert(Window::new(span));
        }
        let mut same_end = windows.range_mut(span.last, span.last);
        let Some(window) = same_end.find(|it| it.span == span) else { return Ok(false) };
        let aggregate = &*self.parts.aggregate;
        aggregate.add(window.acc.get_or_insert_with(|| aggregate.create()), record, ts);
        if has_fired {
            return self.emit(window, Firing::Update, cx).map(|()| true);
        }
        self.early.note(&mut window.has_changed, cx);
        window.uncounted = window.uncounted.saturating_add(1);
        let is_due = self.parts.rules.early_records.is_some_and(|every| window.uncounted >= every);
        window.uncounted *= u32::from(!is_due);
        self.ask((window, &mut all.timers), (ts, is_due), cx, |state, cx| {
            self.trigger.on_record(state, record, cx)
        })?;
        Ok(true)
    }

    /// Does all that the key's watermark has made due, in order of time, and asks for the next call.
    fn fire<K: Key>(
        &self,
        state: &mut Option<State<T, A, Tr>>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let Some(KeyWindows { progress, open, fired, timers }) = state else { return Ok(()) };
        let (rules, watermark) = (&self.parts.rules, self.watermark(*progress, cx.time.watermark));
        if watermark == Watermark::END {
            timers.clear();
        }
        loop {
            let timer = timers.first().copied().filter(|&(time, ..)| watermark.has_passed(time));
            let is_due = |it: &Own<T, A, Tr>| {
                watermark.has_passed(it.span.last)
                    && timer.is_none_or(|(time, ..)| it.span.last < time)
            };
            if let Some(window) = open.take_first_if(is_due) {
                let firing = if window.is_reopened { Firing::Update } else { rules.on_time() };
                self.emit(&window, firing, cx)?;
                fired.insert(window);
                continue;
            }
            let Some((time, last, start)) = timer else { break };
            let Some(window) = open.range_mut(last, last).find(|it| it.span.start == start) else {
                break;
            };
            window.take_timer(timers);
            self.ask((window, timers), (time, false), cx, |state, cx| {
                self.trigger.on_timer(state, cx)
            })?;
            if let Some(next) = window.timer.filter(|&next| next <= time) {
                let problem = "set a later one";
                return Err(
                    format!("the trigger's timer at {time} set one at {next}; {problem}").into()
                );
            }
        }
        let has_expired = |it: &Own<T, A, Tr>| watermark.has_passed(self.expiry(it.span.last));
        while let Some(window) = fired.take_first_if(has_expired) {
            if rules.fires_at_expiry() {
                self.emit(&window, Firing::Final, cx)?;
            }
        }
        let ends = [
            open.first().map(|it| it.span.last),
            fired.first().map(|it| self.expiry(it.span.last)),
        ];
        // The key's watermark is needed until the stream's has caught up with it.
        let own = Some(*progress).filter(|&time| cx.time.watermark < Watermark::at(time));
        let next = ends.into_iter().chain([timers.first().map(|&(time, ..)| time)]).flatten().min();
        let delayed = |time: Timestamp| {
            if time < *progress { time.saturating_sub(self.timeout()) } else { time }
        };
        match next.map(delayed).or(own) {
            Some(time) => cx.wake_at(time),
            None => *state = None,
        }
        Ok(())
    }
}

impl<K: Key, T: 'static, A: Aggregate<T>, Tr: Trigger<T>> KeyedOperator<K, T>
    for CustomWindows<T, A, Tr>
{
    type State = State<T, A, Tr>;
    type Out = WindowResult<K, A::Out>;

    const EMITS_AT_DEADLINES: bool = true;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        let (rules, windows) = (&self.parts.rules, self.assigner.descriptor());
        let trigger = if rules.has_trigger { " with a trigger" } else { "" };
        // A longer timeout would open windows that have fired.
        let time = rules.key_time.map(|it| format!(" by key within {}", in_words(it.timeout)));
        self.parts.descriptor(&format!("{windows}{trigger}{}", time.unwrap_or_default()))
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.parts.rules.early_interval)
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let all = state.get_or_insert_with(|| KeyWindows {
            progress: Timestamp::MIN,
            open: Timeline::default(),
            fired: Timeline::default(),
            timers: Timers::new(),
        });
        let watermark = self.watermark(all.progress, cx.time.watermark);
        let mut spans = std::mem::take(&mut self.spans);
        if !(self.parts.rules.is_strict && watermark.has_passed(ts)) {
            self.assigner.assign(&record, ts, &mut spans)?;
        }
        let (count, mut added) = (spans.len(), 0);
        for span in spans.drain(..) {
            added += usize::from(self.add(all, (span, ts, &record), watermark, cx)?);
        }
        self.spans = spans;
        if added == 0 && watermark.has_passed(self.expiry(ts)) {
            cx.out.late(ts, record);
        } else if added < count {
            cx.out.partly_late += 1;
        }
        if let Some(time) = self.parts.rules.key_time {
            all.progress = all.progress.max(ts.saturating_sub(time.lag));
        }
        self.fire(state, cx)
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        self.fire(state, cx)
    }

    fn on_clock(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let open =
            state.iter_mut().flat_map(|it| it.open.range_mut(Timestamp::MIN, Timestamp::MAX));
        for window in open {
            if std::mem::take(&mut window.has_changed) {
                self.emit(window, Firing::Early, cx)?;
            }
        }
        Ok(())
    }

    fn restored(&mut self, all: &mut Self::State, now: Timestamp) -> Deadlines {
        all.timers = all.open.iter().filter_map(Window::timer_entry).collect();
        let clock = self.early.next_round(now).filter(|_| all.open.iter().any(|it| it.has_changed));
        Deadlines { event: Some(Timestamp::MIN), clock }
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, Vec<Self::Out>>())
    }

    fn view(&self, key: &K, all: &Self::State) -> Result<Answer, BoxError> {
        let filled = all.open.iter().filter_map(|it| Some((it.span, it.acc.get()?)));
        let finish = |acc| self.parts.aggregate.finish(acc);
        open_windows(key, filled.map(|(span, acc)| (span.start, self.end(span), finish(acc))))
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { open_windows: usual.keys, ..usual }
    }

    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        // A window that merges may have missed a record as far before it as it is long.
        let reach = |it: &Self::Out| it.end.saturating_duration_since(it.start);
        let reach = |it: &Self::Out| reach(it) * u32::from(self.assigner.merges());
        mark_partial(results, |it| it.start <= until.saturating_add(reach(it))).max(until)
    }
}
