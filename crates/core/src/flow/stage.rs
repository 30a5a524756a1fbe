//! Runs one operator inside a chain, so that the operator need not know about back-pressure.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use highwater_state::plumbing::Listing;
use highwater_time::{BoxError, Clock, Progress, Timestamp, Watermark};

use super::dropping::check_dropped;
use super::{
    Batch, BatchLimit, Build, Event, Flow, Inlet, MissedInput, Operator, Output, Partials, Signal,
    StateHandle, Step, hand_back,
};
use crate::observe::{Desk, Instance, Mailbox, Meter, Node};

const LATE_WARNING_INTERVAL: Duration = Duration::from_secs(10);

type AnyOperator<In, Out, Late> = Box<dyn Operator<In = In, Out = Out, Late = Late>>;

/// An operator, what waits for it, and what follows it. The operator is called once for a batch, so
/// its type is left out, and this is not compiled again for each closure.
pub struct Stage<In, Out, Late> {
    operator: AnyOperator<In, Out, Late>,
    instance: Instance,
    meter: Meter,
    state_handle: Option<StateHandle>,
    /// Of the last barrier, while it is incomplete.
    listing: Option<Listing>,
    missed: Option<MissedInput>,
    input: Batch<In>,
    /// The part of the delivered batch that is beyond the batch limit.
    withheld: VecDeque<(Timestamp, In)>,
    batch_limit: BatchLimit,
    turns: u32,
    partials: Option<Partials>,
    signal: Option<Signal>,
    watermark: Option<Watermark>,
    sent: Option<Watermark>,
    /// The latest [`Signal::Highest`] that it has passed on.
    highest: Option<Timestamp>,
    unfinished: bool,
    out: Output<Out, Late>,
    next: Box<dyn Inlet<Out>>,
    late: Option<Box<dyn Inlet<Late>>>,
    next_late_warning: Duration,
    desk: Option<Desk>,
    is_resuming: bool,
}

