//! A record together with where and when it arrived.

use std::sync::Arc;

use highwater_time::{TimeError, Timestamp};
use serde::{Deserialize, Serialize};

const V3IO_UNSET: i64 = -1;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// A record with its metadata, as V3IO's `PayloadWithMetadata`. What is not known is `None`.
///
/// `Stream::with_metadata` wraps the records of any source. A source that knows the real values
/// builds them itself:
///
/// ```
/// # use highwater_core::WithMetadata;
/// let mut record = WithMetadata::new("payload");
/// (record.partition, record.sequence) = (Some(3), Some(17));
/// record.set_v3io_arrival(1_511_260_205_000, 500_000_000)?;
/// assert_eq!(record.arrival, Some("2017-11-21T10:30:05.5Z".parse()?));
/// assert_eq!(record.v3io_arrival(), (1_511_260_205_500, 500_000_000));
/// # Ok::<(), highwater_time::TimeError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WithMetadata<T> {
    /// The name of the stream or topic.
    pub stream: Option<Arc<str>>,
    /// The number of the partition or shard.
    pub partition: Option<u32>,
    /// The sequence number, which is unique within the partition.
    pub sequence: Option<u64>,
    /// When the record arrived, which need not be when its event happened.
    pub arrival: Option<Timestamp>,
    /// The record itself.
    pub payload: T,
}

impl<T> WithMetadata<T> {
    /// A record of which nothing else is known.
    pub fn new(payload: T) -> Self {
        Self { stream: None, partition: None, sequence: None, arrival: None, payload }
    }

    /// The same metadata around another payload.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> WithMetadata<U> {
        let Self { stream, partition, sequence, arrival, payload } = self;
        WithMetadata { stream, partition, sequence, arrival, payload: change(payload) }
    }

    /// The arrival as V3IO's `createTimeMs` and `createTimeNano`: milliseconds since the epoch,
    /// and nanoseconds within the second. Both are -1 if it is not known.
    pub fn v3io_arrival(&self) -> (i64, i64) {
        let pair = |at: Timestamp| (at.as_millis(), at.as_nanos().rem_euclid(NANOS_PER_SECOND));
        self.arrival.map_or((V3IO_UNSET, V3IO_UNSET), pair)
    }

    /// Sets the arrival from [V3IO's pair](Self::v3io_arrival).
    ///
    /// `nanos` gives the fraction of the second if `millis` has none or agrees with it; otherwise
    /// `millis` counts alone. The two are never added. A `millis` of -1 means not known, unless
    /// `nanos` agrees that it is the last millisecond of 1969. A time out of range is an error.
    pub fn set_v3io_arrival(&mut self, millis: i64, nanos: i64) -> Result<(), TimeError> {
        let fraction = millis.rem_euclid(1000);
        let nanos_fit = (0..NANOS_PER_SECOND).contains(&nanos)
            && (fraction == 0 || fraction == nanos / 1_000_000);
        self.arrival = if nanos_fit {
            let seconds = i128::from(millis.div_euclid(1000));
            let exact = seconds * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
            Some(Timestamp::checked(exact)?)
        } else if millis == V3IO_UNSET {
            None
        } else {
            Some(Timestamp::from_millis(millis)?)
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn import(millis: i64, nanos: i64) -> Result<Option<i64>, TimeError> {
        let mut record = WithMetadata { arrival: Some(Timestamp::MAX), ..WithMetadata::new(()) };
        record.set_v3io_arrival(millis, nanos)?;
        Ok(record.arrival.map(Timestamp::as_nanos))
    }

    #[test]
    fn the_fraction_counts_once() {
        for (millis, nanos, arrival) in [
            (5000, 500_000_007, Some(5_500_000_007)),
            (5500, 500_000_007, Some(5_500_000_007)),
            (5500, 7, Some(5_500_000_000)),
            (5500, -1, Some(5_500_000_000)),
            (5000, 1_000_000_000, Some(5_000_000_000)),
            (-1, -1, None),
            (-1, 7, None),
        ] {
            assert_eq!(import(millis, nanos), Ok(arrival), "{millis} ms, {nanos} ns");
        }
    }

    #[test]
    fn a_time_out_of_range_is_an_error() {
        for (millis, nanos) in [(i64::MAX, -1), (i64::MIN, 0), (9_223_372_036_000, 999_999_999)] {
            assert!(import(millis, nanos).unwrap_err().to_string().contains("out of range"));
        }
    }

    #[test]
    fn every_arrival_survives_the_pair() {
        let mut rng = fastrand::Rng::with_seed(1);
        let times = (0..1000).map(|_| rng.i64(..)).chain([i64::MIN, -1, 0, i64::MAX]);
        for time in times.map(Some).chain([None]) {
            let arrival = time.map(Timestamp::from_nanos);
            let (millis, nanos) = WithMetadata { arrival, ..WithMetadata::new(()) }.v3io_arrival();
            assert_eq!(import(millis, nanos), Ok(time));
        }
    }
}
