//! Makes watermarks anew in mid-stream.

use std::mem;
use std::sync::Arc;

use highwater_state::plumbing::StateReader;
use highwater_time::{BoxError, Progress, Timestamp};

use super::moment::{Clocks, Moment};
use super::partition_watermark::{Owner, PartitionWatermark};
use super::segments::Segments;
use super::ticker::Ticker;
use super::timing::Timing;
use super::updates::ProgressUpdates;
use crate::connector::Mark;
use crate::flow::{Batch, Build, Flow, Inlet, Signal, StateHandle, Step};
use crate::graph::Port;
use crate::observe::{Distances, Instance, Meter, Node, OperatorMetrics};
use crate::source::saved::SavedTime;
use crate::watermark::WatermarkStrategy;

/// Treats all that passes one worker as a partition. Of the watermarks and idleness that come from
/// upstream, only the end goes on.
pub struct Retimer<T> {
    instance: Instance,
    meter: Meter,
    distances: Distances,
    /// False for the clock, which is part of the operator that follows.
    is_shown: bool,
    worker: usize,
    /// It gets no records, so nothing may wait for it.
    is_stand_in: bool,
    timing: Timing<T>,
    /// Made in the first step, where a panic is caught.
    time: Option<PartitionWatermark<T>>,
    ticker: Ticker,
    clocks: Clocks,
    input: Batch<T>,
    signal: Option<Signal>,
    has_ended: bool,
    /// Saves the watermark.
    state_handle: Option<StateHandle>,
    policy_state_handle: Option<StateHandle>,
    is_resuming: bool,
    /// Records may have piled up upstream, which a tick now would take for a lull.
    was_held: bool,
    owes_tick: bool,
    segments: Segments<T>,
    batch: Batch<T>,
    next: Box<dyn Inlet<T>>,
}

