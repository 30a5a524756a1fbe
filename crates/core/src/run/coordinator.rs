//! Takes checkpoints, one at a time, on a thread of its own.
//!
//! It has the sources send a barrier, collects what each task saves as the barrier passes, writes
//! all of that down, and then lets sinks commit and sources acknowledge. In a cluster, process 0's
//! leads the others through the same steps, and writes last.

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use highwater_inspect::CheckpointSnapshot;
use highwater_state::plumbing::Listing;
use highwater_time::BoxError;

use crate::checkpoint::{Checkpoint, Checkpoints, Marks, Part, Shares, Store, setting_parts};
use crate::connector::Standing;
use crate::flow::{Event, Notice, Step, Task};
use crate::network::ControlMessage;
use crate::observe::Totals;
use crate::sync::Receiver;

/// How long a job that ends waits for receipts. It spares a receiver that is reading the mark.
const RECEIPT_GRACE: Duration = Duration::from_millis(100);

pub(super) enum Archive {
    Whole(Store),
    /// For a process other than the first.
    Share(Shares),
}

impl Archive {
    pub fn store(&self) -> Option<&Store> {
        if let Self::Whole(store) = self { Some(store) } else { None }
    }
}

pub(super) struct Coordinator {
    archive: Archive,
    marks: Marks,
    events: Receiver<Event>,
    tasks: usize,
    followers: usize,
    /// The counts of earlier runs.
    earlier: Totals,
    /// What every checkpoint starts with.
    settings: Vec<Part>,
    interval: Option<Duration>,
    /// On the monotonic clock.
    due: Option<Duration>,
    is_stop_wanted: bool,
    round: Option<Round>,
}

struct Round {
    checkpoint: Checkpoint,
    is_last: bool,
    passed: usize,
    /// The instances that have yet to list their segments, and the lists so far.
    unlisted: usize,
    listings: Vec<(Part, Listing)>,
    shares: Vec<String>,
    uncommitted: usize,
    notices: Vec<(usize, Notice)>,
    can_roll_back: bool,
    grace_ends: Option<Duration>,
    /// Present if it covers records that the program has yet to receive.
    mark: Option<String>,
    is_written: bool,
    started: Duration,
    bytes: u64,
    /// Of the segments that earlier checkpoints have too.
    shared_bytes: u64,
    span: tracing::Span,
}

impl Coordinator {
    /// `counts` are those of its own tasks, and of the processes that it leads.
    pub fn new(
        archive: Archive,
        events: Receiver<Event>,
        (tasks, followers): (usize, usize),
        earlier: Totals,
        config: &Checkpoints,
    ) -> Self {
        // A wait of zero would keep a virtual clock from ever moving.
        let interval = config.interval.map(|interval| interval.max(Duration::from_millis(1)));
        let (due, is_stop_wanted, round) = (interval, false, None);
        let settings = match archive {
            Archive::Whole(_) => setting_parts(&config.settings),
            Archive::Share(_) => Vec::new(),
        };
        Self {
            archive,
            marks: Marks::new(config),
            events,
            tasks,
            followers,
            earlier,
            settings,
            interval,
            due,
            is_stop_wanted,
            round,
        }
    }

    fn take(&mut self, event: Event, step: &mut Step<'_>) {
        match (event, &mut self.round) {
            (Event::Wanted { is_last }, _) if matches!(self.archive, Archive::Share(_)) => {
                step.requests.post(ControlMessage::CheckpointWanted { is_last });
            }
            (Event::Wanted { is_last }, _) => {
                self.due = Some(Duration::ZERO);
                self.is_stop_wanted |= is_last;
            }
            (Event::Begin { number, is_last }, _) => self.begin(number, is_last, step),
            (Event::Saved(part), Some(round)) => {
                round.bytes += part.chunks.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
                round.checkpoint.add(part);
            }
            (Event::WillList, Some(round)) => round.unlisted += 1,
            (Event::Listed(listed), Some(round)) => {
                round.unlisted -= 1;
                round.listings.push(*listed);
            }
            (Event::Counted(totals), Some(round)) => round.checkpoint.totals += totals,
            (Event::WhenDurable(node, notice), Some(round)) => round.notices.push((node, notice)),
            (Event::Prepared { can_roll_back }, Some(round)) => {
                round.uncommitted += 1;
                round.can_roll_back &= can_roll_back;
            }
            (Event::Passed, Some(round)) => round.passed += 1,
            (Event::ShareWritten(name), Some(round)) => {
                round.shares.push(name);
                round.uncommitted += 1;
            }
            (Event::Durable, Some(round)) => round.announce_durable(step),
            (Event::Committed, Some(round)) => round.uncommitted -= 1,
            (_, None) => debug_assert!(false, "tasks speak only after a barrier"),
        }
    }

