//! Deals a source's partitions out to its instances.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crossbeam_channel::Sender;
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::feed::{Feed, PartitionId};
use crate::flow::Step;

pub(super) type SharedFeed<T> = Arc<Mutex<Box<dyn Feed<T>>>>;

/// One instance's share of a discovery.
pub(super) struct Assignment {
    pub partitions: Vec<PartitionId>,
    pub is_last: bool,
}

/// Runs discovery. Only the first instance has one.
pub(super) struct Dealer {
    instances: Vec<(Sender<Assignment>, Waker)>,
    /// Who gets partition 0. It differs by source, so that small sources spread over the workers.
    first: usize,
    has_dealt: bool,
    due: Option<Duration>,
}

impl Dealer {
    pub fn new(instances: Vec<(Sender<Assignment>, Waker)>, first: usize) -> Self {
        Self { instances, first, has_dealt: false, due: Some(Duration::ZERO) }
    }

    pub fn poll<T>(
        &mut self,
        feed: &SharedFeed<T>,
        draining: bool,
        elapsed: Duration,
        step: &mut Step<'_>,
    ) -> Result<(), BoxError> {
        if self.due.is_some_and(|due| draining || due <= elapsed) {
            step.progressed = true;
            let (found, again_in) = feed.lock().discover()?;
            // A wait of zero would keep a virtual clock from ever moving.
            let wait =
                again_in.filter(|_| !draining).map(|wait| wait.max(Duration::from_millis(1)));
            self.due = wait.map(|wait| elapsed.saturating_add(wait));
            if !found.is_empty() || !self.has_dealt || self.due.is_none() {
                self.deal(found);
            }
        }
        self.due.into_iter().for_each(|due| step.wake_at(due));
        Ok(())
    }

    fn deal(&mut self, found: Vec<PartitionId>) {
        self.has_dealt = true;
        let mut shares = vec![Vec::new(); self.instances.len()];
        for id in found {
            shares[(self.first + id.number) % self.instances.len()].push(id);
        }
        for ((sender, waker), partitions) in self.instances.iter().zip(shares) {
            // An instance is gone only once the job is stopping.
            let _ = sender.send(Assignment { partitions, is_last: self.due.is_none() });
            waker.wake_by_ref();
        }
    }
}
