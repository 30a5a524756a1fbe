//! Gathers the meters and partitions of one operator's instances into a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use highwater_inspect::{OperatorSnapshot, Slowness};
use highwater_time::Merge;
use parking_lot::Mutex;

use super::advice::{self, Distances};
use super::losses::Upstream;
use super::meter::{Dials, Meter, duration};
use super::policy::Policy;
use super::status::{SharedStatus, Status};
use super::suspects::Suspect;

/// A source that follows a directory for years would otherwise remember every file.
const ENDED_LISTED: usize = 1_000;

type SharedDials = Arc<CachePadded<Dials>>;

#[derive(Default)]
pub(crate) struct OperatorMetrics(Mutex<Sources>);

#[derive(Clone, Default)]
struct Sources {
    instances: Vec<SharedDials>,
    /// Of the work that other tasks do in its name. They have no watermark of its own.
    deputies: Vec<SharedDials>,
    /// Each with the dials of the instance that reads it.
    partitions: Vec<(SharedStatus, SharedDials)>,
    distances: Vec<Distances>,
    policy: Option<Policy>,
    /// The proven leaps of other processes' partitions, by name.
    remote_leaps: BTreeMap<Arc<str>, Vec<Suspect>>,
    unlisted: u64,
    worst_unlisted: u64,
}

impl Sources {
    fn forget_ended(&mut self) -> &Self {
        let mut ended = 0;
        self.partitions.retain(|(status, _)| {
            let status = status.lock();
            let is_spent = status.progress.has_ended() && status.outlook.is_none();
            ended += usize::from(is_spent);
            let is_kept = !is_spent || ended <= ENDED_LISTED;
            if !is_kept {
                self.unlisted += 1;
                self.worst_unlisted = self.worst_unlisted.max(status.worst_without_leaps);
            }
            is_kept
        });
        self
    }
}

impl OperatorMetrics {
    pub fn add_meter(&self) -> Meter {
        let meter = Meter::new();
        self.0.lock().instances.push(Arc::clone(&meter.dials));
        meter
    }

    pub fn add_deputy(&self) -> Meter {
        let meter = Meter::new();
        self.0.lock().deputies.push(Arc::clone(&meter.dials));
        meter
    }

    /// For an instance that makes watermarks.
    pub fn add_distances(&self, policy: Policy) -> Distances {
        let sources = &mut *self.0.lock();
        sources.policy = Some(policy);
        sources.distances.push_mut(Distances::default()).clone()
    }

    pub fn add_partition(&self, name: Arc<str>, reader: &Meter, at: Duration) -> SharedStatus {
        let status = Status { name, risen_at: at, last_record_at: at, ..Status::default() };
        let entry = (Arc::new(Mutex::new(status)), Arc::clone(&reader.dials));
        let sources = &mut *self.0.lock();
        // Nobody may ever take a snapshot. Before the list grows is seldom enough.
        if sources.partitions.len() == sources.partitions.capacity() {
            sources.forget_ended();
            sources.partitions.reserve(sources.partitions.len());
        }
        Arc::clone(&sources.partitions.push_mut(entry).0)
    }

    pub fn set_remote_leaps(&self, partition: Arc<str>, mut proven: Vec<Suspect>) {
        proven.iter_mut().for_each(Suspect::resume);
        self.0.lock().remote_leaps.insert(partition, proven);
    }

    /// Its partitions, if the operator makes watermarks. `node` is its number.
    pub fn partitions(&self, node: usize) -> Option<Vec<Upstream>> {
        let sources = self.0.lock();
        let own = sources.partitions.iter().map(|(status, _)| {
            let Status { name, reached, suspects, .. } = &*status.lock();
            Upstream { node, name: Arc::clone(name), reached: *reached, suspects: suspects.clone() }
        });
        let remote = sources.remote_leaps.iter().map(|(name, suspects)| Upstream {
            node,
            name: Arc::clone(name),
            reached: None,
            suspects: suspects.clone(),
        });
        sources.policy.is_some().then(|| own.chain(remote).collect())
    }

    /// An operator that no task runs, such as a union, has none.
    pub fn has_meters(&self) -> bool {
        !self.0.lock().instances.is_empty()
    }

