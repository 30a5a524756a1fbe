//! How the source's partitions move event time.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use highwater::sinks::Collector;
use highwater::{
    Backlog, Pipeline, Timestamp, WatermarkContext, WatermarkGenerator, WatermarkStrategy,
};
use highwater_kafka::{KafkaSource, KafkaTimestamp};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::*;
use crate::windows::{Counts, at_seconds};

const NO_LAG: Duration = Duration::ZERO;
const QUIET: Duration = Duration::from_millis(300);

/// Pitfall 1.
#[test]
fn an_empty_partition_holds_the_watermark_unless_it_may_go_idle() {
    let topic = topic("silent", 2, &[]);
    produce(&topic, at_seconds(0, [1, 25]));
    let strategy = || WatermarkStrategy::bounded_out_of_orderness(NO_LAG);
    let held = Counts::follow(&topic, 10, strategy());
    let freed = Counts::follow(&topic, 10, strategy().with_idleness(QUIET));
    assert_eq!(freed.next(), (0, 1));
    eventually("both records are read", || held.report().read() == 2);
    assert_eq!(held.report().written(), 0);
    produce(&topic, at_seconds(1, [2, 10]));
    assert_eq!(held.next(), (0, 2));
}

struct Backlogs(mpsc::Sender<Option<Backlog>>);

impl<T> WatermarkGenerator<T> for Backlogs {
    type State = ();

    fn start(&self, _: &mut WatermarkContext) {}

    fn on_record(&self, (): &mut (), _: &T, _: Timestamp, _: &mut WatermarkContext) {}

    fn on_tick(&self, (): &mut (), cx: &mut WatermarkContext) {
        let _ = self.0.send(cx.backlog());
    }
}

/// Pitfall 13.
#[test]
fn a_partition_that_ends_in_holes_has_caught_up() {
    let topic = topic("holes", 2, &[]);
    let producer: BaseProducer = config().set("transactional.id", unique("t")).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for commits in [true, false] {
        producer.begin_transaction().unwrap();
        let record = BaseRecord::<(), str>::to(&topic).partition(0).payload("x").timestamp(1_000);
        producer.send(record).unwrap();
        producer.flush(PATIENCE).unwrap();
        match commits {
            true => producer.commit_transaction(PATIENCE).unwrap(),
            false => producer.abort_transaction(PATIENCE).unwrap(),
        }
    }
    eventually("both markers are written", || {
        producer.client().fetch_watermarks(&topic, 0, PATIENCE) == Ok((0, 4))
    });

    let pipeline = Pipeline::new();
    pipeline.source(KafkaSource::topics(&brokers(), [&topic]).until_present_end()).discard();
    assert_eq!(within(PATIENCE, || pipeline.run()).unwrap().read(), 1);

    let (sender, backlogs) = mpsc::channel();
    let _watched = Counts::follow(&topic, 10, WatermarkStrategy::custom(Backlogs(sender)));
    let mut latest = Vec::new();
    eventually("both partitions keep reporting no backlog", || {
        latest.extend(backlogs.try_iter().map(|backlog| backlog.map(|known| known.records)));
        latest.ends_with(&[Some(0); 6])
    });

    produce(&topic, at_seconds(1, [25]));
    let strategy = WatermarkStrategy::bounded_out_of_orderness(NO_LAG).with_idleness(QUIET);
    assert_eq!(Counts::follow(&topic, 10, strategy).next(), (0, 1));
}

#[test]
fn what_waits_behind_an_open_transaction_is_backlog() {
    let topic = topic("open", 1, &[]);
    let _open = open_transaction(&topic, "x");
    produce(&topic, at_seconds(0, [1]));

    let (sender, backlogs) = mpsc::channel();
    let _watched = Counts::follow(&topic, 10, WatermarkStrategy::custom(Backlogs(sender)));
    let first =
        std::iter::repeat_with(|| backlogs.recv_timeout(PATIENCE).unwrap()).flatten().next();
    assert_eq!(first.unwrap().records, 2);
}

#[test]
fn limited_delay_closes_a_quiet_topics_last_window() {
    let topic = topic("quiet", 1, &[]);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    // The old record must not let the watermark jump to the clock while the new ones are unread.
    produce(&topic, at_seconds(0, std::iter::repeat_n(5, 20_000).chain([now, now])));
    let counts = Counts::follow(&topic, 1, WatermarkStrategy::limited_delay(QUIET));
    assert_eq!([counts.next(), counts.next()], [(5, 20_000), (now, 2)]);
    assert_eq!(counts.report().late(), 0);
}

#[test]
fn log_append_time_closes_a_window_though_a_partition_is_empty() {
    let topic = topic("append", 2, &[("message.timestamp.type", "LogAppendTime")]);
    produce(&topic, at_seconds(0, [1]));
    let (pipeline, stamps) = (Pipeline::new(), Collector::new());
    let source = KafkaSource::topics(&brokers(), [&topic]).until_present_end();
    pipeline.source(source).map(|record| record.timestamp).sink(stamps.clone());
    within(PATIENCE, || pipeline.run()).unwrap();
    let [Some(KafkaTimestamp::LogAppendTime(appended))] = stamps.take()[..] else { panic!() };

    let counts = Counts::follow(&topic, 1, WatermarkStrategy::log_append_time());
    assert_eq!(counts.next(), (appended.as_secs(), 1));
}

#[test]
fn alignment_pauses_only_the_partition_that_is_ahead() {
    let topic = topic("aligned", 2, &[]);
    produce(&topic, at_seconds(0, 1..=10));
    let strategy = WatermarkStrategy::bounded_out_of_orderness(NO_LAG)
        .with_alignment("all", Duration::from_secs(60));
    let counts = Counts::follow(&topic, 10, strategy);
    eventually("the slow partition is read", || counts.report().read() == 10);
    produce(&topic, at_seconds(1, 1_000..21_000));
    assert_eq!(counts.next(), (0, 9));
    produce(&topic, at_seconds(0, [20]));
    assert_eq!(counts.next(), (10, 1));
    assert!(counts.report().read() < 10_000, "{}", counts.report());
    produce(&topic, at_seconds(0, [30_000]));
    eventually("the paused partition is read", || counts.report().read() == 20_012);
}
