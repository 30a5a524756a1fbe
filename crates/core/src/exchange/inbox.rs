//! The task that reads channels and feeds a chain.

use std::sync::atomic::Ordering;

use highwater_time::{BoxError, Progress, Timestamp, Watermark};

use super::channel::Inbound;
use super::input_merge::InputMerge;
use super::packing::Message;
use crate::flow::{Batch, Build, Event, Flow, Inlet, Partials, Signal, StateHandle, Step, Task};
use crate::observe::Instance;

type Connect<T> = Box<dyn FnOnce() -> Vec<Inbound<T>> + Send>;

/// What follows the records of a message.
type Rest = (Option<Partials>, Option<Signal>);

pub(super) struct Inbox<T> {
    connect: Option<Connect<T>>,
    channels: Vec<Inbound<T>>,
    /// The channel read last. They take turns: favouring the one that lags can deadlock a diamond.
    turn: usize,
    /// The channel from this same thread, if it has given a message in this step.
    read_own: Option<usize>,
    merge: InputMerge,
    chain: Box<dyn Inlet<T>>,
    instance: Instance,
    /// Saves the merged watermark.
    state_handle: Option<StateHandle>,
    /// The channels that have delivered the barrier, and are not read until all have.
    waiting: Vec<bool>,
    is_passing_barrier: bool,
    /// Until a restore is through, the merge does not know where it stands.
    is_resuming: bool,
    highest: Timestamp,
    /// Whether the chain's input has ended while that of a table goes on.
    has_left_table: bool,
    /// The records of small messages, which go to the chain together. Empty between steps.
    gathered: Batch<T>,
    /// A message with fewer records is small.
    small: usize,
}

impl<T> Inbox<T> {
    pub fn new(
        connect: Connect<T>,
        chain: Box<dyn Inlet<T>>,
        instance: Instance,
        state_handle: Option<StateHandle>,
        build: &Build<'_>,
    ) -> Self {
        let (connect, merge, channels, waiting) =
            (Some(connect), InputMerge::default(), Vec::new(), Vec::new());
        Self {
            connect,
            channels,
            turn: 0,
            read_own: None,
            merge,
            chain,
            instance,
            state_handle,
            waiting,
            is_passing_barrier: false,
            is_resuming: build.is_resuming(),
            gathered: Vec::new(),
            small: if build.settings.shortcuts.bundle.is_on(true) {
                build.settings.batch_size / 4
            } else {
                0
            },
            highest: Timestamp::MIN,
            has_left_table: false,
        }
    }

    fn receive(&mut self, step: &mut Step<'_>) -> Result<Option<Message<T>>, BoxError> {
        step.running = Some(self.instance.index);
        for _ in 0..self.channels.len() {
            self.turn = if self.turn + 1 < self.channels.len() { self.turn + 1 } else { 0 };
            if self.waiting[self.turn] {
                continue;
            }
            let channel = &mut self.channels[self.turn];
            if let Some(mut message) = channel.receive(step)? {
                if self.has_left_table {
                    message.batch.clear();
                }
                self.read_own = channel.is_own_thread.then_some(self.turn).or(self.read_own);
                return Ok(Some(message));
            }
            // Its sender can go on only once this step ends. What the others sent meanwhile would
            // pile up in state.
            if self.read_own == Some(self.turn) && self.lags(self.turn) {
                break;
            }
        }
        Ok(None)
    }

    /// Adds the messages at hand to those gathered, up to one that has more than records. Returns
    /// what else that has, or nothing if they have run out.
    fn gather(&mut self, step: &mut Step<'_>) -> Result<Option<Rest>, BoxError> {
        for _ in 0..self.small {
            let Some(Message { mut batch, partials, signal }) = self.receive(step)? else {
                return Ok(None);
            };
            self.gathered.append(&mut batch);
            self.channels[self.turn].recycle(batch);
            let signal = self.combine(signal, step)?;
            if partials.is_some() || signal.is_some() || self.gathered.len() >= 3 * self.small {
                return Ok(Some((partials, signal)));
            }
        }
        Ok(Some((None, None)))
    }

    fn lags(&self, channel: usize) -> bool {
        let own = self.channels[channel].watermark;
        self.channels.iter().any(|it| own < it.watermark && it.watermark < Some(Watermark::END))
    }

    fn is_only_table_left(&self) -> bool {
        self.channels.iter().any(|it| it.is_table)
            && self.channels.iter().all(|it| it.is_table || it.watermark == Some(Watermark::END))
    }

    /// A table that is idle would hold the last records back until its next change. In a drain it
    /// is about to end, and its last rows may be on their way.
    fn leave_idle_table(&mut self, step: &Step<'_>) {
        self.has_left_table |= self.merge.progress().idle
            && self.is_only_table_left()
            && !step.requests.drain.load(Ordering::Acquire);
    }

