//! The end of a chain that feeds a user's sink.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use highwater_time::{BoxError, Progress};

use super::{Batch, Build, Flow, Inlet, Signal, Step};
use crate::connector::{Sink, SinkContext};
use crate::node::{Instance, Node};

pub struct SinkStage<T, S> {
    /// Runs in the first step, where a panic is caught.
    make: Option<Box<dyn FnOnce() -> S + Send>>,
    /// Absent before the first step and after the end.
    sink: Option<S>,
    instance: Instance,
    waker: Waker,
    has_timestamps: bool,
    input: VecDeque<(highwater_time::Timestamp, T)>,
    signal: Option<Signal>,
    progress: Progress,
    unflushed: bool,
}

impl<T, S: Sink<T>> SinkStage<T, S> {
    pub fn new(
        make: impl FnOnce() -> S + Send + 'static,
        node: &Arc<Node>,
        has_timestamps: bool,
        build: &Build<'_>,
    ) -> Self {
        Self {
            make: Some(Box::new(make)),
            sink: None,
            instance: node.new_instance(),
            waker: build.waker(),
            has_timestamps,
            input: VecDeque::new(),
            signal: None,
            progress: Progress::default(),
            unflushed: false,
        }
    }
}

impl<T: Send, S: Sink<T>> Inlet<T> for SinkStage<T, S> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        *batch = mem::replace(&mut self.input, mem::take(batch).into()).into();
        self.signal = signal;
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        if self.make.is_none() && self.input.is_empty() && self.signal.is_none() {
            return Ok(Flow::Drained);
        }
        step.running = Some(self.instance.index);
        let now = step.clock.now();
        let mut cx = SinkContext {
            timestamp: None,
            progress: self.progress,
            now,
            is_restored: false,
            waker: &self.waker,
        };
        if let Some(make) = self.make.take() {
            self.sink.insert(make()).open(&cx)?;
        }
        let Some(sink) = &mut self.sink else { return Ok(Flow::Drained) };

        let waiting = self.input.len();
        // The check for a stop is here because one slow sink can take minutes over a batch.
        while !self.input.is_empty()
            && !step.requests.is_stopping()
            && sink.is_ready(&cx)?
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
            return Ok(Flow::Held);
        }

        if let Some(Signal::Progress(progress)) = self.signal.take() {
            step.progressed = true;
            self.progress = progress;
            sink.on_progress(&SinkContext { timestamp: None, progress, ..cx })?;
            if progress.has_ended() {
                sink.flush()?;
                sink.finish()?;
                self.sink = None;
            }
        }
        Ok(Flow::Drained)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        match &mut self.sink {
            Some(sink) if mem::take(&mut self.unflushed) => {
                step.running = Some(self.instance.index);
                sink.flush()
            }
            _ => Ok(()),
        }
    }
}
