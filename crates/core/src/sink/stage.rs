//! The end of a chain that feeds a user's sink.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use highwater_time::{BoxError, Progress, Timestamp};
use parking_lot::Mutex;

use super::{Delivery, Transactions};
use crate::checkpoint::{OTHER_SINKS, SINK};
use crate::connector::SinkContext;
use crate::flow::{
    Batch, Build, Event, FileUses, Flow, Inlet, Requests, Signal, StateHandle, Step,
};
use crate::observe::{Instance, Meter, Node};

pub struct SinkStage<T, D> {
    setting: Setting,
    /// Runs in the first step, where a panic is caught.
    make: Option<Box<dyn FnOnce() -> D + Send>>,
    /// Absent before the first step, and after an end that no checkpoint has to commit.
    sink: Option<D>,
    /// Present for a sink made per worker, whose file is not known before the job starts.
    files: Option<Arc<Mutex<FileUses>>>,
    instance: Instance,
    meter: Meter,
    has_timestamps: bool,
    /// How many processes run the sink.
    processes: usize,
    input: VecDeque<(Timestamp, T)>,
    signal: Option<Signal>,
    progress: Progress,
    unflushed: bool,
    /// Present for a two-phase sink in a job with checkpoints.
    state_handles: Option<Transactions<StateHandle>>,
    /// The checkpoint that the sink has prepared for.
    uncommitted: Option<u64>,
    /// The latest checkpoint whose barrier has come.
    passed: u64,
}

/// What a sink's context holds for as long as it lives.
struct Setting {
    waker: Waker,
    is_restored: bool,
    process: usize,
}

impl Setting {
    fn context<'a>(&'a self, progress: Progress, step: &Step<'a>) -> SinkContext<'a> {
        let &Self { ref waker, is_restored, process } = self;
        let (now, stop) = (step.clock.now(), &step.requests.stop);
        SinkContext {
            timestamp: None,
            progress,
            now,
            is_restored,
            process,
            waker,
            stop,
            receipts: None,
            is_ending: false,
        }
    }

    /// For the call after which a checkpoint, if the job takes any, covers the sink's records.
    fn covering<'a>(&'a self, progress: Progress, step: &Step<'a>) -> SinkContext<'a> {
        let receipts = step.requests.coordinator.is_some().then_some(&step.requests.receipts);
        SinkContext { receipts, ..self.context(progress, step) }
    }
}

/// Whether the sources read no more until the sink has taken all that is on its way to it.
fn is_ending(requests: &Requests, passed: u64) -> bool {
    requests.drain.load(Ordering::Acquire)
        || requests.is_ending.load(Ordering::Acquire)
            && requests.barrier.load(Ordering::Acquire) > passed
}

impl<T, D: Delivery<T>> SinkStage<T, D> {
    pub fn new(
        make: impl FnOnce() -> D + Send + 'static,
        node: &Arc<Node>,
        has_timestamps: bool,
        processes: usize,
        build: &mut Build<'_>,
    ) -> Self {
        let mut state_handle =
            |kind| StateHandle::new(node, kind, "an exactly-once sink".into(), build);
        let state_handles =
            D::IS_TWO_PHASE.then(|| state_handle(SINK).zip(state_handle(OTHER_SINKS))).flatten();
        Self {
            make: Some(Box::new(make)),
            sink: None,
            files: build.is_on_every_worker().then(|| Arc::clone(&build.files)),
            instance: node.new_instance(),
            meter: node.operator_metrics.add_meter(),
            setting: Setting {
                waker: build.waker(),
                is_restored: build.is_resuming(),
                process: build.settings.process(),
            },
            has_timestamps,
            processes,
            input: VecDeque::new(),
            signal: None,
            progress: Progress::default(),
            unflushed: false,
            state_handles: state_handles.map(|(first, others)| Transactions { first, others }),
            uncommitted: None,
            passed: 0,
        }
    }

