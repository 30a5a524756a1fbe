//! The thread that speaks for a process to the others, and ends the job when one of them is gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use highwater_state::plumbing::wire::{decode_value, encode_value};
use highwater_time::BoxError;

use super::control::Control;
use crate::error::Error;
use crate::flow::Event;
use crate::network::{Connections, ControlMessage, Endpoint, Network, PartitionList};
use crate::shared_merge::{Hold, SharedMerge};
use crate::watermark::Group;

/// What a job's tasks have for its control thread, and wait for from it.
pub(super) struct Errands {
    pub outgoing: Receiver<ControlMessage>,
    /// By source.
    pub deals: BTreeMap<usize, Sender<(PartitionList, Hold)>>,
    pub shared_merge: SharedMerge,
    pub groups: Vec<Group>,
}

pub(super) struct ControlThread {
    pub network: Arc<dyn Network>,
    pub connections: Box<dyn Connections>,
    pub errands: Errands,
    /// Its own number among the threads that have a post.
    pub thread: usize,
}

struct Shift<'a> {
    control_thread: &'a ControlThread,
    control: &'a Control,
    post: Box<dyn Endpoint>,
    has_left: Vec<bool>,
    /// The error that came from another process, to be passed on as it is.
    hearsay: Option<String>,
}

impl ControlThread {
    /// Runs until the job stops. The thread's waker must unpark it.
    pub fn serve(self, post: Box<dyn Endpoint>, control: &Control) {
        let has_left = vec![false; self.network.processes()];
        let mut shift = Shift { control_thread: &self, control, post, has_left, hearsay: None };
        if let Err(cause) = shift.run() {
            control.abort(Some(Error::failure(None, cause)));
        }
        let own_name = self.network.name(self.network.process());
        let error = control.ending().map(|how| shift.hearsay.take().unwrap_or(own_name + &how));
        // Only a string is encoded, which cannot fail.
        let _ = shift.send(ControlMessage::Farewell(error));
        drop(shift);
        self.connections.close();
    }
}

impl Shift<'_> {
    fn run(&mut self) -> Result<(), BoxError> {
        let (ControlThread { connections, errands, network, .. }, mut due) =
            (self.control_thread, Duration::ZERO);
        while !self.control.requests.is_stopping() {
            // Read first, so that a farewell that came before a failure is seen before it.
            let failures: Vec<_> =
                (0..network.processes()).map(|p| connections.failure(p)).collect();
            while let Some(frame) = self.post.receive() {
                let (from, note) = decode_value(&mut &frame[..])?;
                self.take(from, note);
            }
            for (process, failure) in failures.into_iter().enumerate() {
                if let Some(reason) = failure.filter(|_| !self.has_left[process]) {
                    let name = network.name(process);
                    self.fail(format!("{name} is gone: {reason}; start all processes again"));
                }
            }
            // Taken first and sent last, so that no watermark overtakes the deal that came before it.
            let summaries = errands.shared_merge.lock().take_news();
            for note in errands.outgoing.try_iter() {
                // Process 0 may end the job on hearing these, and must have the counts by then.
                if matches!(note, ControlMessage::Finished | ControlMessage::Committed) {
                    self.send(ControlMessage::Totals(self.control.own_totals()))?;
                }
                self.send(note)?;
            }
            for (source, summary) in summaries {
                self.send(ControlMessage::Partitions(source, summary))?;
            }
            for (number, group) in errands.groups.iter().enumerate() {
                group
                    .take_news()
                    .map_or(Ok(()), |lowest| self.send(ControlMessage::Lowest(number, lowest)))?;
            }
            let now = self.control.clock.elapsed();
            if now >= due {
                self.send(ControlMessage::Totals(self.control.own_totals()))?;
                due = now + connections.heartbeat();
            }
            if !self.control.requests.is_stopping() {
                std::thread::park_timeout(due - now);
            }
        }
        Ok(())
    }

    fn send(&mut self, note: ControlMessage) -> Result<(), BoxError> {
        let ControlThread { network, thread, .. } = self.control_thread;
        let (own, mut bytes) = (network.process(), Vec::new());
        let receivers = if note.is_for_first() { 1 } else { network.processes() };
        encode_value(&(own, note), &mut bytes)?;
        (0..receivers).filter(|&to| to != own).for_each(|to| self.post.send(to, *thread, &bytes));
        Ok(())
    }

    fn take(&mut self, from: usize, note: ControlMessage) {
        let (control, requests, errands) =
            (self.control, &self.control.requests, &self.control_thread.errands);
        match note {
            ControlMessage::Totals(totals) => control.set_totals_of(from, totals),
            ControlMessage::Drain => {
                requests.drain.store(true, Ordering::Release);
                requests.wake_all();
            }
            ControlMessage::Lowest(group, lowest) => {
                errands.groups[group].set_lowest_of(from, lowest)
            }
            ControlMessage::Partitions(source, summary) => {
                errands.shared_merge.lock().report_process(source, from, summary);
            }
            ControlMessage::Leaps { node, partition, proven } => {
                control.nodes[node].operator_metrics.set_remote_leaps(partition, proven);
            }
            ControlMessage::Farewell(error) => {
                self.has_left[from] = true;
                error.map_or_else(|| requests.stop_all(), |error| self.fail(error));
            }
            ControlMessage::PartitionList(deal) => {
                let hold = errands.shared_merge.hold(deal.source);
                errands
                    .deals
                    .get(&deal.source)
                    .map(|partition_assigner| partition_assigner.send((deal, hold)));
                requests.wake_all();
            }
            ControlMessage::Finished => control.task_finished(),
            ControlMessage::CheckpointWanted { is_last } => {
                requests.tell(Event::Wanted { is_last })
            }
            ControlMessage::BeginCheckpoint { number, is_last } => {
                requests.tell(Event::Begin { number, is_last });
            }
            ControlMessage::ShareWritten(name) => requests.tell(Event::ShareWritten(name)),
            ControlMessage::Durable => requests.tell(Event::Durable),
            ControlMessage::Ending => requests.set_ending(),
            ControlMessage::Committed => requests.tell(Event::Committed),
        }
    }

    fn fail(&mut self, error: String) {
        if !self.control.requests.is_stopping() {
            self.control.abort(Some(Error::failure(None, error.clone().into())));
            self.hearsay = Some(error);
        }
    }
}