impl<In: Send + 'static, Out: Send + 'static, Late: Send + 'static> Stage<In, Out, Late> {
    pub fn new(
        mut operator: AnyOperator<In, Out, Late>,
        node: &Arc<Node>,
        next: Box<dyn Inlet<Out>>,
        late: Option<Box<dyn Inlet<Late>>>,
        build: &mut Build<'_>,
    ) -> Self {
        let descriptor =
            operator.descriptor().inspect(|descriptor| build.describe(node, descriptor));
        let accepts = |saved: &str| operator.accepts(saved);
        let state_handle =
            descriptor.and_then(|it| StateHandle::accepting(node, "operator", it, &accepts, build));
        let starts_empty = state_handle.as_ref().is_some_and(|state_handle| state_handle.is_new);
        if starts_empty || state_handle.is_none() {
            operator.start_empty();
        }
        let desk = operator.answer_types().filter(|_| !build.is_stand_in()).map(|types| {
            let mailbox = Mailbox::new(types, build.place(), build.waker());
            Desk(Arc::clone(node.mailboxes.lock().push_mut(Arc::new(mailbox))))
        });
        Self {
            desk,
            is_resuming: build.is_resuming() && !starts_empty,
            state_handle,
            missed: operator
                .marks_partial()
                .then(|| MissedInput::new(node, starts_empty, build))
                .flatten(),
            operator,
            instance: node.new_instance(),
            meter: node.operator_metrics.add_meter(),
            input: Vec::new(),
            withheld: VecDeque::new(),
            batch_limit: BatchLimit::new(build),
            turns: 0,
            partials: None,
            signal: None,
            watermark: None,
            sent: None,
            listing: None,
            highest: None,
            unfinished: false,
            out: Output::new(build.settings.batch_size),
            next,
            late,
            next_late_warning: Duration::ZERO,
        }
    }

    fn metered_work(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        let waiting = self.input.len() + self.withheld.len();
        self.meter.enter(if self.unfinished { usize::MAX } else { waiting }, &mut step.laps);
        let is_done = self.work_on_batch_limit(step)?;
        let taken = waiting.saturating_sub(self.input.len() + self.withheld.len());
        self.meter.leave(taken, self.out.records.len(), &mut step.laps);
        if let Some(progress) = self.signal.and_then(Signal::progress) {
            self.meter.set_progress(Progress { watermark: self.watermark, ..progress }, &step.laps);
        }
        Ok(is_done)
    }

    fn work_on_batch_limit(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        self.turns = self.turns.wrapping_add(1);
        // A quick operator is timed only now and then, as the clock is not free.
        if self.batch_limit.is_full() && self.withheld.is_empty() && !self.turns.is_multiple_of(16)
        {
            return self.work();
        }
        if self.withheld.is_empty()
            && !self.batch_limit.is_full()
            && self.input.len() > self.batch_limit.get()
        {
            self.withheld.extend(self.input.drain(..));
        }
        if self.input.is_empty() {
            self.input
                .extend(self.withheld.drain(..self.batch_limit.get().min(self.withheld.len())));
        }
        let (records, started) = (self.input.len(), step.clock.elapsed());
        let is_done = self.work()?;
        if records > 0
            && self.batch_limit.adapt(records, step.clock.elapsed().saturating_sub(started))
        {
            step.cut_short();
        }
        Ok(is_done)
    }

    /// Produces up to about a batch of output. Returns whether the signal may follow it.
    fn work(&mut self) -> Result<bool, BoxError> {
        if self.unfinished {
            self.resume()?;
        }
        if !self.unfinished && !self.input.is_empty() {
            self.operator.process(&mut self.input, &mut self.out)?;
            self.resume()?;
        }
        if self.unfinished || !self.input.is_empty() || !self.withheld.is_empty() {
            return Ok(false);
        }
        self.partials.take().map_or(Ok(()), |partials| self.operator.absorb(partials))?;
        if let Some(Signal::Highest(time)) = self.signal {
            self.highest = self.highest.max(Some(time));
            self.operator.ends_after(time);
        }
        if let Some(progress) = self.signal.and_then(Signal::progress)
            && progress.watermark > self.watermark
            && let Some(watermark) = progress.watermark
        {
            self.watermark = progress.watermark;
            self.operator.advance(watermark);
            self.resume()?;
        }
        if self.signal.and_then(Signal::progress).is_some_and(|it| it.idle)
            && !self.unfinished
            && self.operator.heeds_idleness()
        {
            self.operator.go_idle();
            self.resume()?;
        }
        Ok(!self.unfinished)
    }

    #[inline]
    fn resume(&mut self) -> Result<(), BoxError> {
        self.unfinished = !self.operator.resume(&mut self.out)?;
        Ok(())
    }

    fn interim_signal(&self) -> Option<Signal> {
        let Some(Signal::Progress(Progress { watermark: goal, idle: false })) = self.signal else {
            return None;
        };
        let is_firing = self.watermark == goal && self.sent < goal && self.input.is_empty();
        let emitted_to = self.operator.has_emitted_to().filter(|_| is_firing);
        // Results may lie beyond the end of the input, but time does not run on with them.
        let is_ending = goal == Some(Watermark::END);
        let watermark = if is_ending { emitted_to.min(self.highest) } else { emitted_to };
        let watermark = watermark.map(Watermark::at);
        let interim = Signal::Progress(Progress { watermark, idle: false });
        (self.sent < watermark && watermark < goal).then_some(interim)
    }

    #[cold]
    fn count_late(&mut self, clock: &Clock) {
        let late = &self.instance.counters.late;
        late.add(self.out.late.len());
        if self.late.is_none() && clock.elapsed() >= self.next_late_warning {
            self.next_late_warning = clock.elapsed() + LATE_WARNING_INTERVAL;
            tracing::warn!(
                operator = %self.instance.node,
                dropped = self.instance.node.totals().late,
                timestamp = %self.out.late[0].0,
                watermark = ?self.watermark,
                "dropping late records; allow more lag, or collect them with split_late",
            );
        }
    }

    fn save(&mut self, step: &Step<'_>) -> Result<(), BoxError> {
        let Some(handle) = &self.state_handle else { return Ok(()) };
        handle
            .save(step, |state| self.operator.save(state).map(|listing| self.listing = listing))?;
        if self.listing.is_some() {
            step.requests.tell(Event::WillList);
        }
        Ok(())
    }

    /// It needs no room in the output, so that a slow sink does not hold up the checkpoint.
    #[cold]
    fn go_on_listing(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        let Some((handle, mut listing)) = self.state_handle.as_ref().zip(self.listing.take())
        else {
            return Ok(());
        };
        (step.running, step.progressed) = (Some(self.instance.index), true);
        match self.operator.complete(&mut listing)? {
            true => handle.hand_in_listing(step, listing),
            false => self.listing = Some(listing),
        }
        Ok(())
    }

    #[inline]
    fn answer_queries(&mut self, step: &mut Step<'_>) {
        if let Some(desk) = self.desk.as_ref().filter(|desk| desk.has_mail())
            && !self.is_resuming
            && !self.operator.is_starting()
        {
            (step.running, step.progressed) = (Some(self.instance.index), true);
            desk.answer(&mut |key| self.operator.answer(key));
        }
    }

    fn has_work(&mut self, step: &mut Step<'_>) -> bool {
        match self.operator.due_in(step.clock) {
            Some(Duration::ZERO) => self.unfinished = true,
            Some(wait) => step.wake_at(step.clock.elapsed().saturating_add(wait)),
            None => {}
        }
        self.unfinished
            || !self.input.is_empty()
            || !self.withheld.is_empty()
            || self.partials.is_some()
            || self.signal.is_some()
    }
}

