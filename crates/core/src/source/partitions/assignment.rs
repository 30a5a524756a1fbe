//! Deals a source's partitions out to its instances.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use highwater_time::{BoxError, Watermark};
use parking_lot::Mutex;

use crate::flow::{StateHandle, Step};
use crate::network::{ControlMessage, PartitionList};
use crate::shared_merge::{Hold, SharedMerge};
use crate::source::feed::{Feed, Found, PartitionId};
use crate::source::saved::{Extent, SavedPartition, SavedSource};

pub(crate) type SharedFeed<T> = Arc<Mutex<Box<dyn Feed<T>>>>;

type Share = (PartitionId, Option<Box<SavedPartition>>);

/// One instance's share of a discovery.
pub(crate) struct Assignment {
    pub partitions: Vec<Share>,
    /// Where the source's watermark stood at the checkpoint.
    pub reached: Option<Watermark>,
    pub is_last: bool,
    pub receipt: Option<Arc<Receipt>>,
    /// Keeps the source's watermark from passing the partitions before they are read.
    pub hold: Option<Hold>,
}

/// Held by the instances that got nothing, until they have said so downstream. Only then do the
/// others start, or a source with one partition would have its first watermarks held back at
/// random, and what is late would differ from run to run.
pub(crate) struct Receipt(Waker);

impl Drop for Receipt {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}

/// How a source's partitions are shared among the processes of a cluster.
pub(crate) enum Sharing {
    /// The process reads all that it finds.
    Local {
        process: usize,
        processes: usize,
    },
    /// Process 0 tells the others what it finds.
    Leads {
        processes: usize,
    },
    Follows {
        process: usize,
        processes: usize,
        deals: Receiver<(PartitionList, Hold)>,
    },
}

impl Sharing {
    /// This process's turn, and the number of processes that take turns.
    fn place(&self) -> (usize, usize) {
        match *self {
            Self::Local { .. } => (0, 1),
            Self::Leads { processes } => (0, processes),
            Self::Follows { process, processes, .. } => (process, processes),
        }
    }

    pub fn saved_as(&self) -> usize {
        if let Self::Local { process, .. } = *self { process } else { 0 }
    }

    /// Whether this process keeps the saved partitions of `other`, until that one is back.
    fn keeps_for(&self, other: usize) -> bool {
        matches!(*self, Self::Local { process: 0, processes } if other >= processes)
    }
}

/// Who reads a process's `nth` partition. Sources start at different places, so small ones spread out.
pub(crate) fn instance_for(source: usize, nth: usize, instances: usize) -> usize {
    (source + nth) % instances
}

/// Runs discovery. Only the first instance has one.
pub(crate) struct PartitionAssigner {
    instances: Vec<(Sender<Assignment>, Waker)>,
    /// The source's number.
    source: usize,
    needs_one_worker: bool,
    sharing: Sharing,
    shared_merge: SharedMerge,
    is_complete: bool,
    is_last: bool,
    has_looked: bool,
    has_dealt: bool,
    reached: Option<Watermark>,
    due: Option<Duration>,
    receipt: Weak<Receipt>,
    undealt: Vec<Share>,
    withheld: Vec<(usize, Vec<Share>, Hold)>,
    /// The local partitions of processes that have left. They go into each checkpoint as they are.
    pub departed: Vec<SavedPartition>,
    /// From the checkpoint.
    pub restored: Option<Extent>,
}

impl PartitionAssigner {
    pub fn new(
        instances: Vec<(Sender<Assignment>, Waker)>,
        (source, needs_one_worker): (usize, bool),
        sharing: Sharing,
        shared_merge: SharedMerge,
    ) -> Self {
        Self {
            instances,
            source,
            needs_one_worker,
            sharing,
            shared_merge,
            is_complete: false,
            is_last: false,
            has_looked: false,
            has_dealt: false,
            reached: None,
            due: Some(Duration::ZERO),
            receipt: Weak::new(),
            undealt: Vec::new(),
            withheld: Vec::new(),
            departed: Vec::new(),
            restored: None,
        }
    }

    pub fn poll<T>(
        &mut self,
        feed: &SharedFeed<T>,
        state_handle: Option<&mut StateHandle>,
        draining: bool,
        elapsed: Duration,
        step: &mut Step<'_>,
    ) -> Result<(), BoxError> {
        let has_deal = matches!(&self.sharing, Sharing::Follows { deals, .. } if !deals.is_empty());
        // A source that goes on looking gets to see a partition for itself before it must open it.
        let is_due = |due| draining || has_deal && self.is_complete || due <= elapsed;
        if self.withheld.is_empty() && self.due.is_some_and(is_due) {
            step.progressed = true;
            let Found { partitions, again_in, is_complete } =
                self.discover(&mut **feed.lock(), state_handle, draining)?;
            if !std::mem::replace(&mut self.has_looked, true) {
                step.requests.note_discovery();
            }
            self.undealt.extend(partitions);
            // A wait of zero would keep a virtual clock from ever moving.
            let wait =
                again_in.filter(|_| !draining).map(|wait| wait.max(Duration::from_millis(1)));
            self.due = wait.map(|wait| elapsed.saturating_add(wait));
            self.is_complete |= is_complete || self.due.is_none();
            let has_news = if self.has_dealt { !self.undealt.is_empty() } else { is_complete };
            if (has_news || self.due.is_none()) && !matches!(self.sharing, Sharing::Follows { .. })
            {
                self.is_last = self.due.is_none();
                self.announce(&mut **feed.lock(), step)?;
                self.deal(&mut **feed.lock());
            }
        }
        if has_deal
            && self.is_complete
            && self.withheld.is_empty()
            && let Sharing::Follows { deals, .. } = &self.sharing
            && let Ok((PartitionList { keys, is_last, .. }, _hold)) = deals.try_recv()
        {
            let found = feed.lock().base().adopt(&keys)?;
            self.undealt.extend(found.into_iter().map(|id| (id, None)));
            (self.is_last, step.progressed) = (is_last, true);
            self.due = self.due.filter(|_| !is_last);
            self.deal(&mut **feed.lock());
        }
        if self.receipt.strong_count() == 0 {
            for (instance, partitions, hold) in std::mem::take(&mut self.withheld) {
                step.progressed = true;
                self.send(instance, partitions, None, Some(hold));
            }
        }
        self.due.into_iter().filter(|_| self.withheld.is_empty()).for_each(|due| step.wake_at(due));
        Ok(())
    }

