//! A consumer with a queue for each partition, which is read a batch at a time.
//!
//! rdkafka's safe calls take one message at a time, which is slower. They also hide the offset at which a
//! partition has caught up, and panic on a header whose name is not UTF-8.

#![expect(unsafe_code, reason = "see above")]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::task::Waker;

use highwater_time::Timestamp;
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as c, rd_kafka_message_t, rd_kafka_timestamp_type_t::*};
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as FINE;

use crate::client::{Client, Context};
use crate::timestamp::KafkaTimestamp;

/// A consumer that several threads may fetch from. Its clones are the same consumer.
#[derive(Clone)]
pub(crate) struct Fetcher {
    pub client: Arc<Client>,
    /// librdkafka allows one batch call on a consumer at a time, and none beside an assignment:
    /// see "Note on Batch consume APIs" in its INTRODUCTION.md.
    turn: Arc<Mutex<()>>,
}

impl Fetcher {
    pub fn new(client: Client) -> Self {
        Self { client: Arc::new(client), turn: Arc::default() }
    }

    /// Stops fetching some partitions, and then starts on others. It waits for no broker.
    pub fn reassign(
        &self,
        released: &TopicPartitionList,
        fetched: &TopicPartitionList,
    ) -> KafkaResult<()> {
        if released.count() > 0 {
            let _turn = self.turn.lock();
            self.client.incremental_unassign(released)?;
        }
        if fetched.count() > 0 {
            let _turn = self.turn.lock();
            self.client.incremental_assign(fetched)?;
        }
        Ok(())
    }
}

pub(crate) struct Queue {
    handle: NonNull<c::rd_kafka_queue_t>,
    turn: Arc<Mutex<()>>,
    /// The same queue. It rings the waker, and keeps the client alive.
    _split: PartitionQueue<Context>,
}

// SAFETY: librdkafka locks its queues, and ties none to a thread.
unsafe impl Send for Queue {}

impl Queue {
    /// Do this before the fetch starts, so that no message goes to the client's shared queue.
    pub fn split_off(fetcher: &Fetcher, topic: &str, number: i32, waker: Waker) -> Option<Self> {
        let Fetcher { client, turn } = fetcher;
        let mut split = client.split_partition_queue(topic, number)?;
        split.set_nonempty_callback(move || waker.wake_by_ref());
        let (client, topic) = (client.client().native_ptr(), CString::new(topic).ok()?);
        // SAFETY: the client and the name outlive the call.
        let handle = unsafe { c::rd_kafka_queue_get_partition(client, topic.as_ptr(), number) };
        Some(Self { handle: NonNull::new(handle)?, turn: Arc::clone(turn), _split: split })
    }

    /// Up to `most` of the messages that are at hand. They must not outlive the queue.
    pub fn take(&self, most: usize) -> Vec<Message<'_>> {
        let mut taken = Vec::<Message<'_>>::with_capacity(most);
        let _turn = self.turn.lock();
        // SAFETY: a `Message` is a pointer that is not null, and the call writes as many of those
        // as it returns, which is at most `most`.
        unsafe {
            let room = taken.as_mut_ptr().cast();
            let count = c::rd_kafka_consume_batch_queue(self.handle.as_ptr(), 0, room, most);
            taken.set_len(usize::try_from(count).unwrap_or(0));
        }
        taken
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the client is dropped only after this.
        unsafe { c::rd_kafka_queue_destroy(self.handle.as_ptr()) }
    }
}

/// A message, or an error in its place. It owns all that its pointers lead to.
#[repr(transparent)]
pub(crate) struct Message<'a>(NonNull<rd_kafka_message_t>, std::marker::PhantomData<&'a Queue>);

impl Message<'_> {
    #[inline]
    fn parts(&self) -> &rd_kafka_message_t {
        // SAFETY: it is valid until `self` is dropped.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    /// `start` is null, or leads to `length` bytes of this message.
    #[inline]
    unsafe fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: as the caller has promised.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
    }

    #[inline]
    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        (self.parts().err != FINE).then(|| self.parts().err.into())
    }

    /// For `PartitionEOF`, the offset that the next message will have.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.parts().offset
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the pointer and the length belong together.
        unsafe { self.bytes(self.parts().key, self.parts().key_len) }
    }

    /// For an error, its text.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the pointer and the length belong together.
        unsafe { self.bytes(self.parts().payload, self.parts().len) }
    }

    #[inline]
    pub fn timestamp(&self) -> Option<KafkaTimestamp> {
        let mut kind = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: both pointers are valid.
        let millis = unsafe { c::rd_kafka_message_timestamp(self.0.as_ptr(), &mut kind) };
        let time = Timestamp::from_millis(millis).ok().filter(|_| millis != -1);
        match kind {
            RD_KAFKA_TIMESTAMP_CREATE_TIME => time.map(KafkaTimestamp::CreateTime),
            RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME => time.map(KafkaTimestamp::LogAppendTime),
            RD_KAFKA_TIMESTAMP_NOT_AVAILABLE => None,
        }
    }

    pub fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let (mut all, mut list) = (Vec::new(), ptr::null_mut());
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns the list. A header that is found has a terminated name, and a
        // value that is null or `length` bytes long.
        unsafe {
            let has_list = c::rd_kafka_message_headers(self.0.as_ptr(), &mut list) == FINE;
            while has_list
                && c::rd_kafka_header_get_all(list, all.len(), &mut name, &mut value, &mut length)
                    == FINE
            {
                let name = CStr::from_ptr(name).to_string_lossy().into_owned();
                all.push((name, self.bytes(value, length).map(Vec::from)));
            }
        }
        all
    }
}

impl Drop for Message<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the queue gave the message away, and this is its only owner.
        unsafe { c::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use rdkafka::{ClientConfig, Offset};

    use super::*;
    use crate::Brokers;
    use crate::client::consumer;

    #[test]
    fn batch_calls_and_assignments_take_turns() {
        // With no address, the client connects to nothing.
        let client = consumer(&Brokers::new(""), ClientConfig::new().set("group.id", "g"));
        let fetcher = &Fetcher::new(client.unwrap());
        let queue = Queue::split_off(fetcher, "t", 0, Waker::noop().clone()).unwrap();
        let (finished, calls) = mpsc::channel();
        let (none, mut one) = (TopicPartitionList::new(), TopicPartitionList::new());
        one.add_partition_offset("t", 0, Offset::Offset(0)).unwrap();
        thread::scope(|scope| {
            let (turn, took) = (fetcher.turn.lock(), finished.clone());
            scope.spawn(move || took.send(queue.take(1).is_empty()));
            scope.spawn(move || finished.send(fetcher.reassign(&none, &one).is_ok()));
            assert!(calls.recv_timeout(Duration::from_millis(300)).is_err());
            drop(turn);
            assert_eq!(
                [(); 2].map(|()| calls.recv_timeout(Duration::from_secs(60))),
                [Ok(true); 2]
            );
        });
    }
}