    fn progress(&self) -> Progress {
        if self.has_left_table { Progress::ENDED } else { self.merge.progress() }
    }

    /// Takes a signal from the channel just read, and returns the one to send on.
    fn combine(
        &mut self,
        signal: Option<Signal>,
        step: &mut Step<'_>,
    ) -> Result<Option<Signal>, BoxError> {
        let Some(signal) = signal else { return Ok(None) };
        if let Signal::Highest(time) = signal {
            let is_news = time > self.highest && !self.has_left_table;
            self.highest = self.highest.max(time);
            return Ok(is_news.then_some(signal));
        }
        let before = self.progress();
        if let Some(progress) = signal.progress() {
            self.merge.update(self.turn, progress);
            let channel = &mut self.channels[self.turn];
            channel.watermark = progress.watermark;
            if progress.idle {
                channel.note_idleness();
            }
        }
        if let Signal::Progress(_) = signal {
            self.acknowledge(self.turn, step)?;
            self.leave_idle_table(step);
            return Ok(Some(self.progress()).filter(|&now| now != before).map(Signal::Progress));
        }
        self.waiting[self.turn] = true;
        if self.waiting.contains(&false) {
            return Ok(None);
        }
        self.waiting.fill(false);
        if let Signal::Barrier(_) = signal {
            self.is_passing_barrier = true;
            let watermark = self.progress().watermark;
            if let Some(state_handle) = &self.state_handle {
                state_handle.save(step, |state| state.put::<Option<Watermark>>(&watermark))?;
            }
            return Ok(Some(signal));
        }
        // The highest, so that no window that one of the old instances had fired opens again.
        if let Some(state_handle) = &mut self.state_handle {
            let saved = state_handle.restore(|state| {
                state
                    .entries::<Option<Watermark>>()
                    .try_fold(None, |highest, next| Ok(highest.max(next?)))
            })?;
            let had_ended = saved.flatten() == Some(Watermark::END);
            self.has_left_table = had_ended && self.is_only_table_left();
            if had_ended && !self.progress().has_ended() {
                return Err(
                    "its input had ended at the checkpoint, so it can take no more; use a new \
                            checkpoint directory, and end a job that is to go on with a stop"
                        .into(),
                );
            }
            self.merge.resume_at(saved.flatten().filter(|_| !had_ended));
        }
        self.leave_idle_table(step);
        self.is_resuming = false;
        (0..self.channels.len()).try_for_each(|channel| self.acknowledge(channel, step))?;
        Ok(Some(Signal::Restored(self.progress())))
    }

    fn acknowledge(&mut self, channel: usize, step: &mut Step<'_>) -> Result<(), BoxError> {
        // The merge may be waiting for a sender that has woken, and is behind.
        let is_level = self.channels[channel].watermark >= self.merge.progress().watermark;
        let is_counted = || !self.is_resuming && is_level && self.merge.waits_for(channel);
        self.channels[channel].acknowledge_if(is_counted, step)
    }
}

impl<T: Send> Task for Inbox<T> {
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        if let Some(connect) = self.connect.take() {
            self.channels = connect();
            self.waiting = vec![false; self.channels.len()];
            self.merge = InputMerge::new(self.channels.iter().map(|channel| &channel.path));
            (0..self.channels.len()).try_for_each(|channel| self.acknowledge(channel, step))?;
        }
        self.read_own = None;
        let (mut flow, mut has_more) = (self.chain.drain(step)?, true);
        while flow == Flow::Drained && has_more {
            if std::mem::take(&mut self.is_passing_barrier) {
                step.progressed = true;
                step.requests.tell(Event::Passed);
            }
            let Some(Message { mut batch, mut partials, signal }) =
                step.has_fuel().then(|| self.receive(step)).transpose()?.flatten()
            else {
                break;
            };
            step.begin(&self.instance);
            let mut signal = self.combine(signal, step)?;
            let gathers = signal.is_none() && partials.is_none() && batch.len() < self.small;
            if gathers {
                self.gathered.append(&mut batch);
                self.channels[self.turn].recycle(batch);
                let rest = self.gather(step)?;
                has_more = rest.is_some();
                (partials, signal) = rest.unwrap_or_default();
                batch = std::mem::take(&mut self.gathered);
            }
            if !batch.is_empty() || partials.is_some() || signal.is_some() {
                let has_records = !batch.is_empty();
                self.chain.deliver(&mut batch, signal);
                partials.into_iter().for_each(|partials| self.chain.deliver_partials(partials));
                flow = self.chain.drain(step)?;
                if has_records {
                    self.chain.reclaim(&mut batch);
                }
            }
            if gathers { self.gathered = batch } else { self.channels[self.turn].recycle(batch) }
        }
        self.chain.flush(step)?;
        Ok(flow == Flow::Drained && self.merge.progress().has_ended())
    }
}
