//! Turns records into the bytes of one file.

use std::fs::File;

use highwater_core::SinkContext;
use highwater_time::BoxError;
use serde::Serialize;

use crate::rows::RowEncoder;

#[doc(hidden)]
pub trait PartEncoder<T>: Send {
    fn append(
        &mut self,
        record: &T,
        cx: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError>;

    /// The bytes of the records that it has not put out yet.
    fn held(&self) -> usize {
        0
    }

    /// Puts those out.
    fn flush(&mut self, _out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Puts out the end of the file.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether another run can go on with a file that has not been finished.
    fn can_resume(&self) -> bool {
        false
    }

    /// Reads what it must know of such a file.
    fn resume(&mut self, _: File) -> Result<(), BoxError> {
        Ok(())
    }
}

pub(super) type MakeEncoder<T> = Box<dyn Fn() -> Result<Box<dyn PartEncoder<T>>, BoxError> + Send>;

pub(super) struct Rows<E>(pub E);

impl<T: Serialize, E: RowEncoder + Send> PartEncoder<T> for Rows<E> {
    fn append(
        &mut self,
        record: &T,
        cx: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        self.0.append(record, cx, out)
    }

    fn can_resume(&self) -> bool {
        true
    }

    fn resume(&mut self, file: File) -> Result<(), BoxError> {
        Ok(self.0.resume(file)?)
    }
}