impl<In: Send + 'static, Out: Send + 'static, Late: Send + 'static> Inlet<In>
    for Stage<In, Out, Late>
{
    fn deliver(&mut self, batch: &mut Batch<In>, signal: Option<Signal>) {
        debug_assert!(self.input.is_empty() && self.signal.is_none());
        mem::swap(&mut self.input, batch);
        self.signal = signal;
    }

    fn deliver_partials(&mut self, partials: Partials) {
        self.partials = Some(partials);
    }

    fn tells_apart(&self, earlier: Watermark, later: Watermark) -> bool {
        !self.operator.ignores_watermarks() || self.next.tells_apart(earlier, later)
    }

    fn reclaim(&mut self, batch: &mut Batch<In>) {
        hand_back(&mut self.input, batch);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        while self.next.drain(step)?.and(self.late.drain(step)?) == Flow::Drained {
            self.meter.set_blocked(false, &step.laps);
            self.answer_queries(step);
            if !self.has_work(step) {
                return Ok(Flow::Drained);
            }
            if !step.begin(&self.instance) {
                break;
            }
            if let (Some(Signal::Restored(progress)), Some(state_handle)) =
                (self.signal, &mut self.state_handle)
            {
                state_handle.restore(|state| self.operator.restore(state))?;
                self.is_resuming = false;
                self.missed.iter_mut().try_for_each(MissedInput::restore)?;
                if let Some(sent) = progress.watermark.and_then(Watermark::timestamp) {
                    self.operator.had_sent(sent);
                }
            }
            self.next.reclaim(&mut self.out.records);
            let signal = match self.metered_work(step)? {
                true => self.signal.take(),
                false => self.interim_signal(),
            };
            self.sent = signal.and_then(Signal::progress).map_or(self.sent, |sent| sent.watermark);
            if !self.out.late.is_empty() {
                self.count_late(step.clock);
                if self.late.is_none() {
                    let dropped = &Vec::from_iter(self.out.late.iter().map(|&(ts, _)| ts));
                    check_dropped(&self.instance.node, step, dropped, self.watermark)?;
                }
            }
            if self.out.partly_late > 0 {
                self.instance.counters.partly_late.add(mem::take(&mut self.out.partly_late));
            }
            if let Some(missed) = &mut self.missed {
                let mark = |results: &mut _, until| self.operator.mark_partial(results, until);
                missed.mark(&mut self.out.records, step.clock, mark);
            }
            if let Some(Signal::Barrier(_)) = signal {
                step.requests.count(&self.instance);
                self.missed.iter().try_for_each(|missed| missed.save(step))?;
                self.save(step)?;
            }
            self.next.deliver(&mut self.out.records, signal);
            self.late.deliver(&mut self.out.late, signal);
        }
        self.meter.set_blocked(step.has_fuel(), &step.laps);
        Ok(Flow::Held)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.answer_queries(step);
        if self.listing.is_some() {
            self.go_on_listing(step)?;
        }
        // The job may end with this step.
        let is_busy = step.progressed && self.watermark != Some(Watermark::END);
        self.meter.refresh_state_stats(is_busy, &step.laps, || self.operator.state_stats());
        self.next.flush(step)?;
        self.late.flush(step)
    }
}