    fn is_alone(&self) -> bool {
        matches!(self.archive, Archive::Whole(_)) && self.followers == 0
    }

    fn announce_ending(&self, step: &mut Step<'_>) {
        if matches!(self.archive, Archive::Whole(_))
            && !step.requests.is_ending.load(Acquire)
            && (self.is_stop_wanted || step.requests.unfinished.load(Acquire) == 0)
        {
            step.requests.set_ending();
            step.requests.post(ControlMessage::Ending);
            step.progressed = true;
        }
    }

    fn begin_if_due(&mut self, step: &mut Step<'_>) {
        let Archive::Whole(Store { next_number: number, .. }) = self.archive else { return };
        let is_last = step.requests.is_ending.load(Acquire);
        if self.due.take_if(|due| *due <= step.clock.elapsed()).is_none() && !is_last {
            return self.due.into_iter().for_each(|due| step.wake_at(due));
        }
        step.requests.post(ControlMessage::BeginCheckpoint { number, is_last });
        self.begin(number, is_last, step);
    }

    fn begin(&mut self, number: u64, is_last: bool, step: &mut Step<'_>) {
        self.round = Some(Round {
            checkpoint: Checkpoint { number, totals: self.earlier, parts: self.settings.clone() },
            is_last,
            passed: 0,
            unlisted: 0,
            listings: Vec::new(),
            shares: Vec::new(),
            uncommitted: 0,
            notices: Vec::new(),
            // It does not hear of the sinks of other processes.
            can_roll_back: self.is_alone(),
            grace_ends: None,
            mark: None,
            is_written: false,
            started: step.clock.elapsed(),
            bytes: 0,
            shared_bytes: 0,
            span: tracing::debug_span!("checkpoint", number),
        });
        step.requests.is_last_barrier.store(is_last, Release);
        step.requests.barrier.store(number, Release);
        step.requests.wake_all();
        step.progressed = true;
    }
}

impl Round {
    /// Returns whether it may be written: its records have been received, or it has been marked.
    fn await_receipts(&mut self, marks: &Marks, step: &mut Step<'_>) -> Result<bool, BoxError> {
        let waker = step.requests.coordinator.as_ref().map(|(_, waker)| waker);
        match (step.requests.receipts.poll(waker), step.requests.is_ending.load(Acquire)) {
            (Standing::Confirmed, _) => return Ok(true),
            (Standing::Unconfirmed, false) => return Ok(false),
            (Standing::Abandoned, false) => {
                return Err("a channel's receiver was dropped with records unread, which no \
                            checkpoint can cover; keep it, or end the job first"
                    .into());
            }
            (Standing::Unconfirmed, true) if !step.clock.is_virtual() => {
                let now = step.clock.elapsed();
                let grace_ends = *self.grace_ends.get_or_insert(now + RECEIPT_GRACE);
                if now < grace_ends {
                    step.wake_at(grace_ends);
                    return Ok(false);
                }
            }
            (_, true) => {}
        }
        self.mark = Some(marks.add(self.checkpoint.number, self.can_roll_back)?);
        Ok(true)
    }

