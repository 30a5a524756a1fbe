//! What a topic accepts, going by its settings.

use std::collections::HashMap;

use crate::sink::message::Encoded;

/// What a batch takes besides its records.
const BATCH_FRAMING: usize = 61;

/// Kafka 4's default of `message.timestamp.after.max.ms`.
const HOUR: i64 = 3_600_000;

/// The most that is allowed for the way to the broker, and for the difference of its clock.
const MARGIN: i64 = 60_000;

pub(super) struct Limits {
    /// Of the partition that has the most.
    pub replicas: usize,
    pub min_in_sync: Option<String>,
    /// For the sizes of a batch's messages together, after compression.
    pub batch_bytes: usize,
    needs_keys: bool,
    /// How far a timestamp may be behind the clock and ahead of it, in milliseconds.
    behind: i64,
    ahead: i64,
}

impl Limits {
    /// `settings` is empty if the user may not read them.
    pub fn new(replicas: usize, settings: &HashMap<String, String>) -> Self {
        let setting = |name: &str| settings.get(name).map(String::as_str);
        let keeps_timestamps = setting("message.timestamp.type") != Some("LogAppendTime");
        let span = |name, default| {
            // Before Kafka 3.6, this was the one limit for both directions.
            let limits = [name, "message.timestamp.difference.max.ms"];
            let limit = limits.iter().filter_map(|name| setting(name)?.parse().ok()).min();
            let limit: i64 = if keeps_timestamps { limit.unwrap_or(default) } else { i64::MAX };
            limit - (limit / 10).min(MARGIN)
        };
        let bytes = setting("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        Self {
            replicas,
            min_in_sync: settings.get("min.insync.replicas").cloned(),
            batch_bytes: bytes.unwrap_or(usize::MAX).saturating_sub(BATCH_FRAMING),
            needs_keys: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            behind: span("message.timestamp.before.max.ms", i64::MAX),
            ahead: span("message.timestamp.after.max.ms", HOUR),
        }
    }

    /// Fails on a message that the topic would refuse. Its size after compression is not known.
    pub fn check(&self, topic: &str, message: &Encoded, is_compressed: bool) -> Result<(), String> {
        if self.needs_keys && message.key.is_none() {
            return Err(format!("the Kafka topic {topic:?} is compacted; give each message a key"));
        }
        if !is_compressed && message.size() > self.batch_bytes {
            let (size, limit) = (message.size() + BATCH_FRAMING, self.batch_bytes + BATCH_FRAMING);
            return Err(format!(
                "a message of {size} bytes for the Kafka topic {topic:?} is too large; raise the \
                 topic's `max.message.bytes` from {limit}, or write smaller messages"
            ));
        }
        Ok(())
    }

    /// The accepted timestamp that is nearest to `millis`, so that timestamps keep their order.
    pub fn nearest_timestamp(&self, millis: i64, now: i64) -> i64 {
        millis.max(now.saturating_sub(self.behind)).min(now.saturating_add(self.ahead))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_bounded_as_each_kind_of_topic_bounds_them() {
        const NOW: i64 = 100 * HOUR;
        let bounds = |settings: &[(&str, &str)]| {
            let settings = settings.iter().map(|&(name, value)| (name.into(), value.into()));
            let limits = Limits::new(1, &settings.collect());
            [1, 2 * NOW].map(|millis| limits.nearest_timestamp(millis, NOW))
        };
        assert_eq!(bounds(&[]), [1, NOW + HOUR - MARGIN]);
        assert_eq!(bounds(&[("message.timestamp.type", "LogAppendTime")]), [1, 2 * NOW]);
        assert_eq!(bounds(&[("message.timestamp.difference.max.ms", "100")]), [NOW - 90, NOW + 90]);
    }
}
