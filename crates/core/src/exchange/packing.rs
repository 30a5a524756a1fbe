//! Turns a channel's messages into bytes for another process, and back.

use std::any::type_name;

use highwater_state::plumbing::wire::{decode_batch, decode_value, encode_batch, encode_value};
use highwater_time::{BoxError, Progress, Timestamp, Watermark};

use crate::Data;
use crate::flow::{Batch, Partials, Signal};

type Done = Result<(), BoxError>;

pub(super) struct Message<T> {
    pub batch: Batch<T>,
    pub partials: Option<Partials>,
    pub signal: Option<Signal>,
}

/// The encoding of an exchange's records, captured where their type is known to be [`Data`].
pub(super) struct Packing<T> {
    encode: EncodeBatch<T>,
    decode: fn(&[u8], &mut Batch<T>) -> Done,
    pub shares: Option<DigestPacking>,
}

type EncodeBatch<T> = fn(&[(Timestamp, T)], &mut Vec<u8>) -> Done;

#[derive(Clone, Copy)]
pub(super) struct DigestPacking {
    encode: fn(&Partials, &mut Vec<u8>) -> Done,
    decode: fn(&mut &[u8]) -> Result<Partials, BoxError>,
}

/// Without the feature there is no packing, which spares every other build the code for each type.
const HAS_CLUSTERS: bool = cfg!(feature = "cluster");

impl DigestPacking {
    pub fn of<D: Data>() -> Option<Self> {
        if !HAS_CLUSTERS {
            return None;
        }
        Some(Self {
            encode: |partials, out| encode_value::<D>(partials.downcast_ref().ok_or(FOREIGN)?, out),
            decode: |bytes| Ok(Box::new(decode_value::<D>(bytes)?)),
        })
    }
}

const FOREIGN: &str = "partials are not of their exchange's type";

/// What leads a message: the kind of signal, its parts, and whether a batch of partials follows.
type Head = (u8, Option<Watermark>, bool, u64, bool);

impl<T> Packing<T> {
    pub fn of_data() -> Option<Self>
    where
        T: Data,
    {
        if !HAS_CLUSTERS {
            return None;
        }
        Some(Self { encode: encode_batch, decode: decode_batch, shares: None })
    }

    pub fn pack(&self, message: &Message<T>, out: &mut Vec<u8>) -> Done {
        let (kind, progress, number) = match message.signal {
            None => (0, Progress::default(), 0),
            Some(Signal::Progress(progress)) => (1, progress, 0),
            Some(Signal::Restored(progress)) => (2, progress, 0),
            Some(Signal::Barrier(number)) => (3, Progress::default(), number),
            Some(Signal::Highest(time)) => {
                (4, Progress::default(), time.as_nanos().cast_unsigned())
            }
        };
        let head: Head =
            (kind, progress.watermark, progress.idle, number, message.partials.is_some());
        encode_value(&head, out)?;
        if let Some(partials) = &message.partials {
            (self.shares.ok_or(FOREIGN)?.encode)(partials, out).map_err(unfit::<T>)?;
        }
        (self.encode)(&message.batch, out).map_err(unfit::<T>)
    }

    /// `buffer` gives an empty batch, if one is needed.
    pub fn unpack(
        &self,
        mut bytes: &[u8],
        buffer: impl FnOnce() -> Batch<T>,
    ) -> Result<Message<T>, BoxError> {
        let (kind, watermark, idle, number, has_partials): Head = decode_value(&mut bytes)?;
        let signal = match kind {
            0 => None,
            1 => Some(Signal::Progress(Progress { watermark, idle })),
            2 => Some(Signal::Restored(Progress { watermark, idle })),
            3 => Some(Signal::Barrier(number)),
            _ => Some(Signal::Highest(Timestamp::from_nanos(number.cast_signed()))),
        };
        let mut partials = None;
        if has_partials {
            partials = Some((self.shares.ok_or(FOREIGN)?.decode)(&mut bytes).map_err(unfit::<T>)?);
        }
        let mut batch = if bytes.is_empty() { Vec::new() } else { buffer() };
        (self.decode)(bytes, &mut batch).map_err(unfit::<T>)?;
        Ok(Message { batch, partials, signal })
    }
}

#[cold]
fn unfit<T>(cause: BoxError) -> BoxError {
    format!(
        "a record of type {}, or its key or accumulator, cannot pass between processes: {cause}; \
         change the type or its serde attributes",
        type_name::<T>()
    )
    .into()
}

impl<T> Clone for Packing<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}
