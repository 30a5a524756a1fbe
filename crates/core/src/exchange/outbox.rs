//! The end of a chain that feeds other tasks.

use std::mem;
use std::time::Duration;

use highwater_time::{BoxError, Progress, Watermark};

use super::Router;
use super::channel::Outbound;
use super::combining::Guarded;
use crate::flow::{Batch, Build, Flow, Inlet, Partials, Signal, Step, hand_back};
use crate::observe::{Instance, Meter};

/// How long a busy task may keep a watermark that comes without records, for the next to replace.
/// A message between cores costs as much as a hundred records, so this is for each receiver.
const LINGER: Duration = Duration::from_micros(100);

pub(super) struct Outbox<T, U> {
    router: Box<dyn Router<T, Out = U>>,
    combiner: Option<Guarded<T>>,
    instance: Instance,
    /// Present if the router is an operator of its own, as `key_by` is.
    meter: Option<Meter>,
    input: Batch<T>,
    signal: Option<Signal>,
    /// A watermark that has not left yet, and when it must.
    lingering: Option<(Signal, Duration)>,
    may_linger: bool,
    is_idle: bool,
    links: Vec<Outbound<U>>,
    /// Whether any link may have a message to send, or replies to read.
    has_work: bool,
    /// So many of the links get records. The rest lead to stand-ins.
    takers: usize,
    buffers: Vec<Batch<U>>,
    shares: Vec<Option<Partials>>,
    /// A buffer leaves once it has so many records.
    message_size: usize,
}

impl<T, U> Outbox<T, U> {
    pub fn new(
        router: Box<dyn Router<T, Out = U>>,
        combiner: Option<Guarded<T>>,
        links: Vec<Outbound<U>>,
        takers: usize,
        instance: Instance,
        meter: Option<Meter>,
        build: &Build<'_>,
    ) -> Self {
        let buffers = links.iter().map(|_| Vec::new()).collect();
        let shares = links.iter().map(|_| None).collect();
        // With a full batch for each receiver, the channels' memory would grow with the square of the workers.
        let batch_size = build.settings.batch_size;
        let message_size = (2 * batch_size / takers.max(2)).max(batch_size / 32).max(1);
        Self {
            router,
            combiner,
            instance,
            meter,
            input: Vec::new(),
            signal: None,
            lingering: None,
            may_linger: build.settings.shortcuts.bundle.is_on(true),
            is_idle: false,
            has_work: true,
            links,
            takers,
            buffers,
            shares,
            message_size,
        }
    }

    /// Queues the buffers that hold at least `least` records, and every batch of partials.
    fn queue(&mut self, least: usize, signal: Option<Signal>) {
        for ((link, buffer), partials) in
            self.links.iter_mut().zip(&mut self.buffers).zip(&mut self.shares)
        {
            if buffer.len() >= least || partials.is_some() {
                link.queue(buffer, partials.take(), signal);
                self.has_work = true;
            }
        }
    }

    /// The buffers are empty for as long as a watermark lingers.
    fn queue_lingering(&mut self) {
        if let Some((signal, _)) = self.lingering.take() {
            self.links.iter_mut().for_each(|link| link.queue(&mut Vec::new(), None, Some(signal)));
            self.has_work = true;
        }
    }

    fn send_waiting(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        if !self.has_work {
            return Ok(Flow::Drained);
        }
        let (caller, mut flow) = (step.running.replace(self.instance.index), Flow::Drained);
        for link in &mut self.links {
            flow = flow.and(link.send_waiting(step)?);
        }
        step.running = caller;
        self.has_work = flow == Flow::Held || step.mail.is_some();
        self.meter.iter().for_each(|meter| meter.set_blocked(flow == Flow::Held, &step.laps));
        Ok(flow)
    }
}

impl<T: Send + 'static, U: Send + 'static> Inlet<T> for Outbox<T, U> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        mem::swap(&mut self.input, batch);
        self.signal = signal;
    }

    fn tells_apart(&self, earlier: Watermark, later: Watermark) -> bool {
        self.combiner.as_ref().is_none_or(|guarded| guarded.combiner.tells_apart(earlier, later))
    }

    fn reclaim(&mut self, batch: &mut Batch<T>) {
        hand_back(&mut self.input, batch);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        let flow = self.send_waiting(step)?;
        if flow == Flow::Held || (self.input.is_empty() && self.signal.is_none()) {
            return Ok(flow);
        }
        (step.running, step.progressed) = (Some(self.instance.index), true);
        if let Some(meter) = &self.meter {
            meter.count(self.input.len(), self.input.len(), &step.laps);
            let progress = self.signal.and_then(Signal::progress);
            progress.into_iter().for_each(|progress| meter.set_progress(progress, &step.laps));
        }
        if let Some(combiner) = &mut self.combiner {
            let acknowledged = self.links.iter().map(Outbound::acknowledged).min().unwrap_or(0);
            combiner.pass(
                &mut self.input,
                self.signal,
                acknowledged,
                &mut self.shares[..self.takers],
                step,
            );
        }
        let has_partials = self.shares.iter().any(Option::is_some);
        let is_plain =
            |progress: Progress| !progress.idle && !progress.has_ended() && !self.is_idle;
        if let Some(signal @ Signal::Progress(progress)) = self.signal
            && self.may_linger
            && is_plain(progress)
            && !has_partials
            && self.input.is_empty()
            && self.buffers.iter().all(Vec::is_empty)
        {
            let due = self.lingering.map_or_else(
                || step.clock.elapsed() + LINGER * self.links.len().max(2) as u32,
                |(_, due)| due,
            );
            (self.signal, self.lingering) = (None, Some((signal, due)));
            return Ok(flow);
        }
        if !self.input.is_empty() || self.signal.is_some() {
            self.queue_lingering();
        }
        if self.takers > 1 {
            let records = self.input.len();
            self.meter.iter_mut().for_each(|meter| meter.enter(records, &mut step.laps));
            self.router.route(&mut self.input, &mut self.buffers);
            self.meter.iter_mut().for_each(|meter| meter.stop_clock(records, &mut step.laps));
        } else if !self.input.is_empty() {
            self.router.route(&mut self.input, &mut self.buffers[..1]);
        }
        // A signal goes to every receiver, behind the records that came before it.
        let signal = self.signal.take();
        self.is_idle =
            signal.and_then(Signal::progress).map_or(self.is_idle, |progress| progress.idle);
        self.queue(if signal.is_some() { 0 } else { self.message_size }, signal);
        self.send_waiting(step)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        // A step that got something done is always followed by another.
        if self.lingering.is_some_and(|(_, due)| !step.progressed || step.clock.elapsed() >= due) {
            self.queue_lingering();
        }
        self.combiner.iter_mut().for_each(|combiner| combiner.flush(step));
        self.queue(1, None);
        self.send_waiting(step).map(drop)
    }
}
