//! Tests against the broker that `.ci/kafka` starts. Without it they fail.

mod cluster;
mod counters;
mod login;
mod relay;
mod sink;
mod sink_exactly_once;
mod sink_limits;
mod source;
mod source_time;
mod source_topics;
mod support;
mod windows;

use support::{Message, PATIENCE, produce, read_all, topic, within};

#[test]
fn the_broker_keeps_messages_as_they_were_written() {
    let topic = topic("support", 2, &[]);
    let headers = vec![("a".to_owned(), Some(b"1".to_vec())), ("b".to_owned(), None)];
    let tombstone =
        Message { partition: 1, key: Some(b"k".to_vec()), headers, ..Message::default() };
    let messages = [Message::new(0, "1970").at(1), tombstone.at(1_700_000_000_000)];
    produce(&topic, messages.clone());
    assert_eq!(within(PATIENCE, move || read_all(&topic)), messages);
}
