//! The at-least-once sink: what it writes, how it waits, and how it fails.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use highwater::sinks::OutputTimestamp;
use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{Error, Job, Pipeline, Report, Timestamp, Tumbling, WatermarkStrategy, sources};
use highwater_kafka::{Brokers, KafkaSink};
use serde_json::{Value, json};

use crate::relay::{Fate, PRODUCE, Relay};
use crate::support::{
    Message, PATIENCE, brokers, delete_topic, eventually, read_all, topic, unique, within,
};

/// Runs a job that writes `records` and ends.
pub fn write<T: Send + Sync + 'static>(
    records: Vec<T>,
    sink: KafkaSink<T>,
) -> Result<Report, Error> {
    within(PATIENCE, || {
        let pipeline = Pipeline::new().workers(1);
        pipeline.source(sources::iter(records)).sink(sink);
        pipeline.run()
    })
}

pub fn numbers_in(topic: &str) -> Vec<u32> {
    read_all(topic).iter().map(|message| message.text().parse().unwrap()).collect()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, phrases: &[&str]) {
    let text = outcome.unwrap_err().to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

#[test]
fn a_window_of_1000_rows_gets_through_a_queue_of_10_to_a_slow_broker() {
    let (topic, relay) = (topic("full-queue", 1, &[]), Relay::start());
    relay.disturb(PRODUCE, Fate::Delayed(Duration::from_millis(5)));
    let brokers = relay.brokers().property("queue.buffering.max.messages", "10");
    let pipeline = Pipeline::new();
    pipeline
        .source(sources::iter(0..1000_u32))
        .timestamps(|_| Timestamp::EPOCH)
        .watermarks(WatermarkStrategy::monotonous())
        .key_by(|n| *n)
        .window(Tumbling::of(Duration::from_secs(1)))
        .aggregate(|a| a.count())
        .sort_by_time(|row| row.key)
        .map(|row| row.key)
        .sink(KafkaSink::json(&brokers, &topic));
    let job = pipeline.spawn().unwrap();
    assert_eq!(within(PATIENCE, || job.join()).unwrap().written(), 1000);
    assert_eq!(numbers_in(&topic), Vec::from_iter(0..1000));
    // No request can have held more than the queue does.
    relay.await_hits(100);
}

/// A job that has sent 1, 2 and 3, and has been asked for a checkpoint while they meet `fate`.
fn stalled_job(relay: &Relay, sink: KafkaSink<u32>, fate: Fate) -> (Job, sources::PushHandle<u32>) {
    relay.disturb(PRODUCE, fate);
    let (input, source) = sources::push(16);
    let pipeline = Pipeline::new().checkpoints(TestStorage::new().checkpoints());
    pipeline.source(source).id("input").sink(sink);
    let job = pipeline.spawn().unwrap();
    input.send_all([1, 2, 3]).unwrap();
    eventually("all three are read", || job.handle().report().read() == 3);
    relay.await_hits(1);
    job.handle().request_checkpoint();
    relay.await_hits(4);
    (job, input)
}

#[test]
fn no_checkpoint_completes_until_the_broker_has_acknowledged_its_rows() {
    for fate in [Fate::Lost, Fate::Unanswered] {
        let (topic, relay) = (topic("unacknowledged", 1, &[]), Relay::start());
        let (job, input) = stalled_job(&relay, KafkaSink::json(&relay.brokers(), &topic), fate);
        assert!(!job.handle().is_finished());
        assert_eq!((job.handle().report().last_checkpoint(), input.checkpointed()), (None, 0));

        relay.mend();
        eventually("the checkpoint completes", || input.checkpointed() == 3);
        assert_eq!(numbers_in(&topic), [1, 2, 3]);
        within(PATIENCE, || job.stop()).unwrap();
    }
}

#[test]
fn a_job_can_be_cancelled_during_an_outage() {
    let (topic, relay) = (topic("cancelled", 1, &[]), Relay::start());
    let held = Arc::<str>::from("held by the sink");
    let watched = Arc::downgrade(&held);
    let sink = KafkaSink::new(&relay.brokers(), topic, move |n, message| {
        message.key(held.as_bytes()).json(n)
    });
    let (job, input) = stalled_job(&relay, sink, Fate::Lost);
    within(Duration::from_secs(10), || job.cancel()).unwrap();
    eventually("the sink is dropped", || watched.strong_count() == 0);
    assert_eq!(input.checkpointed(), 0);
}

#[test]
fn a_delivery_that_fails_for_good_is_the_error_and_no_checkpoint_covers_it() {
    let topic = topic("too-large", 1, &[("max.message.bytes", "200")]);
    within(PATIENCE, move || {
        let (input, storage) = (TestInput::new(), TestStorage::new());
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        pipeline.source(input.source()).id("input").sink(KafkaSink::json(&brokers(), &topic));
        let mut job = TestJob::new(pipeline).unwrap();
        input.send_at("x".repeat(1000), Timestamp::EPOCH);
        assert_fails(job.checkpoint(), &[&topic, "too large", "max.message.bytes"]);
        assert_eq!(job.report().last_checkpoint(), None);
    });
}

#[test]
fn a_message_that_the_queue_can_never_hold_is_an_error() {
    let small = brokers().property("queue.buffering.max.kbytes", "1");
    let sink = KafkaSink::json(&small, topic("large", 1, &[]));
    assert_fails(write(vec!["x".repeat(2_000)], sink), &["queue.buffering.max.kbytes"]);
}

#[test]
fn a_compacted_topic_turns_down_a_message_without_a_key() {
    let topic = topic("keyless", 1, &[("cleanup.policy", "compact")]);
    let outcome = write(vec![1], KafkaSink::json(&brokers(), &topic));
    assert_fails(outcome, &[&topic, "give each message a key"]);
}

/// The Kafka timestamp and the value of `row`, whose record is at 2 s and is written at 3 s.
fn stamped(strategy: OutputTimestamp, row: Value) -> Result<(i64, Value), Error> {
    let topic = topic("timestamps", 1, &[]);
    within(PATIENCE, move || {
        let (input, pipeline) = (TestInput::new(), Pipeline::new());
        let sink = KafkaSink::json(&brokers(), &topic).output_timestamp(strategy);
        pipeline.source(input.source()).sink(sink);
        input.send_at(row, Timestamp::from_secs(2).unwrap());
        TestJob::builder().clock(Timestamp::from_secs(3).unwrap()).start(pipeline)?.drain()?;
        let [message] = read_all(&topic).try_into().unwrap();
        Ok((message.timestamp.unwrap(), serde_json::from_str(message.text()).unwrap()))
    })
}

#[test]
fn each_strategy_gives_its_timestamp_to_the_broker() {
    let at = |second: u8| format!("1970-01-01T00:00:0{second}Z");
    for (strategy, millis, dt) in [
        (OutputTimestamp::RowEventTime, 1000, 1),
        (OutputTimestamp::RecordEventTime, 2000, 2),
        (OutputTimestamp::RowIngestionTime, 3000, 1),
    ] {
        let expected = (millis, json!({"dt": at(dt), "meta": {"dt": at(3)}}));
        assert_eq!(stamped(strategy, json!({"dt": at(1)})).unwrap(), expected, "{strategy}");
    }
}

#[test]
fn the_epoch_is_not_replaced_by_the_time_of_sending_and_a_missing_time_is_an_error() {
    let epoch = json!({"dt": "1970-01-01T00:00:00Z"});
    assert_eq!(stamped(OutputTimestamp::RowEventTime, epoch).unwrap().0, 1);
    assert_fails(stamped(OutputTimestamp::RowEventTime, json!({})), &["ROW_EVENT_TIME", "`dt`"]);
}

#[test]
fn each_record_chooses_its_key_headers_and_topic() {
    let (usual, other) = (topic("usual", 1, &[]), topic("other", 1, &[]));
    let elsewhere = other.clone();
    let sink = KafkaSink::new(&brokers(), &usual, move |n: &u8, message| {
        match n {
            0 => message.key("k").value("v").header("h", "1").header("h", ""),
            1 => message.key("tombstone"),
            _ => message.topic(&elsewhere).value(""),
        };
        Ok(())
    });
    write(vec![0, 1, 2], sink).unwrap();

    let read = |topic| -> Vec<_> {
        let untimed = |message| Message { timestamp: None, offset: 0, ..message };
        read_all(topic).into_iter().map(untimed).collect()
    };
    let headers = vec![("h".into(), Some("1".into())), ("h".into(), Some(Vec::new()))];
    let keyed = Message { key: Some("k".into()), headers, ..Message::new(0, "v") };
    let tombstone = Message { key: Some("tombstone".into()), ..Message::default() };
    assert_eq!(read(&usual), [keyed, tombstone]);
    assert_eq!(read(&other), [Message::new(0, "")]);
}

#[test]
fn keys_go_to_the_partitions_that_the_java_client_chooses() {
    // From `BuiltInPartitioner.partitionForKey(key, 7)` in kafka-clients 4.3.2.
    let java = [
        ("", 2),
        ("21", 3),
        ("a", 5),
        ("a-somewhat-longer-key", 3),
        ("ab", 0),
        ("abc", 4),
        ("abcd", 5),
        ("abcde", 4),
        ("foobar", 0),
        ("höhe", 5),
    ];
    let topic = topic("murmur2", 7, &[]);
    let sink = KafkaSink::new(&brokers(), &topic, |key: &&str, message| {
        message.key(key).value(key);
        Ok(())
    });
    write(java.map(|(key, _)| key).to_vec(), sink).unwrap();
    let messages = read_all(&topic);
    let mut found: Vec<_> = messages.iter().map(|it| (it.text(), it.partition)).collect();
    found.sort_unstable();
    assert_eq!(found, java);
}

#[test]
fn an_address_where_no_broker_answers_is_an_error_at_the_start() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let sink = KafkaSink::<u32>::json(&Brokers::new(&address), "any");
    let outcome = within(Duration::from_secs(20), || write(vec![], sink));
    assert_fails(outcome, &["cannot reach Kafka", &address, "check the address"]);
}

