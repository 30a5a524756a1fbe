//! A snapshot as counters and gauges of the `metrics` facade.

use std::collections::HashMap;
use std::sync::Arc;

use highwater_time::{Timestamp, Watermark};
use metrics::{Label, Unit};

use crate::{OperatorSnapshot, PartitionSnapshot, PartitionState, Snapshot};

/// Bounds the labels of one source, and the cost of a call, with or without a recorder.
const MOST_PARTITIONS: usize = 1000;

const STATES: [(PartitionState, &str); 5] = [
    (PartitionState::Active, "active"),
    (PartitionState::Idle, "idle"),
    (PartitionState::Paused, "paused"),
    (PartitionState::Blocked, "blocked"),
    (PartitionState::Ended, "ended"),
];

/// One metric of a `T`.
struct Metric<T> {
    name: &'static str,
    unit: Unit,
    help: &'static str,
    read: Read<T>,
}

enum Read<T> {
    Counter(fn(&T) -> u64),
    /// A value that is not known is left out.
    Gauge(fn(&T) -> Option<f64>),
}

const JOB: [Metric<Snapshot>; 6] = [
    Metric {
        name: "highwater_job_running",
        unit: Unit::Count,
        help: "1 until the job ends, then 0",
        read: Read::Gauge(|job| Some(f64::from(!job.is_finished))),
    },
    Metric {
        name: "highwater_job_uptime_seconds",
        unit: Unit::Seconds,
        help: "How long the job has run",
        read: Read::Gauge(|job| Some(job.uptime.as_secs_f64())),
    },
    Metric {
        name: "highwater_checkpoint_number",
        unit: Unit::Count,
        help: "The number of the latest checkpoint",
        read: Read::Gauge(|job| Some(job.last_checkpoint.as_ref()?.number as f64)),
    },
    Metric {
        name: "highwater_checkpoint_timestamp_seconds",
        unit: Unit::Seconds,
        help: "When the latest checkpoint was complete",
        read: Read::Gauge(|job| Some(seconds(job.last_checkpoint.as_ref()?.completed_at))),
    },
    Metric {
        name: "highwater_checkpoint_duration_seconds",
        unit: Unit::Seconds,
        help: "How long the latest checkpoint took",
        read: Read::Gauge(|job| Some(job.last_checkpoint.as_ref()?.took.as_secs_f64())),
    },
    Metric {
        name: "highwater_checkpoint_size_bytes",
        unit: Unit::Bytes,
        help: "The size of the state in the latest checkpoint",
        read: Read::Gauge(|job| Some(job.last_checkpoint.as_ref()?.bytes as f64)),
    },
];

const OPERATOR: [Metric<OperatorSnapshot>; 16] = [
    Metric {
        name: "highwater_operator_records_in_total",
        unit: Unit::Count,
        help: "Records taken, or for a source read",
        read: Read::Counter(|operator| operator.records_in),
    },
    Metric {
        name: "highwater_operator_records_out_total",
        unit: Unit::Count,
        help: "Records passed on, or for a sink written",
        read: Read::Counter(|operator| operator.records_out),
    },
    Metric {
        name: "highwater_operator_late_records_total",
        unit: Unit::Count,
        help: "Records that the operator found late",
        read: Read::Counter(|operator| operator.late),
    },
    Metric {
        name: "highwater_operator_partly_late_records_total",
        unit: Unit::Count,
        help: "Records that came too late for some of their sliding windows",
        read: Read::Counter(|operator| operator.partly_late),
    },
    // The facade's counters are whole numbers, so seconds would be too coarse.
    Metric {
        name: "highwater_operator_busy_milliseconds_total",
        unit: Unit::Milliseconds,
        help: "Time spent working, summed over the workers",
        read: Read::Counter(|operator| operator.busy.as_millis() as u64),
    },
    Metric {
        name: "highwater_operator_blocked_milliseconds_total",
        unit: Unit::Milliseconds,
        help: "Time spent waiting for room in the output, summed over the workers",
        read: Read::Counter(|operator| operator.blocked.as_millis() as u64),
    },
    Metric {
        name: "highwater_operator_watermark_timestamp_seconds",
        unit: Unit::Seconds,
        help: "The watermark that has reached the operator; infinite once the input has ended",
        read: Read::Gauge(|operator| operator.watermark.map(level)),
    },
    Metric {
        name: "highwater_operator_watermark_still_seconds",
        unit: Unit::Seconds,
        help: "How long ago the watermark last rose",
        read: Read::Gauge(|operator| Some(operator.still_for.as_secs_f64())),
    },
    Metric {
        name: "highwater_operator_open_windows",
        unit: Unit::Count,
        help: "Windows that hold records, one for each key",
        read: Read::Gauge(|operator| Some(operator.open_windows as f64)),
    },
    Metric {
        name: "highwater_operator_keys",
        unit: Unit::Count,
        help: "Keys that have state",
        read: Read::Gauge(|operator| Some(operator.keys as f64)),
    },
    Metric {
        name: "highwater_operator_timers",
        unit: Unit::Count,
        help: "Timers that are set",
        read: Read::Gauge(|operator| Some(operator.timers as f64)),
    },
    Metric {
        name: "highwater_operator_waiting_records",
        unit: Unit::Count,
        help: "Records that wait for the watermark",
        read: Read::Gauge(|operator| Some(operator.waiting_records as f64)),
    },
    Metric {
        name: "highwater_operator_state_memory_bytes",
        unit: Unit::Bytes,
        help: "An estimate of the memory that its state takes",
        read: Read::Gauge(|operator| Some(operator.memory_bytes as f64)),
    },
    Metric {
        name: "highwater_operator_state_disk_bytes",
        unit: Unit::Bytes,
        help: "The size of its state on disk",
        read: Read::Gauge(|operator| Some(operator.disk_bytes as f64)),
    },
    Metric {
        name: "highwater_operator_state_lookups_total",
        unit: Unit::Count,
        help: "Keys looked up since its state went to disk",
        read: Read::Counter(|operator| operator.lookups),
    },
    Metric {
        name: "highwater_operator_state_misses_total",
        unit: Unit::Count,
        help: "Keys that had to be read from disk",
        read: Read::Counter(|operator| operator.misses),
    },
];

