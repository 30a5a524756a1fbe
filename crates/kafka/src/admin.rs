//! Admin requests, on a client that is there already. Each blocks, for a bounded time.
//!
//! rdkafka's admin client gives no topic ids, and never asks for an OAuth token.

#![expect(unsafe_code, reason = "see above")]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;
use serde::{Deserialize, Serialize};

/// Tells a topic from an earlier one of the same name. Checkpoints hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicId(i64, i64);

/// Leaves out the topics without an id, as all are before Kafka 2.8. No name may come twice.
pub(crate) fn topic_ids(
    client: &Client<impl ClientContext>,
    topics: &[&str],
    limit: Duration,
) -> Result<HashMap<String, TopicId>, Code> {
    let names = topics.iter().map(|topic| c_text(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let mut ids = HashMap::new();
    // SAFETY: the names are copied. The answer is this request's, and owns all that is read from it.
    unsafe {
        let asked = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        let asked = Owned::new(asked, c::rd_kafka_TopicCollection_destroy)?;
        let answer = request(client, limit, |client, options, queue| {
            c::rd_kafka_DescribeTopics(client, asked.0, options, queue);
        })?;
        for &topic in list(|count| c::rd_kafka_DescribeTopics_result_topics(answer.0, count)) {
            check(c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(topic)))?;
            let id = c::rd_kafka_TopicDescription_topic_id(topic);
            let id = TopicId(
                c::rd_kafka_Uuid_most_significant_bits(id),
                c::rd_kafka_Uuid_least_significant_bits(id),
            );
            let name = text(c::rd_kafka_TopicDescription_name(topic));
            ids.extend(name.filter(|_| id != TopicId(0, 0)).map(|name| (name, id)));
        }
    }
    Ok(ids)
}

/// A topic's settings, with those that it takes from the broker.
pub(crate) fn topic_settings(
    client: &Client<impl ClientContext>,
    topic: &str,
    limit: Duration,
) -> Result<HashMap<String, String>, Code> {
    let (name, mut settings) = (c_text(topic)?, HashMap::new());
    // SAFETY: the name is copied. The answer is this request's, and owns all that is read from it.
    unsafe {
        let kind = c::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        let asked = c::rd_kafka_ConfigResource_new(kind, name.as_ptr());
        let mut asked = Owned::new(asked, c::rd_kafka_ConfigResource_destroy)?;
        let answer = request(client, limit, |client, options, queue| {
            c::rd_kafka_DescribeConfigs(client, &mut asked.0, 1, options, queue);
        })?;
        for &topic in list(|count| c::rd_kafka_DescribeConfigs_result_resources(answer.0, count)) {
            check(c::rd_kafka_ConfigResource_error(topic))?;
            for &entry in list(|count| c::rd_kafka_ConfigResource_configs(topic, count)) {
                let name = text(c::rd_kafka_ConfigEntry_name(entry));
                settings.extend(name.zip(text(c::rd_kafka_ConfigEntry_value(entry))));
            }
        }
    }
    Ok(settings)
}

/// Creates a topic with one partition.
pub(crate) fn create_topic(
    client: &Client<impl ClientContext>,
    topic: &str,
    replicas: usize,
    settings: &[(&str, &str)],
    limit: Duration,
) -> Result<(), Code> {
    let name = c_text(topic)?;
    let replicas = c_int::try_from(replicas).map_err(|_| Code::InvalidReplicationFactor)?;
    // SAFETY: all texts are copied, and no error's text fits in a length of 0. The answer is this
    // request's, and owns all that is read from it.
    unsafe {
        let new = c::rd_kafka_NewTopic_new(name.as_ptr(), 1, replicas, ptr::null_mut(), 0);
        let mut new = Owned::new(new, c::rd_kafka_NewTopic_destroy)?;
        for (name, value) in settings {
            let (name, value) = (c_text(name)?, c_text(value)?);
            check(c::rd_kafka_NewTopic_set_config(new.0, name.as_ptr(), value.as_ptr()))?;
        }
        let answer = request(client, limit, |client, options, queue| {
            c::rd_kafka_CreateTopics(client, &mut new.0, 1, options, queue);
        })?;
        let results = list(|count| c::rd_kafka_CreateTopics_result_topics(answer.0, count));
        results.iter().try_for_each(|&result| check(c::rd_kafka_topic_result_error(result)))
    }
}

/// Has `send` make one request with a client, options and a queue, and waits for the answer.
fn request(
    client: &Client<impl ClientContext>,
    limit: Duration,
    send: impl FnOnce(*mut c::rd_kafka_t, *const c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Result<Owned<c::rd_kafka_event_t>, Code> {
    let (client, millis) =
        (client.native_ptr(), limit.as_millis().try_into().unwrap_or(c_int::MAX));
    // SAFETY: the client outlives the call, and no error's text fits in a length of 0. A request
    // that is still under way keeps its queue alive.
    unsafe {
        let options =
            c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, c::rd_kafka_AdminOptions_destroy)?;
        check(c::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, ptr::null_mut(), 0))?;
        let queue = Owned::new(c::rd_kafka_queue_new(client), c::rd_kafka_queue_destroy)?;
        send(client, options.0, queue.0);
        let answer = Owned::new(c::rd_kafka_queue_poll(queue.0, millis), c::rd_kafka_event_destroy);
        let answer = answer.map_err(|_| Code::OperationTimedOut)?;
        check(c::rd_kafka_event_error(answer.0)).map(|()| answer)
    }
}

/// An object of librdkafka's, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or is the caller's to free with `destroy`.
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Result<Self, Code> {
        if object.is_null() { Err(Code::InvalidArgument) } else { Ok(Self(object, destroy)) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: as the caller of `new` has promised.
        unsafe { (self.1)(self.0) }
    }
}

/// # Safety
/// `get` returns null, or as many items as it has counted, which live for `'a`.
unsafe fn list<'a, T>(get: impl FnOnce(&mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = get(&mut count);
    // SAFETY: as the caller has promised.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

/// # Safety
/// `start` is null, or leads to a terminated text.
unsafe fn text(start: *const c_char) -> Option<String> {
    // SAFETY: as the caller has promised.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned())
}

fn c_text(text: &str) -> Result<CString, Code> {
    CString::new(text).map_err(|_| Code::InvalidArgument)
}

fn check(outcome: RDKafkaRespErr) -> Result<(), Code> {
    match outcome.into() {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}