    /// Writes while the sink takes records, and returns whether that was all of them.
    fn write(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        let mut cx = self.setting.context(self.progress, step);
        if let Some(make) = self.make.take() {
            let sink = self.sink.insert(make());
            if let Some(files) = self.files.take()
                && let Some(path) = sink.output_file()
            {
                files.lock().claim(&self.instance.node, &path)?;
            }
            if let Some(Transactions { first, others }) = &mut self.state_handles {
                let saved = Transactions { first: first.saved(), others: others.saved() };
                sink.open(saved, self.processes, &cx)?;
                [first, others].into_iter().for_each(StateHandle::let_go);
            } else {
                sink.open(Transactions::default(), self.processes, &cx)?;
            }
        }
        let Some(sink) = &mut self.sink else { return Ok(true) };
        if step.requests.undiscovered.load(Ordering::Acquire) > 0 {
            return Ok(self.input.is_empty() && self.signal.is_none());
        }
        let waiting = self.input.len();
        let is_ready = |sink: &mut D, cx: &mut SinkContext<'_>| -> Result<bool, BoxError> {
            Ok(sink.is_ready(cx)? || {
                cx.is_ending = is_ending(step.requests, self.passed);
                cx.is_ending && sink.is_ready(cx)?
            })
        };
        // The check for a stop is here because one slow sink can take minutes over a batch.
        while !self.input.is_empty()
            && !step.requests.is_stopping()
            && is_ready(sink, &mut cx)?
            && let Some((ts, record)) = self.input.pop_front()
        {
            cx.timestamp = self.has_timestamps.then_some(ts);
            sink.write(record, &cx)?;
            self.instance.counters.written.add(1);
        }
        if self.input.len() < waiting {
            (self.unflushed, step.progressed) = (true, true);
        }
        if !self.input.is_empty() {
            return Ok(false);
        }
        if let Some(progress) =
            self.signal.and_then(Signal::progress).filter(|&new| new != self.progress)
        {
            self.progress = progress;
            let cx = SinkContext { timestamp: None, progress, ..cx };
            sink.on_progress(&cx)?;
            if progress.has_ended() && self.state_handles.is_none() {
                sink.finish(&self.setting.covering(progress, step))?;
                self.sink = None;
            }
        }
        Ok(true)
    }

    fn prepare(&mut self, number: u64, step: &Step<'_>) -> Result<(), BoxError> {
        step.requests.count(&self.instance);
        self.passed = number;
        let Some(sink) = &mut self.sink else { return Ok(()) };
        let mut state = Transactions::default();
        sink.prepare(&mut state, &self.setting.covering(self.progress, step))?;
        let Some(Transactions { first, others }) = &self.state_handles else { return Ok(()) };
        for (state_handle, part) in [(first, state.first), (others, state.others)] {
            if !part.bytes.is_empty() {
                state_handle.hand_in(step, part);
            }
        }
        self.uncommitted = Some(number);
        step.requests.tell(Event::Prepared { can_roll_back: sink.can_roll_back() });
        Ok(())
    }
}

impl<T: Send, D: Delivery<T>> Inlet<T> for SinkStage<T, D> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        *batch = mem::replace(&mut self.input, mem::take(batch).into()).into();
        self.signal = signal;
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        let is_durable =
            |number: &mut u64| step.requests.durable.load(Ordering::Acquire) >= *number;
        if self.uncommitted.take_if(is_durable).is_some()
            && let Some(sink) = &mut self.sink
        {
            (step.running, step.progressed) = (Some(self.instance.index), true);
            self.meter.enter(usize::MAX, &mut step.laps);
            sink.commit(&self.setting.context(self.progress, step))?;
            self.meter.leave(0, 0, &mut step.laps);
            step.requests.tell(Event::Committed);
        }
        if self.make.is_none() && self.input.is_empty() && self.signal.is_none() {
            return Ok(Flow::Drained);
        }
        step.running = Some(self.instance.index);
        let waiting = self.input.len();
        self.meter.enter(waiting, &mut step.laps);
        let is_done = self.write(step)?;
        if is_done && let Some(signal) = self.signal.take() {
            step.progressed = true;
            if let Signal::Barrier(number) = signal {
                self.prepare(number, step)?;
            }
        }
        let written = waiting - self.input.len();
        self.meter.leave(written, written, &mut step.laps);
        self.meter.set_progress(self.progress, &step.laps);
        // A sink that takes some records has been ready, so its wait starts anew.
        self.meter.set_blocked(!is_done && written == 0, &step.laps);
        self.meter.set_blocked(!is_done, &step.laps);
        Ok(if is_done { Flow::Drained } else { Flow::Held })
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        match &mut self.sink {
            Some(sink) if mem::take(&mut self.unflushed) => {
                step.running = Some(self.instance.index);
                self.meter.enter(usize::MAX, &mut step.laps);
                sink.flush(&self.setting.context(self.progress, step))?;
                self.meter.leave(0, 0, &mut step.laps);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