    /// Takes the notices of a checkpoint that does not count yet, since a restart may need the
    /// sources to send its records again.
    fn withhold_notices(
        &mut self,
        marks: &Marks,
        is_alone: bool,
        step: &Step<'_>,
    ) -> Result<(), BoxError> {
        // Once the job is over, no process learns what another's receiver does.
        if !is_alone && step.requests.is_ending.load(Acquire) && marks.exist()? {
            self.notices.clear();
        }
        let Some(mark) = self.mark.take() else { return Ok(()) };
        let (marks, notices) = (marks.clone(), mem::take(&mut self.notices));
        step.requests.receipts.when_confirmed(move || {
            let notify = |()| notices.into_iter().try_for_each(|(_, notice)| notice());
            if let Err(error) = marks.remove(&mark).and_then(notify) {
                tracing::warn!(%error, "a channel's last records may come again after a restart");
            }
        });
        Ok(())
    }

    fn write(&mut self, archive: &mut Archive, step: &Step<'_>) -> Result<(), BoxError> {
        for (label, listing) in mem::take(&mut self.listings) {
            let (manifest, new_bytes) = listing.finish()?;
            let bytes: u64 = manifest.files().map(|(_, length)| length).sum();
            (self.bytes, self.shared_bytes) =
                (self.bytes + bytes, self.shared_bytes + bytes - new_bytes);
            self.checkpoint.add(Part { manifests: vec![manifest], ..label });
        }
        match archive {
            Archive::Whole(store) => {
                store.include(&self.shares, &mut self.checkpoint)?;
                store.write(&self.checkpoint)?;
                step.requests.post(ControlMessage::Durable);
                self.announce_durable(step);
            }
            Archive::Share(shares) => {
                step.requests.post(ControlMessage::ShareWritten(shares.write(&self.checkpoint)?));
            }
        }
        self.checkpoint.parts.clear();
        self.is_written = true;
        Ok(())
    }

    fn announce_durable(&self, step: &Step<'_>) {
        step.requests.durable.store(self.checkpoint.number, Release);
        step.requests.wake_all();
    }

    fn complete(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        for (node, notice) in mem::take(&mut self.notices) {
            step.running = Some(node);
            notice()?;
        }
        tracing::debug!(number = self.checkpoint.number, "checkpoint complete");
        let mut completed = CheckpointSnapshot::default();
        (completed.number, completed.bytes) = (self.checkpoint.number, self.bytes);
        completed.written_bytes = self.bytes - self.shared_bytes;
        completed.completed_at = step.clock.now();
        completed.took = step.clock.elapsed().saturating_sub(self.started);
        *step.requests.completed.lock() = Some(completed);
        Ok(())
    }
}

impl Task for Coordinator {
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        while let Ok(event) = self.events.try_recv() {
            step.progressed = true;
            self.take(event, step);
        }
        self.announce_ending(step);
        let is_alone = self.is_alone();
        let _span = self.round.as_ref().map(|round| round.span.clone().entered());
        match &mut self.round {
            None => self.begin_if_due(step),
            Some(round) if round.passed < self.tasks || round.shares.len() < self.followers => {}
            Some(round) if round.unlisted > 0 => {}
            Some(round) if !round.is_written => {
                if round.await_receipts(&self.marks, step)? {
                    step.progressed = true;
                    round.write(&mut self.archive, step)?;
                }
            }
            Some(round) if step.requests.durable.load(Acquire) < round.checkpoint.number => {}
            Some(round) if round.uncommitted > 0 => {}
            Some(round) => {
                round.withhold_notices(&self.marks, is_alone, step)?;
                round.complete(step)?;
                match self.archive {
                    Archive::Share(_) => step.requests.post(ControlMessage::Committed),
                    Archive::Whole(_) if round.is_last => step.requests.stop_all(),
                    Archive::Whole(_) => {}
                }
                let next =
                    self.interval.map(|interval| step.clock.elapsed().saturating_add(interval));
                (self.round, self.due, step.progressed) = (None, self.due.or(next), true);
            }
        }
        // It has no input that could end.
        Ok(false)
    }
}
