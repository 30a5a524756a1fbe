//! One partition's watermark and idle state.

use std::sync::Arc;
use std::time::Duration;

use highwater_state::plumbing::{StateWriter, prefetch_whole, take};
use highwater_time::{
    Backlog, BoxError, Progress, Stopwatch, Timestamp, Verdict, Watermark, WatermarkContext,
};

use super::moment::Moment;
use super::sampled_policy::SampledPolicy;
use super::timing::Timing;
use super::updates::ProgressUpdates;
use crate::connector::Mark;
use crate::flow::Requests;
use crate::network::ControlMessage;
use crate::observe::{
    Disorder, Distances, Meter, Node, OperatorMetrics, SharedStatus, Status, Suspect,
};
use crate::source::saved::SavedTime;
use crate::watermark::NO_POLICY;

/// The instance that a partition belongs to.
pub(crate) struct Owner<'a> {
    pub node: &'a Node,
    pub operator_metrics: &'a OperatorMetrics,
    pub meter: &'a Meter,
    pub distances: &'a Distances,
}

pub(crate) struct PartitionWatermark<T> {
    policy: SampledPolicy<T>,
    kind: &'static str,
    cx: WatermarkContext,
    published: Verdict,
    heeds_reader: bool,
    stamps_clock: bool,
    idle_timeout: Option<Duration>,
    /// A table's partition that has yet to give a record, or to say that it has none.
    is_loading: bool,
    /// For how long the partition has been asked and had nothing.
    quiet: Stopwatch,
    /// The partition's own monotonic clock.
    age: Stopwatch,
    lag: Option<Duration>,
    status: SharedStatus,
}