#[test]
fn a_missing_topic_is_an_error_at_the_start_or_at_the_record_that_names_it() {
    let (present, missing) = (topic("present", 1, &[]), unique("missing"));
    let name = missing.clone();
    let by_record =
        KafkaSink::new(&brokers(), present, move |n: &u32, message| message.topic(&name).json(n));
    for (records, sink) in [(vec![], KafkaSink::json(&brokers(), &missing)), (vec![1], by_record)] {
        let outcome = within(Duration::from_secs(15), || write(records, sink));
        assert_fails(outcome, &[&missing, "does not exist"]);
    }
    let outcome = write(vec![1], KafkaSink::json(&brokers(), "two words"));
    assert_fails(outcome, &["\"two words\" cannot name a Kafka topic"]);
}

#[test]
fn a_property_that_would_break_a_guarantee_is_refused_by_name() {
    let write_with =
        |name, value| write(vec![1], KafkaSink::json(&brokers().property(name, value), "any"));
    for (name, value) in [
        ("acks", "0"),
        ("topic.request.required.acks", "1"),
        ("enable.idempotence", "false"),
        ("transactional.id", "mine"),
        ("delivery.report.only.error", "true"),
        ("delivery.timeout.ms", "1000"),
        ("retries", "0"),
        ("allow.auto.create.topics", "true"),
    ] {
        assert_fails(write_with(name, value), &[&format!("{name:?} is refused, because")]);
    }
    assert_fails(write_with("lingr.ms", "1"), &["\"lingr.ms\" is not accepted"]);
}

#[test]
fn a_topic_that_is_deleted_under_the_job_is_an_error() {
    let topic = topic("deleted", 1, &[]);
    within(PATIENCE, move || {
        let brokers = brokers().property("topic.metadata.propagation.max.ms", "1000");
        let (input, pipeline) = (TestInput::new(), Pipeline::new());
        pipeline.source(input.source()).sink(KafkaSink::json(&brokers, &topic));
        let mut job = TestJob::new(pipeline).unwrap();
        input.send_at(1, Timestamp::EPOCH);
        job.poll().unwrap();
        delete_topic(&topic);
        input.send_at(2, Timestamp::EPOCH);
        assert_fails(job.drain(), &["cannot write", &topic]);
    });
}