    /// The first discovery also finds all that the checkpoint holds.
    fn discover<T>(
        &mut self,
        feed: &mut dyn Feed<T>,
        state_handle: Option<&mut StateHandle>,
        draining: bool,
    ) -> Result<Found<Share>, BoxError> {
        let saved = state_handle
            .map(|state_handle| {
                state_handle.restore(|state| SavedSource::read(state, self.sharing.saved_as()))
            })
            .transpose()?
            .flatten();
        let is_restored = saved.is_some();
        let SavedSource { mut partitions, foreign, reached, extent } = saved.unwrap_or_default();
        self.restored = is_restored.then_some(extent);
        self.departed.extend(foreign.into_iter().filter(|it| self.sharing.keeps_for(it.process)));
        self.reached = reached.or(self.reached.filter(|_| !self.has_dealt));
        let keys: Vec<&[u8]> = partitions.iter().map(|partition| &partition.key[..]).collect();
        let Found { partitions: mut found, mut again_in, mut is_complete } =
            feed.base().discover(is_restored.then_some(&keys), self.sharing.place(), draining)?;
        let may_go_on = reached.is_some() || partitions.iter().any(|it| it.time.is_some());
        for (id, saved) in found.iter().zip(&mut partitions) {
            let Some(reader) = &saved.reader else { continue };
            if saved.time.is_none() && may_go_on {
                let reopens = feed.base().reopens(id.number, &reader.position);
                saved.is_reopened = reopens.map_err(|error| id.blame(error))?;
            }
            let told = match saved.time.is_some() || saved.is_reopened {
                true => feed.base().will_resume(id.number, &reader.position),
                false => feed.base().already_ended(id.number, &reader.position),
            };
            told.map_err(|error| id.blame(error))?;
        }
        // The source waited only for the positions.
        if is_restored && !is_complete && again_in == Some(Duration::ZERO) {
            let more = feed.base().discover(None, self.sharing.place(), draining)?;
            (again_in, is_complete) = (more.again_in, more.is_complete);
            found.extend(more.partitions);
            found.iter_mut().for_each(|id| id.name = feed.base().name(id.number));
        }
        let mut saved = partitions.into_iter();
        let partitions = found.into_iter().map(|id| (id, saved.next().map(Box::new))).collect();
        Ok(Found { partitions, again_in, is_complete })
    }

    /// Tells the other processes of the partitions that they have not read from the checkpoint.
    fn announce<T>(&self, feed: &mut dyn Feed<T>, step: &Step<'_>) -> Result<(), BoxError> {
        if let Sharing::Leads { .. } = self.sharing {
            let new = self.undealt.iter().filter(|(_, saved)| saved.is_none());
            let keys = new.map(|(id, _)| feed.base().key(id.number)).collect::<Result<_, _>>()?;
            step.requests.post(ControlMessage::PartitionList(PartitionList {
                source: self.source,
                keys,
                is_last: self.is_last,
            }));
        }
        Ok(())
    }

    fn deal<T>(&mut self, feed: &mut dyn Feed<T>) {
        let mut shares = vec![Vec::new(); self.instances.len()];
        let (turn, turns) = self.sharing.place();
        for share in self.undealt.drain(..) {
            if share.0.number % turns != turn {
                // Its end would never be heard of here.
                feed.base().forget(share.0.number);
                continue;
            }
            let nth = if self.needs_one_worker { 0 } else { share.0.number / turns };
            shares[instance_for(self.source, nth, self.instances.len())].push(share);
        }
        let receipt = Arc::new(Receipt(self.instances[0].1.clone()));
        self.receipt = Arc::downgrade(&receipt);
        let is_first = !std::mem::replace(&mut self.has_dealt, true);
        for (instance, partitions) in shares.into_iter().enumerate() {
            if partitions.is_empty() {
                self.send(instance, partitions, is_first.then(|| Arc::clone(&receipt)), None);
            } else {
                self.withheld.push((instance, partitions, self.shared_merge.hold(self.source)));
            }
        }
    }

    fn send(
        &self,
        instance: usize,
        partitions: Vec<Share>,
        receipt: Option<Arc<Receipt>>,
        hold: Option<Hold>,
    ) {
        let (sender, waker) = &self.instances[instance];
        // An instance is gone only once the job is stopping.
        let _ = sender.send(Assignment {
            partitions,
            reached: self.reached,
            is_last: self.is_last,
            receipt,
            hold,
        });
        waker.wake_by_ref();
    }
}