const PARTITION_COUNT: [Metric<usize>; 1] = [Metric {
    name: "highwater_operator_partitions",
    unit: Unit::Count,
    help: "A source's partitions in each state",
    read: Read::Gauge(|&count| Some(count as f64)),
}];

const PARTITION: [Metric<PartitionSnapshot>; 4] = [
    Metric {
        name: "highwater_partition_records_total",
        unit: Unit::Count,
        help: "Readable records of the partition",
        read: Read::Counter(|partition| partition.records),
    },
    Metric {
        name: "highwater_partition_watermark_timestamp_seconds",
        unit: Unit::Seconds,
        help: "The partition's own watermark",
        read: Read::Gauge(|partition| partition.watermark.map(level)),
    },
    Metric {
        name: "highwater_partition_silent_seconds",
        unit: Unit::Seconds,
        help: "How long ago the partition's last record was read",
        read: Read::Gauge(|partition| Some(partition.silent_for.as_secs_f64())),
    },
    Metric {
        name: "highwater_partition_backlog_records",
        unit: Unit::Count,
        help: "Records not yet read, if the source can tell",
        read: Read::Gauge(|partition| Some(partition.backlog? as f64)),
    },
];

/// Hands the snapshot's figures to the recorder, if the program has installed one.
#[doc(hidden)]
pub fn publish_metrics(snapshot: &Snapshot) {
    // Every time, since a recorder may be installed while the job runs.
    describe(&JOB);
    describe(&OPERATOR);
    describe(&PARTITION_COUNT);
    describe(&PARTITION);

    publish(&JOB, snapshot, &[]);
    let mut uses = HashMap::<&str, usize>::new();
    for operator in &snapshot.operators {
        let name = operator.id.as_deref().unwrap_or(&operator.name);
        // Operators without an id share a name if one line of code made them.
        let label = match *uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => label("operator", name),
            number => label("operator", &format!("{name} ({number})")),
        };
        publish(&OPERATOR, operator, std::slice::from_ref(&label));
        if operator.timekeeping.is_some() || !operator.partitions.is_empty() {
            publish_partitions(operator, &label);
        }
    }
}

fn publish_partitions(source: &OperatorSnapshot, operator: &Label) {
    let partitions = &source.partitions;
    for (state, name) in STATES {
        let unlisted = if state == PartitionState::Ended { source.unlisted_partitions } else { 0 };
        let count = partitions.iter().filter(|it| it.state == state).count() + unlisted as usize;
        publish(&PARTITION_COUNT, &count, &[operator.clone(), Label::new("state", name)]);
    }
    // Ended partitions pile up. Left alone, their series can expire in the recorder.
    let live = partitions.iter().filter(|partition| partition.state != PartitionState::Ended);
    for partition in live.take(MOST_PARTITIONS) {
        publish(&PARTITION, partition, &[operator.clone(), label("partition", &partition.name)]);
    }
}

