//! The task that reads channels and feeds a chain.

use highwater_time::BoxError;

use super::channel::{Inbound, Message};
use super::input_merge::InputMerge;
use crate::flow::{Flow, Inlet, Signal, Step, Task};
use crate::node::Instance;

type Connect<T> = Box<dyn FnOnce() -> Vec<Inbound<T>> + Send>;

pub(super) struct Inbox<T> {
    connect: Option<Connect<T>>,
    channels: Vec<Inbound<T>>,
    /// The channel read last. They take turns: favouring the one that lags can deadlock a diamond.
    turn: usize,
    merge: InputMerge,
    chain: Box<dyn Inlet<T>>,
    instance: Instance,
}

impl<T> Inbox<T> {
    pub fn new(connect: Connect<T>, chain: Box<dyn Inlet<T>>, instance: Instance) -> Self {
        let (connect, merge) = (Some(connect), InputMerge::default());
        Self { connect, channels: Vec::new(), turn: 0, merge, chain, instance }
    }

    fn receive(&mut self) -> Option<Message<T>> {
        (0..self.channels.len()).find_map(|_| {
            self.turn = if self.turn + 1 < self.channels.len() { self.turn + 1 } else { 0 };
            self.channels[self.turn].receive()
        })
    }
}

impl<T: Send> Task for Inbox<T> {
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        if let Some(connect) = self.connect.take() {
            self.channels = connect();
            self.merge = InputMerge::new(self.channels.iter().map(|channel| &channel.path));
        }
        let mut flow = self.chain.drain(step)?;
        while flow == Flow::Drained
            && step.has_fuel()
            && let Some(Message { mut batch, signal }) = self.receive()
        {
            step.begin(&self.instance);
            let merged = match signal {
                Some(Signal::Progress(progress)) => self.merge.update(self.turn, progress),
                None => None,
            };
            if !batch.is_empty() || merged.is_some() {
                self.chain.deliver(&mut batch, merged.map(Signal::Progress));
                self.channels[self.turn].recycle(batch);
                flow = self.chain.drain(step)?;
            }
        }
        self.chain.flush(step)?;
        Ok(flow == Flow::Drained && self.merge.progress().has_ended())
    }
}
