//! What a checkpoint holds for an exactly-once sink, and what Kafka holds to match it.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::message::Encoded;

/// The messages of one checkpoint, as an [`ExactlyOnceKafkaSink`](crate::ExactlyOnceKafkaSink)
/// stores them.
// Old checkpoints must stay readable, so the fields keep their names and meanings.
#[derive(Clone, Serialize, Deserialize)]
pub struct KafkaTransaction {
    /// The latest marker before these messages are committed.
    pub(super) before: Marker,
    /// And afterwards. It is the same if there is nothing to commit.
    pub(super) after: Marker,
    /// Of the messages that name none.
    pub(super) topic: String,
    pub(super) messages: Vec<Encoded>,
}

/// Names one round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Marker {
    /// Counts the rounds since the job started afresh.
    pub epoch: u64,
    /// The run that made the messages. A zombie can reach the same epoch with other messages.
    pub run: String,
}

/// What each Kafka transaction commits along with its messages, in JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    #[serde(flatten)]
    pub marker: Marker,
    /// How many of the round's messages are committed, unless all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<usize>,
}

impl KafkaTransaction {
    /// How many of these messages Kafka has, given the latest marker there. The error completes a
    /// sentence about that marker.
    pub(super) fn committed(&self, latest: Option<&Progress>) -> Result<usize, String> {
        let (ours, all) = (self.after.epoch, self.messages.len());
        match latest.map(|latest| (&latest.marker, latest.sent)) {
            Some((latest, None)) if *latest == self.after => Ok(all),
            Some((latest, Some(sent))) if *latest == self.after && sent < all => Ok(sent),
            Some((latest, None)) if *latest == self.before => Ok(0),
            None => Err(format!("is lost, so transaction {ours} may or may not be committed")),
            Some((Marker { epoch, .. }, _)) => Err(match epoch.cmp(&ours) {
                Ordering::Greater => format!(
                    "is at transaction {epoch} and the checkpoint only at {ours}, so output would \
                     be repeated"
                ),
                _ => format!(
                    "is at transaction {epoch}, which does not lead to the checkpoint's {ours}: \
                     another job has used the id, or Kafka has lost data"
                ),
            }),
        }
    }
}

impl fmt::Debug for KafkaTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaTransaction")
            .field("epoch", &self.after.epoch)
            .field("messages", &self.messages.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = concat!(
        r#"{"before":{"epoch":4,"run":"a"},"after":{"epoch":5,"run":"b"},"topic":"out","messages":["#,
        r#"{"topic":"t","key":[1],"value":[],"headers":[{"name":"h","value":[2]}],"millis":7},{}]}"#
    );

    #[test]
    fn the_stored_form_keeps_its_names() {
        let round: KafkaTransaction = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_string(&round).unwrap(), STORED);
    }

    #[test]
    fn only_the_markers_around_and_within_a_round_are_accepted() {
        let round: KafkaTransaction = serde_json::from_str(STORED).unwrap();
        let after = |json: &str| round.committed(Some(&serde_json::from_str(json).unwrap()));
        let at = |epoch, run: &str| after(&format!(r#"{{"epoch":{epoch},"run":"{run}"}}"#));
        assert_eq!((at(4, "a"), at(5, "b")), (Ok(0), Ok(2)));
        assert_eq!(after(r#"{"epoch":5,"run":"b","sent":1}"#), Ok(1));
        assert!(after(r#"{"epoch":4,"run":"a","sent":1}"#).is_err());
        assert!(at(6, "b").unwrap_err().contains("would be repeated"));
        for (epoch, run) in [(5, "a"), (4, "b"), (3, "a")] {
            assert!(at(epoch, run).unwrap_err().contains("another job"));
        }
        assert!(round.committed(None).unwrap_err().contains("is lost"));
    }
}
