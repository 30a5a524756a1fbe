//! The end of a chain that feeds other tasks.

use std::mem;

use highwater_time::BoxError;

use super::channel::Outbound;
use super::{Router, SameWorker};
use crate::flow::{Batch, Build, Flow, Inlet, Signal, Step};
use crate::node::Instance;

pub(super) struct Outbox<T, R> {
    router: R,
    instance: Instance,
    input: Batch<T>,
    signal: Option<Signal>,
    links: Vec<Outbound<T>>,
    buffers: Vec<Batch<T>>,
    batch_size: usize,
}

impl<T, R> Outbox<T, R> {
    pub fn new(router: R, links: Vec<Outbound<T>>, instance: Instance, build: &Build<'_>) -> Self {
        let buffers = links.iter().map(|_| Vec::new()).collect();
        let batch_size = build.settings.batch_size;
        Self { router, instance, input: Vec::new(), signal: None, links, buffers, batch_size }
    }

    /// Queues the buffers that hold at least `least` records.
    fn queue(&mut self, least: usize, signal: Option<Signal>) {
        for (link, buffer) in self.links.iter_mut().zip(&mut self.buffers) {
            if buffer.len() >= least {
                link.queue(buffer, signal);
            }
        }
    }

    fn send_waiting(&mut self, step: &mut Step<'_>) -> Flow {
        self.links.iter_mut().fold(Flow::Drained, |flow, link| flow.and(link.send_waiting(step)))
    }
}

impl<T: Send, R: Router<T>> Inlet<T> for Outbox<T, R> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        mem::swap(&mut self.input, batch);
        self.signal = signal;
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        let flow = self.send_waiting(step);
        if flow == Flow::Held || (self.input.is_empty() && self.signal.is_none()) {
            return Ok(flow);
        }
        (step.running, step.progressed) = (Some(self.instance.index), true);
        if self.buffers.len() == 1 {
            SameWorker(0).route(&mut self.input, &mut self.buffers);
        } else {
            self.router.route(&mut self.input, &mut self.buffers);
        }
        // A signal goes to every receiver, behind the records that came before it.
        let signal = self.signal.take();
        self.queue(if signal.is_some() { 0 } else { self.batch_size }, signal);
        Ok(self.send_waiting(step))
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.queue(1, None);
        self.send_waiting(step);
        Ok(())
    }
}