fn describe<T>(all: &[Metric<T>]) {
    for &Metric { name, unit, help, ref read } in all {
        match read {
            Read::Counter(_) => metrics::describe_counter!(name, unit, help),
            Read::Gauge(_) => metrics::describe_gauge!(name, unit, help),
        }
    }
}

fn publish<T>(all: &[Metric<T>], subject: &T, labels: &[Label]) {
    for &Metric { name, ref read, .. } in all {
        match read {
            Read::Counter(read) => metrics::counter!(name, labels.to_vec()).absolute(read(subject)),
            Read::Gauge(read) => {
                if let Some(value) = read(subject) {
                    metrics::gauge!(name, labels.to_vec()).set(value);
                }
            }
        }
    }
}

/// Its clones share the text.
fn label(key: &'static str, value: &str) -> Label {
    Label::new(key, Arc::<str>::from(value))
}

fn seconds(time: Timestamp) -> f64 {
    time.as_micros() as f64 / 1e6
}

fn level(watermark: Watermark) -> f64 {
    watermark.timestamp().map_or(f64::INFINITY, seconds)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::time::Duration;

    use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString};

    use super::*;
    use crate::CheckpointSnapshot;

    #[derive(Default)]
    struct Cells(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

    impl Cells {
        fn cell(&self, key: &Key) -> Arc<AtomicU64> {
            let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
            let series = format!("{}{}", key.name(), labels.collect::<String>());
            Arc::clone(self.0.lock().unwrap().entry(series).or_default())
        }
    }

    impl Recorder for Cells {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            Counter::from_arc(self.cell(key))
        }
        fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::from_arc(self.cell(key))
        }
        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }

    /// Each series with its value, after two calls.
    fn published(snapshot: &Snapshot) -> BTreeMap<String, f64> {
        let cells = Cells::default();
        metrics::with_local_recorder(&cells, || (0..2).for_each(|_| publish_metrics(snapshot)));
        let read = |(series, cell): (String, Arc<AtomicU64>)| {
            let bits = cell.load(Ordering::Relaxed);
            let value = if series.contains("_total") { bits as f64 } else { f64::from_bits(bits) };
            (series.replace("highwater_", ""), value)
        };
        cells.0.into_inner().unwrap().into_iter().map(read).collect()
    }

    #[test]
    fn figures_keep_their_units_and_unknown_ones_are_left_out() {
        let map = |records_in| OperatorSnapshot {
            name: "map at a.rs:1".into(),
            records_in,
            ..Default::default()
        };
        let window = OperatorSnapshot {
            id: Some("totals".into()),
            busy: Duration::from_millis(1500),
            watermark: Some(Watermark::at(Timestamp::from_nanos(2_500_000_000))),
            ..Default::default()
        };
        let took = Duration::from_millis(250);
        let series = published(&Snapshot {
            operators: vec![map(3), map(4), window],
            last_checkpoint: Some(CheckpointSnapshot { took, ..Default::default() }),
            ..Default::default()
        });
        assert_eq!(series["operator_records_in_total operator=map at a.rs:1"], 3.0);
        assert_eq!(series["operator_records_in_total operator=map at a.rs:1 (2)"], 4.0);
        assert_eq!(series["operator_busy_milliseconds_total operator=totals"], 1500.0);
        assert_eq!(series["operator_watermark_timestamp_seconds operator=totals"], 2.5);
        assert_eq!(series["checkpoint_duration_seconds"], 0.25);
        assert_eq!(series.keys().filter(|name| name.contains("watermark_timestamp")).count(), 1);
    }

    #[test]
    fn all_partitions_are_counted_but_only_some_live_ones_have_series() {
        let partition = |number: u64| PartitionSnapshot {
            name: number.to_string(),
            records: number,
            state: if number < 6000 { PartitionState::Ended } else { PartitionState::Idle },
            ..Default::default()
        };
        let partitions = (0..10_000).map(partition).collect();
        let source = OperatorSnapshot { id: Some("in".into()), partitions, ..Default::default() };
        let series = published(&Snapshot { operators: vec![source], ..Default::default() });
        assert_eq!(series["operator_partitions operator=in state=ended"], 6000.0);
        assert_eq!(series["operator_partitions operator=in state=idle"], 4000.0);
        assert_eq!(series["partition_records_total operator=in partition=6000"], 6000.0);
        let listed = series.keys().filter(|name| name.starts_with("partition_records_total"));
        assert_eq!(listed.count(), MOST_PARTITIONS);
    }
}
