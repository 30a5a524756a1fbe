//! The link of a chain that makes the calls.
//!
//! It takes all the input that is on its way, so that a barrier never waits behind slow calls. To keep
//! that little, it pauses the sources that feed it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use highwater_state::Data;
use highwater_time::{BoxError, Progress, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::slots::{Attempt, Slots};
use super::{Call, CallRules};
use crate::error::Located;
use crate::flow::{Batch, Build, Flow, Inlet, Signal, StateHandle, Step};
use crate::observe::{Instance, Meter, Node, StateStats};

/// Beyond so many batches, the input waits, and a barrier behind it.
const MOST_BATCHES: usize = 64;
/// A worker that comes later than this to a timeout has been busy with other steps.
const PUNCTUAL: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The names are stored.
#[derive(Serialize, Deserialize)]
enum Entry<T> {
    /// Comes before a process's records: its number, and the watermark that it had sent on.
    Process(usize, Option<Watermark>),
    Record(Timestamp, T),
}

pub struct CallStage<T, C: Call<T>> {
    call: Arc<C>,
    rules: CallRules,
    backlog: Backlog<T, C::Out>,
    slots: Slots<C::Future>,
    /// By when they are due, and their first record.
    retries: BTreeMap<(Duration, u64), Attempt>,
    results: Vec<C::Out>,
    /// Any but a watermark. It passes at once.
    signal: Option<Signal>,
    out: Batch<C::Out>,
    next: Box<dyn Inlet<C::Out>>,
    instance: Instance,
    meter: Meter,
    state_handle: Option<StateHandle>,
    /// For the one instance in each process that gets records: that process, and how many there are.
    place: Option<(usize, usize)>,
    batch_size: usize,
    /// Since when it has kept its sources paused.
    paused_at: Option<Duration>,
    worked_at: Duration,
    /// The time that does not count towards timeouts, because the worker was elsewhere.
    excused: Duration,
}

impl<T: Data, C: Call<T>> CallStage<T, C> {
    pub fn new(
        (call, rules): (Arc<C>, CallRules),
        node: &Arc<Node>,
        next: Box<dyn Inlet<C::Out>>,
        build: &mut Build<'_>,
    ) -> Self {
        let settings = build.settings;
        Self {
            state_handle: StateHandle::new(node, "operator", "an async map".into(), build),
            place: (build.instance == 0).then(|| (settings.process(), settings.processes())),
            batch_size: settings.batch_size,
            slots: Slots::new(build.waker()),
            backlog: Backlog::new(),
            retries: BTreeMap::new(),
            results: Vec::new(),
            signal: None,
            out: Vec::new(),
            instance: node.new_instance(),
            meter: node.operator_metrics.add_meter(),
            paused_at: None,
            worked_at: Duration::ZERO,
            excused: Duration::ZERO,
            call,
            rules,
            next,
        }
    }

    /// So many records keep all calls busy.
    fn enough(&self) -> usize {
        self.batch_size.max(self.rules.concurrency.saturating_mul(self.rules.batch))
    }

    fn most_held(&self) -> usize {
        self.enough().saturating_mul(MOST_BATCHES)
    }

    fn can_start(&self, now: Duration) -> bool {
        let has_retry = self.retries.keys().next().is_some_and(|&(due, _)| due <= now);
        self.slots.in_flight() < self.rules.concurrency
            && (has_retry || self.backlog.uncalled() > 0)
    }

    fn next_timeout(&self) -> Option<Duration> {
        self.slots
            .oldest_start()
            .map(|start| (start + self.excused).saturating_add(self.rules.timeout))
    }

    /// Polls, cancels and starts calls. Returns how many records it has made a first call for.
    fn make_calls(&mut self, now: Duration) -> Result<usize, BoxError> {
        for place in self.slots.take_woken() {
            if let Some((output, attempt)) = self.slots.poll(place) {
                self.finish(output, attempt, now)?;
            }
        }
        while let Some(attempt) = self.slots.cancel_overdue(self.rules.timeout, now - self.excused)
        {
            self.fail(
                attempt,
                format!("no answer came within {:?}", self.rules.timeout).into(),
                now,
            )?;
        }
        let mut called = 0;
        for _ in 0..self.batch_size {
            if !self.can_start(now) {
                break;
            }
            let retry = self.retries.first_entry().filter(|first| first.key().0 <= now);
            let attempt = retry.map(|first| first.remove()).unwrap_or_else(|| {
                let numbers = self.backlog.next_call(self.rules.batch);
                called += (numbers.end - numbers.start) as usize;
                Attempt { numbers, earlier: 0 }
            });
            let records = self.backlog.records(attempt.numbers.clone()).map(|(_, it)| it.clone());
            if let Some(output) =
                self.slots.start(self.call.start(records), &attempt, now - self.excused)
            {
                self.finish(output, attempt, now)?;
            }
        }
        Ok(called)
    }

    fn finish(
        &mut self,
        output: <C::Future as Future>::Output,
        attempt: Attempt,
        now: Duration,
    ) -> Result<(), BoxError> {
        if let Err(error) = self.call.finish(output, &mut self.results) {
            return self.fail(attempt, error, now);
        }
        self.complete(&attempt)
    }

    fn complete(&mut self, Attempt { numbers, .. }: &Attempt) -> Result<(), BoxError> {
        let (records, results) = (numbers.end - numbers.start, self.results.len());
        if results as u64 != records {
            let advice = "return one for each record, in their order";
            return Err(
                format!("a call for {records} records gave {results} results; {advice}").into()
            );
        }
        for (number, result) in numbers.clone().zip(self.results.drain(..)) {
            self.backlog.complete(number, result, self.rules.is_ordered);
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, attempt: Attempt, cause: BoxError, now: Duration) -> Result<(), BoxError> {
        let (CallRules { retries, first_wait, may_retry, .. }, earlier) =
            (&self.rules, attempt.earlier);
        if earlier < *retries && may_retry.as_ref().is_none_or(|may_retry| may_retry(&cause)) {
            let wait = first_wait.saturating_mul(2_u32.saturating_pow(earlier));
            let due = now.saturating_add(wait.min(LONGEST_WAIT.max(*first_wait)));
            self.retries
                .insert((due, attempt.numbers.start), Attempt { earlier: earlier + 1, ..attempt });
            return Ok(());
        }
        for (_, record) in self.backlog.records(attempt.numbers.clone()) {
            let Some(result) = self.call.give_up(record, &cause) else {
                let tries =
                    if earlier == 0 { "once".into() } else { format!("{} times", earlier + 1) };
                let advice =
                    "; mend that, allow more `retries`, or take such records with `split_failures`";
                return Err(Box::new(Located {
                    place: format!("a call has failed {tries}"),
                    cause,
                    advice,
                }));
            };
            self.results.push(result);
        }
        self.complete(&attempt)
    }

    /// Takes back this process's records, and returns how far the watermark may go before them.
    fn restore(&mut self, progress: Progress) -> Result<Progress, BoxError> {
        let (Some(handle), mut sent) = (&mut self.state_handle, progress.watermark) else {
            return Ok(progress);
        };
        handle.restore(|state| {
            let (Some((own, processes)), mut is_own) = (self.place, false) else { return Ok(()) };
            for entry in state.entries::<Entry<T>>() {
                match entry? {
                    Entry::Process(process, watermark) => {
                        is_own = process % processes == own;
                        sent = if is_own { sent.min(watermark) } else { sent };
                    }
                    Entry::Record(ts, record) if is_own => {
                        self.backlog.extend([(ts, record)].into_iter())
                    }
                    Entry::Record(..) => {}
                }
            }
            Ok(())
        })?;
        self.backlog.sent = progress;
        if !self.backlog.is_empty() {
            self.backlog.sent = Progress { watermark: sent, idle: false };
            self.backlog.mark(progress);
        }
        Ok(self.backlog.sent)
    }

    fn save(&self, step: &Step<'_>) -> Result<(), BoxError> {
        let Some(handle) = &self.state_handle else { return Ok(()) };
        handle.save(step, |state| {
            if let Some((process, _)) = self.place.filter(|_| self.backlog.len > 0) {
                state
                    .put::<Entry<T>>(&Entry::<()>::Process(process, self.backlog.sent.watermark))?;
            }
            self.backlog
                .all()
                .try_for_each(|(ts, it)| state.put::<Entry<T>>(&Entry::Record(ts, it)))
        })
    }

    fn pause_sources(&mut self, step: &Step<'_>) {
        let has_enough =
            self.backlog.uncalled() > self.enough() || self.backlog.span() > self.most_held() / 2;
        if has_enough == self.paused_at.is_some() {
            return;
        }
        self.paused_at = has_enough.then(|| step.clock.elapsed());
        let mut upstream = BTreeSet::from([self.instance.index]);
        while let Some(index) = upstream.pop_last() {
            step.nodes[index].pause(has_enough);
            upstream.extend(step.nodes[index].inputs());
        }
        if !has_enough {
            step.requests.wake_all();
        }
    }

    /// Does one round of work, and returns whether there was any.
    fn work(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        step.running = Some(self.instance.index);
        self.next.reclaim(&mut self.out);
        if let Some(mut signal) = self.signal.take() {
            match &mut signal {
                Signal::Restored(progress) => *progress = self.restore(*progress)?,
                Signal::Barrier(_) => self.save(step)?,
                _ => {}
            }
            self.next.deliver(&mut self.out, Some(signal));
            return Ok(true);
        }
        let (now, mut called) = (step.clock.elapsed(), Ok(0));
        let away = now - std::mem::replace(&mut self.worked_at, now);
        if self.slots.has_woken()
            && self.next_timeout().is_some_and(|due| due.saturating_add(PUNCTUAL) < now)
        {
            self.excused += away;
        }
        let has_calls = self.can_start(now)
            || self.slots.has_woken()
            || self.next_timeout().is_some_and(|due| due <= now);
        self.meter.enter(self.backlog.uncalled(), &mut step.laps);
        match self.rules.enter.clone().filter(|_| has_calls) {
            Some(enter) => enter(&mut || called = self.make_calls(now)),
            None if has_calls => called = self.make_calls(now),
            None => {}
        }
        let progress = self.backlog.take(self.batch_size, &mut self.out);
        self.meter.leave(called?, self.out.len(), &mut step.laps);
        progress.into_iter().for_each(|progress| self.meter.set_progress(progress, &step.laps));
        let has_output = !self.out.is_empty() || progress.is_some();
        if has_output {
            self.next.deliver(&mut self.out, progress.map(Signal::Progress));
        }
        Ok(has_calls || has_output)
    }
}

impl<T: Data, C: Call<T>> Inlet<T> for CallStage<T, C> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        self.backlog.extend(batch.drain(..));
        match signal {
            Some(Signal::Progress(progress)) => self.backlog.mark(progress),
            other => self.signal = other,
        }
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        while self.next.drain(step)? == Flow::Drained && step.has_fuel() {
            if !self.work(step)? {
                let has_slot = self.slots.in_flight() < self.rules.concurrency;
                let retry = self.retries.keys().next().map(|&(due, _)| due).filter(|_| has_slot);
                self.next_timeout().into_iter().chain(retry).for_each(|due| step.wake_at(due));
                let is_full = self.backlog.span() > self.most_held();
                return Ok(if is_full { Flow::Held } else { Flow::Drained });
            }
            step.begin(&self.instance);
        }
        Ok(Flow::Held)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        step.has_work_left |= !self.backlog.is_empty();
        self.pause_sources(step);
        self.meter.refresh_state_stats(step.progressed, &step.laps, || StateStats {
            calls: self.slots.in_flight(),
            records_in_calls: self.backlog.len,
            calls_since: self
                .slots
                .oldest_start()
                .map(|it| it + self.excused)
                .into_iter()
                .chain(self.paused_at)
                .min(),
            ..StateStats::default()
        });
        self.next.flush(step)
    }
}
