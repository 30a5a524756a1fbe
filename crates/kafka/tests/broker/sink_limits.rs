//! What both sinks do about a topic's limits on sizes, keys and timestamps.

use std::time::{Duration, SystemTime};

use highwater::sinks::OutputTimestamp;
use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{Error, Pipeline, Timestamp};
use highwater_kafka::{Brokers, KafkaSink};

use crate::sink::{assert_fails, numbers_in};
use crate::support::{Message, PATIENCE, brokers, eventually, read_all, topic, within};

const HOUR: i64 = 3_600_000;

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn text_sink(brokers: &Brokers, topic: &str) -> KafkaSink<String> {
    KafkaSink::new(brokers, topic, |text: &String, message| {
        message.value(text);
        Ok(())
    })
}

/// Writes texts with their times, takes a checkpoint, and returns the messages in `topic`.
fn write(
    sink: KafkaSink<String>,
    topic: &str,
    is_exact: bool,
    records: Vec<(String, i64)>,
) -> Result<Vec<Message>, Error> {
    let (id, count) = (topic.to_owned(), records.len());
    within(PATIENCE, move || {
        let (input, storage) = (TestInput::new(), TestStorage::new());
        let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints());
        let texts = pipeline.source(input.source()).id("input");
        match is_exact {
            true => texts.sink_exactly_once(sink.exactly_once(id)).id("output"),
            false => texts.sink(sink).id("output"),
        };
        for (text, millis) in records {
            input.send_at(text, Timestamp::from_millis(millis).unwrap());
        }
        TestJob::new(pipeline).unwrap().checkpoint()
    })?;
    eventually("all messages show", || read_all(topic).len() >= count);
    Ok(read_all(topic))
}

#[test]
fn small_messages_go_in_batches_within_the_topics_limit() {
    for is_exact in [false, true] {
        let topic = topic("batches", 1, &[("max.message.bytes", "5000")]);
        let texts = Vec::from_iter((0..1000).map(|n| format!("{n:100}")));
        let records = texts.iter().map(|text| (text.clone(), 0)).collect();
        let messages = write(text_sink(&brokers(), &topic), &topic, is_exact, records).unwrap();
        assert!(messages.iter().map(Message::text).eq(&texts));
    }
}

#[test]
fn a_message_that_the_topic_would_refuse_gets_into_no_checkpoint() {
    for (setting, advice) in [
        (("max.message.bytes", "500"), "`max.message.bytes`"),
        (("cleanup.policy", "compact,delete"), "give each message a key"),
    ] {
        within(PATIENCE, move || {
            let topic = topic("refused", 1, &[setting]);
            let (input, storage) = (TestInput::new(), TestStorage::new());
            input.send_at("x".repeat(500), Timestamp::EPOCH);
            let run = |sink: KafkaSink<String>| {
                let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
                let texts = pipeline.source(input.source()).id("input");
                texts.sink_exactly_once(sink.exactly_once(&topic)).id("output");
                TestJob::new(pipeline).unwrap().checkpoint()
            };
            assert_fails(run(text_sink(&brokers(), &topic)), &[&topic, advice]);

            let mended = KafkaSink::new(&brokers(), &topic, |text: &String, message| {
                message.key("length").json(&text.len())
            });
            run(mended).unwrap();
            eventually("the mended message shows", || numbers_in(&topic) == [500]);
        });
    }
}

#[test]
fn a_message_that_fits_once_it_is_compressed_is_written() {
    let topic = topic("compressed", 1, &[("max.message.bytes", "500")]);
    let sink = text_sink(&brokers().property("compression.type", "zstd"), &topic);
    let messages = write(sink, &topic, true, vec![("x".repeat(5000), 0)]).unwrap();
    assert_eq!(messages[0].text().len(), 5000);
}

#[test]
fn a_timestamp_that_the_topic_would_refuse_is_moved_and_kept_in_a_header() {
    for is_exact in [false, true] {
        let topic = topic("times", 1, &[("message.timestamp.before.max.ms", "7200000")]);
        let sink = text_sink(&brokers(), &topic).output_timestamp(OutputTimestamp::RecordEventTime);
        let start = now();
        let times = [start - 3 * HOUR, start + HOUR / 2, start + 24 * HOUR];
        let records = times.map(|millis| (String::new(), millis)).to_vec();
        let [old, fine, ahead] =
            write(sink, &topic, is_exact, records).unwrap().try_into().unwrap();
        assert_eq!((fine.timestamp, fine.headers), (Some(times[1]), vec![]));
        for (moved, own, limit) in [(old, times[0], -2 * HOUR), (ahead, times[2], HOUR)] {
            let off = Duration::from_millis(moved.timestamp.unwrap().abs_diff(start + limit));
            assert!(off < 3 * PATIENCE, "{off:?}");
            let header = ("highwater-timestamp".to_owned(), Some(own.to_string().into_bytes()));
            assert_eq!(moved.headers, [header]);
        }
    }
}