impl<T: 'static> PartitionWatermark<T> {
    pub fn new(timing: &Timing<T>, name: Arc<str>, owner: Owner<'_>, at: Moment) -> Self {
        let Owner { node, operator_metrics, meter, distances } = owner;
        let Timing { ref strategy, heeds_reader, stamps_clock, skims } = *timing;
        let mut cx = WatermarkContext::new(node.metrics(Arc::clone(&name)));
        let published = cx.verdict();
        cx.set_clocks(at.now, Duration::ZERO);
        let mut age = Stopwatch::default();
        age.set_running(true, at.elapsed);
        let (tracker, idle_timeout) = (strategy.start(&mut cx), strategy.idle_timeout);
        let is_sampled = strategy.makes_watermarks && !stamps_clock;
        let disorder = is_sampled.then(|| Disorder::new(distances.clone()));
        Self {
            policy: SampledPolicy { tracker, disorder, skims, stamps_clock },
            kind: strategy.kind,
            cx,
            published,
            heeds_reader,
            stamps_clock,
            idle_timeout,
            is_loading: node.feeds_table(),
            quiet: Stopwatch::default(),
            age,
            lag: strategy.lag,
            status: operator_metrics.add_partition(name, meter, at.elapsed),
        }
    }

    pub fn save(&self, is_behind: bool, at: Moment) -> Result<SavedTime, BoxError> {
        let mut policy = StateWriter::default();
        self.policy.tracker.save(&mut policy)?;
        Ok(SavedTime {
            watermark: self.cx.floor(),
            is_idle: self.cx.verdict().idle,
            is_behind,
            elapsed: self.age.read(at.elapsed),
            quiet: self.quiet.read(at.unblocked),
            policy: policy.bytes.into(),
            kind: Some(self.kind.into()),
            suspects: self
                .status
                .lock()
                .suspects
                .iter()
                .filter(|it| it.is_open())
                .cloned()
                .collect(),
        })
    }

    pub fn restore(
        &mut self,
        saved: &SavedTime,
        discarded: &[String],
        at: Moment,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        self.restore_policy(saved, discarded, at)?;
        self.restore_suspects(saved.suspects.to_vec());
        self.quiet = Stopwatch::showing(saved.quiet);
        self.is_loading &= saved.watermark.is_none() && !saved.is_idle;
        if saved.is_idle {
            self.cx.mark_idle()
        } else {
            self.cx.mark_active()
        }
        self.resume_at(saved.watermark, at, found)
    }

    pub fn restore_policy(
        &mut self,
        saved: &SavedTime,
        discarded: &[String],
        at: Moment,
    ) -> Result<(), BoxError> {
        self.age = Stopwatch::showing(saved.elapsed);
        self.age.set_running(true, at.elapsed);
        let (old, new) = (saved.kind.as_deref(), self.kind);
        // A strategy without watermarks has no state, and can come before or after any other.
        if new == NO_POLICY || old == Some(NO_POLICY) {
            return Ok(());
        }
        if let Some(old) = old.filter(|&old| old != new) {
            return Err(format!(
                "the checkpoint was made with the watermark policy `{old}`, but it is now `{new}`; \
                 change it back, or first take one checkpoint with `WatermarkStrategy::none()`, \
                 which keeps the watermark and forgets the policy"
            )
            .into());
        }
        let may_be_none = old.is_none() && take::<()>(&mut &saved.policy[..], &[]).is_ok();
        let restored = self.policy.tracker.restore(&mut &saved.policy[..], discarded);
        if may_be_none { Ok(()) } else { restored }
    }

    pub fn restore_suspects(&mut self, mut suspects: Vec<Suspect>) {
        suspects.iter_mut().for_each(Suspect::resume);
        self.policy.disorder.iter_mut().for_each(|disorder| disorder.resume_with(suspects.clone()));
        self.status.lock().suspects = suspects;
    }

    /// Tells the other processes of newly proven leaps, as their operators drop the records too.
    pub fn announce_leaps(&mut self, node: usize, requests: &Requests) {
        let proven = self.policy.disorder.as_mut().map(Disorder::take_proven).unwrap_or_default();
        if !proven.is_empty() {
            let partition = Arc::clone(&self.status.lock().name);
            requests.post(ControlMessage::Leaps { node, partition, proven });
        }
    }

    pub fn resume_at(
        &mut self,
        watermark: Option<Timestamp>,
        at: Moment,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        self.start_from(watermark);
        self.publish(0, found)?;
        self.status.lock().set_progress(self.progress(), at.elapsed);
        Ok(())
    }

    /// Makes the partition active, with a watermark no lower than this.
    pub fn wake_at(&mut self, watermark: Option<Watermark>) {
        self.cx.mark_active();
        if watermark > self.cx.watermark() {
            self.start_from(watermark.and_then(Watermark::timestamp));
        }
    }

    /// Takes a watermark that its records have not made. Advice on the lag then counts from there.
    fn start_from(&mut self, watermark: Option<Timestamp>) {
        watermark.into_iter().for_each(|time| self.cx.advance_watermark(time));
        if let Some((time, disorder)) = watermark.zip(self.policy.disorder.as_mut()) {
            disorder.resume_at(time.saturating_add(self.lag.unwrap_or_default()));
        }
    }

    pub fn progress(&self) -> Progress {
        Progress { watermark: self.cx.watermark(), idle: self.published.idle }
    }

    /// Tells snapshots of the records just observed. `place` says where one of them stands, and
    /// `change` adds what the reader has said.
    pub fn report(
        &mut self,
        records: &[(Timestamp, T)],
        at: Moment,
        place: impl Fn(usize) -> String,
        change: impl FnOnce(&mut Status),
    ) {
        let find = |time| records.iter().position(|&(ts, _)| ts == time);
        if let Some(disorder) = &mut self.policy.disorder {
            disorder.locate_leaps(|time| find(time).map(&place).unwrap_or_default());
        }
        let (progress, mut status) = (self.progress(), self.status.lock());
        status.set_progress(progress, at.elapsed);
        if let Some(&(ts, _)) = records.last() {
            status.records += records.len() as u64;
            status.last_timestamp = Some(ts).filter(|&ts| ts != Timestamp::MIN);
            status.last_record_at = at.elapsed;
            self.policy.disorder.iter_mut().for_each(|it| it.publish(records.len(), &mut status));
        }
        change(&mut status);
    }

    pub fn report_pause(&mut self) {
        self.policy.disorder.iter_mut().for_each(Disorder::put_away);
        self.status.lock().is_paused = true;
    }

    pub fn prefetch_parts(&self) {
        prefetch_whole(&*self.policy.tracker);
        prefetch_whole(&*self.status);
    }

    pub fn verdict(&self) -> Verdict {
        self.published
    }

    pub fn backlog(&self) -> Option<Backlog> {
        self.cx.backlog()
    }

    pub fn set_backlog(&mut self, backlog: Option<Backlog>) {
        self.cx.set_backlog(backlog);
    }

    /// The partition has given a record, or has said that it has no more for now.
    pub fn note_loaded(&mut self) {
        self.is_loading = false;
    }

    /// Runs or stops the idle timer. It never runs while there is a backlog.
    pub fn set_waiting(&mut self, waiting: bool, at: Moment) {
        let has_backlog = self.backlog().map_or(self.is_loading, |backlog| backlog.records > 0);
        if has_backlog {
            self.quiet = Stopwatch::default();
        }
        self.quiet.set_running(waiting && !has_backlog, at.unblocked);
    }

    /// Follows one read: its records, and what the reader said between them.
    pub fn observe(
        &mut self,
        records: &mut [(Timestamp, T)],
        marks: impl Iterator<Item = (usize, Mark)>,
        at: Moment,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        self.cx.set_clocks(at.now, self.age.read(at.elapsed));
        if self.stamps_clock {
            let now = at.now.max(self.published.floor);
            records.iter_mut().for_each(|(ts, _)| *ts = now);
        }
        self.policy
            .disorder
            .iter_mut()
            .filter(|_| !records.is_empty())
            .for_each(|disorder| disorder.begin_read(&self.status));
        let (mut seen, heeds_reader) = (0, self.heeds_reader);
        for (index, mark) in marks.filter(|_| heeds_reader) {
            self.scan(&records[..index], seen, found)?;
            seen = index;
            let floor = self.cx.verdict().floor;
            match mark {
                Mark::Watermark(time) => self.cx.punctuate(time),
                Mark::Idle => self.cx.mark_idle(),
                Mark::Active => self.cx.mark_active(),
            }
            if self.cx.verdict().floor > floor || matches!(mark, Mark::Active) {
                self.quiet = Stopwatch::default();
            }
            self.publish(index, found)?;
        }
        self.scan(records, seen, found)?;
        self.publish(records.len(), found)
    }

    /// Runs the policy's periodic part, after `records` records of the current batch.
    pub fn tick(
        &mut self,
        records: usize,
        at: Moment,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        self.cx.set_clocks(at.now, self.age.read(at.elapsed));
        self.policy.tracker.tick(&mut self.cx);
        if self.idle_timeout.is_some_and(|timeout| self.quiet.read(at.unblocked) > timeout) {
            self.cx.mark_idle();
        }
        let before = self.published;
        self.publish(records, found)?;
        if self.published != before {
            self.status.lock().set_progress(self.progress(), at.elapsed);
        }
        Ok(())
    }

    /// The rule for what is late: a record is, if it is behind the watermark that those before it
    /// have made. It is then split off, or that watermark is sent ahead of it.
    fn scan(
        &mut self,
        records: &[(Timestamp, T)],
        mut next: usize,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        while let Some(&(ts, _)) = records.get(next) {
            self.quiet = Stopwatch::default();
            self.cx.mark_active();
            let floor = self.cx.verdict().floor;
            let is_behind = ts < floor;
            // The watermark goes first, so that what is late does not depend on the batch size.
            if self.cx.is_urgent() || (is_behind && found.late.is_none()) {
                self.publish(next, found)?;
            }
            let run = self.policy.show_run(&records[next..], next, &mut self.cx);
            if is_behind {
                found.note_late(&records[next..next + run], next, floor);
            }
            next += run;
            if self.cx.is_urgent() {
                self.publish(next, found)?;
            }
        }
        Ok(())
    }

    fn publish(&mut self, records: usize, found: &mut ProgressUpdates) -> Result<(), BoxError> {
        let verdict = self.cx.take_verdict()?;
        if std::mem::replace(&mut self.published, verdict) != verdict {
            found.change(records, self.progress());
        }
        Ok(())
    }
}
