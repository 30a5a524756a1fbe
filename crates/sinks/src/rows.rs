//! What makes a sink of a format that has one row for each record.

use std::fs::File;
use std::io;

use highwater_core::SinkContext;
use highwater_time::BoxError;
use serde::Serialize;

use crate::appending::RowEnd;

/// All that differs between such formats.
pub(crate) trait RowEncoder {
    fn row_end(&self) -> RowEnd;

    /// Reads what it must know of the rows that earlier runs wrote.
    fn resume(&mut self, _: File) -> io::Result<()> {
        Ok(())
    }

    /// Appends one row. After an error `out` is as it was.
    fn append(
        &mut self,
        record: &impl Serialize,
        cx: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError>;
}

/// Implements both sink traits for a struct of an `encoder` and an `output`.
macro_rules! sink_of_rows {
    ($sink:ty) => {
        const _: () = {
            use std::collections::BTreeMap;
            use std::path::PathBuf;

            use highwater_core::{Sink, SinkContext, TwoPhaseSink};
            use highwater_time::BoxError;
            use serde::Serialize;

            use $crate::staged::FileTransaction;

            impl<T: Serialize> Sink<T> for $sink {
                fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
                    self.output.open(cx.is_restored(), self.encoder.row_end())?;
                    self.output.read_back(|file| self.encoder.resume(file))
                }

                fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
                    self.output.add(|out| self.encoder.append(&record, cx, out))
                }

                fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
                    if cx.is_checkpoint() { self.output.sync() } else { self.output.flush() }
                }

                fn finish(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
                    self.output.sync()
                }

                fn exclusive_output(&self) -> Option<String> {
                    self.output.exclusive_name()
                }

                fn output_file(&self) -> Option<PathBuf> {
                    self.output.path()
                }
            }

            impl<T: Serialize> TwoPhaseSink<T> for $sink {
                type Transaction = FileTransaction;

                fn open(
                    &mut self,
                    restored: Option<FileTransaction>,
                    cx: &SinkContext<'_>,
                ) -> Result<(), BoxError> {
                    self.output.open_staged(restored, cx.is_restored())?;
                    self.output.read_back(|file| self.encoder.resume(file))
                }

                fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
                    Sink::write(self, record, cx)
                }

                fn prepare(&mut self, _: &SinkContext<'_>) -> Result<FileTransaction, BoxError> {
                    self.output.prepare()
                }

                fn commit(
                    &mut self,
                    transaction: FileTransaction,
                    _: &SinkContext<'_>,
                ) -> Result<(), BoxError> {
                    self.output.commit(&transaction)
                }

                fn commit_departed(
                    &mut self,
                    transactions: &mut BTreeMap<usize, FileTransaction>,
                    _: &SinkContext<'_>,
                ) -> Result<(), BoxError> {
                    Ok(transactions.values_mut().try_for_each(FileTransaction::commit_in_place)?)
                }

                fn can_roll_back(&self) -> bool {
                    true
                }

                fn exclusive_output(&self) -> Option<String> {
                    self.output.exclusive_name()
                }

                fn output_file(&self) -> Option<PathBuf> {
                    self.output.path()
                }
            }
        };
    };
}

pub(crate) use sink_of_rows;