impl<T: Send + 'static> Retimer<T> {
    /// Without a strategy, records and watermarks take the time of the wall clock.
    pub fn new(
        strategy: Option<WatermarkStrategy<T>>,
        node: &Arc<Node>,
        next: &Port<T>,
        build: &mut Build<'_>,
    ) -> Self {
        let descriptor = strategy.as_ref().map(|_| "watermarks made in mid-stream".to_owned());
        let (is_shown, hidden) = (strategy.is_some(), OperatorMetrics::default());
        let operator_metrics = if is_shown { &node.operator_metrics } else { &hidden };
        let skim = build.settings.shortcuts.skim;
        let timing = strategy.map_or_else(Timing::of_clock, |it| Timing::of_records(it, skim));
        Self {
            instance: node.new_instance(),
            meter: operator_metrics.add_meter(),
            distances: operator_metrics.add_distances(timing.strategy.describe()),
            is_shown,
            worker: build.place().0,
            is_stand_in: build.is_stand_in(),
            ticker: Ticker::new(timing.strategy.needs_ticks(), build),
            timing,
            time: None,
            clocks: Clocks::default(),
            input: Vec::new(),
            signal: None,
            has_ended: false,
            policy_state_handle: descriptor
                .clone()
                .and_then(|it| StateHandle::new(node, "policy", it, build)),
            state_handle: descriptor
                .and_then(|descriptor| StateHandle::new(node, "watermarks", descriptor, build)),
            is_resuming: build.is_resuming(),
            was_held: false,
            owes_tick: false,
            segments: Segments::new(),
            batch: Vec::new(),
            next: build.with_new_watermarks(|build| next.build(build)),
        }
    }

    /// Turns what was delivered, and a tick if one is due, into segments.
    fn keep_time(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        let at = self.clocks.read(step.clock, false);
        step.running = Some(self.instance.index);
        let time = self.time.get_or_insert_with(|| {
            let (node, hidden) = (&*self.instance.node, OperatorMetrics::default());
            let operator_metrics = if self.is_shown { &node.operator_metrics } else { &hidden };
            let owner =
                Owner { node, operator_metrics, meter: &self.meter, distances: &self.distances };
            PartitionWatermark::new(
                &self.timing,
                format!("worker {}", self.worker).into(),
                owner,
                at,
            )
        });
        let (mut found, signal) = (ProgressUpdates::default(), self.signal.take());
        let is_ending = signal.and_then(Signal::progress).is_some_and(Progress::has_ended);
        if let Some(Signal::Restored(_)) = signal {
            let lowest =
                |state: &StateReader<'_>| state.entries().collect::<Result<Vec<Timestamp>, _>>();
            let saved = self
                .state_handle
                .as_mut()
                .map(|state_handle| state_handle.restore(lowest))
                .transpose()?
                .flatten();
            let lag = self.timing.strategy.lag.unwrap_or_default();
            let highest = saved.iter().flatten().max();
            self.instance.node.note_read_until(highest.map(|it| it.saturating_add(lag)));
            if let Some(state_handle) = &mut self.policy_state_handle {
                state_handle.restore(|state| restore_policy(time, state, at))?;
            }
            time.resume_at(saved.into_iter().flatten().min(), at, &mut found)?;
            let progress = found.changes.pop().map(|(_, progress)| progress).unwrap_or_default();
            self.segments.resume_at(if is_ending { Progress::ENDED } else { progress });
            (self.is_resuming, self.has_ended) = (false, is_ending);
            return Ok(());
        }
        let mut ending = Vec::new();
        if !self.has_ended && !self.is_resuming {
            self.meter.enter(self.input.len(), &mut step.laps);
            time.observe(
                &mut self.input,
                self.is_stand_in.then_some((0, Mark::Idle)).into_iter(),
                at,
                &mut found,
            )?;
            time.set_waiting(true, at);
            let is_due = self.ticker.is_due(at.elapsed, step);
            let may_tick = !mem::take(&mut self.was_held) && is_due || !self.input.is_empty();
            self.owes_tick |= is_due;
            if is_ending || (may_tick && mem::take(&mut self.owes_tick)) {
                time.tick(self.input.len(), at, &mut found)?;
            }
            time.report(
                &self.input,
                at,
                |_| String::new(),
                |status| {
                    status.is_dry = true;
                    if is_ending {
                        status.set_progress(Progress::ENDED, at.elapsed);
                    }
                },
            );
            time.announce_leaps(self.instance.index, step.requests);
            self.meter.leave(self.input.len(), self.input.len(), &mut step.laps);
            if is_ending {
                self.has_ended = true;
                let highest = Some(time.verdict().floor).filter(|&it| it > Timestamp::MIN);
                ending.extend(highest.map(Signal::Highest));
                ending.push(Signal::Progress(Progress::ENDED));
            }
        }
        found
            .changes
            .into_iter()
            .for_each(|(at, progress)| self.segments.cut(at, Signal::Progress(progress)));
        ending.into_iter().for_each(|signal| self.segments.cut(self.input.len(), signal));
        if let Some(barrier @ Signal::Barrier(_)) = signal {
            let floor = Some(time.verdict())
                .filter(|verdict| !verdict.idle && !self.has_ended)
                .map(|verdict| verdict.floor);
            if let Some(state_handle) = &self.state_handle {
                state_handle.save(step, |state| {
                    floor.iter().try_for_each(|floor| state.put::<Timestamp>(floor))
                })?;
            }
            if let Some(state_handle) =
                self.policy_state_handle.as_ref().filter(|_| !self.is_stand_in)
            {
                state_handle.save(step, |state| state.put::<SavedTime>(&time.save(false, at)?))?;
            }
            self.segments.cut(self.input.len(), barrier);
        }
        self.segments.load(&mut self.input);
        Ok(())
    }
}

/// Records go to other workers after a restart, so each carries on from the one that held time back.
fn restore_policy<T: 'static>(
    time: &mut PartitionWatermark<T>,
    state: &StateReader<'_>,
    at: Moment,
) -> Result<(), BoxError> {
    let all = state.entries().collect::<Result<Vec<SavedTime>, _>>()?;
    let lowest = all.iter().filter(|it| !it.is_idle).min_by_key(|it| it.watermark);
    if let Some(saved) = lowest.or_else(|| all.iter().max_by_key(|it| it.watermark)) {
        time.restore_policy(saved, state.discarded_fields, at)?;
        time.restore_suspects(saved.suspects.to_vec());
    }
    Ok(())
}

impl<T: Send + 'static> Inlet<T> for Retimer<T> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        mem::swap(&mut self.input, batch);
        self.signal = signal;
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        while self.next.drain(step)? == Flow::Drained {
            self.meter.set_blocked(false, &step.laps);
            if self.segments.is_empty() {
                self.keep_time(step)?;
            }
            if self.segments.is_empty() {
                return Ok(Flow::Drained);
            }
            if !step.begin(&self.instance) {
                break;
            }
            let signal = self.segments.next(&mut self.batch);
            let progress = signal.and_then(Signal::progress);
            progress.into_iter().for_each(|progress| self.meter.set_progress(progress, &step.laps));
            self.next.deliver(&mut self.batch, signal);
        }
        self.clocks.read(step.clock, true);
        self.was_held = true;
        self.meter.set_blocked(step.has_fuel(), &step.laps);
        Ok(Flow::Held)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.next.flush(step)
    }
}