    /// Fills in what the instances know. `operator` has its name and its kind.
    pub fn fill(&self, operator: &mut OperatorSnapshot, now: Duration) {
        let Sources {
            instances,
            deputies,
            partitions,
            distances,
            policy,
            unlisted,
            worst_unlisted,
            ..
        } = self.0.lock().forget_ended().clone();
        operator.unlisted_partitions = unlisted;
        (operator.still_for, operator.no_output_for) = (now, now);
        let mut merge = Merge::new(instances.len());
        for (input, dials) in instances.iter().enumerate() {
            merge.update(input, dials.progress());
        }
        let merged = merge.progress();
        (operator.watermark, operator.is_idle) = (merged.watermark, merged.idle);
        for dials in instances.iter().filter(|it| it.progress().watermark == merged.watermark) {
            operator.still_for =
                operator.still_for.min(now.saturating_sub(duration(&dials.risen_at)));
        }
        instances.iter().chain(&deputies).for_each(|dials| add(dials, operator, now));
        operator.keys = instances.iter().map(|dials| dials.state_stats.lock().keys as u64).sum();

        let snapshot = |(status, reader): &(SharedStatus, SharedDials)| {
            status.lock().snapshot(reader.blocked_since.get().is_some(), now)
        };
        operator.partitions = partitions.iter().map(snapshot).collect();
        // Workers adopt them in any order. Shorter first puts numbers in theirs.
        operator
            .partitions
            .sort_unstable_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        if let Some(policy) = policy {
            let statuses = partitions.iter().map(|(status, _)| status);
            operator.lag_advice =
                advice::gather(&operator.name, &policy, &distances, statuses, worst_unlisted);
            operator.timekeeping = Some(policy.timekeeping);
        }
    }
}

fn add(dials: &Dials, operator: &mut OperatorSnapshot, now: Duration) {
    operator.records_in += dials.records_in.get();
    operator.records_out += dials.records_out.get();
    operator.no_output_for =
        operator.no_output_for.min(now.saturating_sub(duration(&dials.output_at)));

    let inside = dials.inside_since.lasted(now).unwrap_or_default();
    let blocked = dials.blocked_since.lasted(now).unwrap_or_default();
    operator.on_batch_for = operator.on_batch_for.max(inside);
    operator.busy += duration(&dials.busy) + inside;
    operator.blocked += duration(&dials.blocked) + blocked;
    if operator.kind == "sink" {
        operator.not_ready_for = operator.not_ready_for.max(blocked);
    }

    let state_stats = *dials.state_stats.lock();
    operator.waits_for = operator.waits_for.into_iter().chain(state_stats.waits_for).min();
    operator.open_windows += state_stats.open_windows as u64;
    operator.timers += state_stats.timers as u64;
    operator.waiting_records += state_stats.waiting_records as u64;
    operator.memory_bytes += state_stats.memory_bytes as u64;
    operator.disk_bytes += state_stats.disk_bytes;
    operator.lookups += state_stats.lookups;
    operator.misses += state_stats.misses;
    operator.disk_wait += state_stats.disk_wait;
    operator.calls += state_stats.calls as u64;
    operator.records_in_calls += state_stats.records_in_calls as u64;
    let calling_for = state_stats.calls_since.map(|since| now.saturating_sub(since));
    operator.calling_for = operator.calling_for.max(calling_for.unwrap_or_default());

    if let Some(lasted) = dials.slow_since.lasted(now).filter(|lasted| !lasted.is_zero()) {
        let mut spell = Slowness::default();
        spell.per_record =
            Duration::from_nanos(dials.slow_busy.get() / dials.slow_records.get().max(1));
        spell.lasted = lasted;
        spell.busy_share = (duration(&dials.slow_busy) + inside).div_duration_f64(lasted).min(1.0);
        let cost = |spell: &Slowness| spell.lasted.as_secs_f64() * spell.busy_share;
        if operator.slowness.as_ref().is_none_or(|other| cost(other) < cost(&spell)) {
            operator.slowness = Some(spell);
        }
    }
}
