//! Upserts and deletes by key.
//!
//! A round's changes are kept in the checkpoint, and applied once that is durable. A restart applies
//! them again, so the database needs no table of ours.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, mem};

use highwater_core::{Sink, SinkContext, TwoPhaseSink};
use highwater_time::BoxError;
use serde::Serialize;
use serde_json::Value;

use crate::connection::Connection;
use crate::round::{Batch, Round};
use crate::row::{ByteColumns, row_of};
use crate::statements::{self, quoted};

/// A sink that keeps one row for each key in a table that exists.
///
/// A record must be a struct or a map, whose fields have the names of columns. The key's columns need
/// a primary key or a unique index. With `Stream::sink_exactly_once`, each checkpoint's changes appear
/// in one transaction. With `Stream::sink` they appear at once, and a restart repeats the latest.
///
/// It waits out an outage for as long as it lasts, but at the start of a job for 30 seconds. A server
/// on another machine is reached with TLS, unless the address says `sslmode=disable`.
pub struct PostgresSink<T> {
    connection: Connection,
    table: String,
    /// Its name in SQL, once it has been found.
    found: String,
    byte_columns: ByteColumns,
    key: Vec<String>,
    is_delete: Box<dyn Fn(&T) -> bool + Send>,
    round: Round,
}

type Changes = Vec<Batch>;

impl<T> PostgresSink<T> {
    /// For a server at an address such as `postgres://user:password@host/shop`, a table such as `totals`
    /// or `reports.totals`, and the columns of its key. Names are taken in their exact letter case.
    pub fn new(
        address: impl Into<String>,
        table: impl Into<String>,
        key: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self {
            connection: Connection::new(address.into()),
            table: table.into(),
            found: String::new(),
            byte_columns: ByteColumns::default(),
            key: key.into_iter().map(Into::into).collect(),
            is_delete: Box::new(|_| false),
            round: Round::default(),
        }
    }

    /// Has a record that passes this test delete its key's row.
    #[must_use]
    pub fn delete_if(self, test: impl Fn(&T) -> bool + Send + 'static) -> Self {
        Self { is_delete: Box::new(test), ..self }
    }

    /// Uses TLS, and trusts the authorities in this PEM file besides those of the system.
    #[must_use]
    pub fn root_certificate(mut self, path: impl Into<PathBuf>) -> Self {
        self.connection.root_certificate = Some(path.into());
        self
    }

    fn failed(&self, why: impl fmt::Display) -> BoxError {
        format!("cannot write to the PostgreSQL table {:?}: {why}", self.table).into()
    }

    fn find_table(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        if self.key.is_empty() {
            return Err(self.failed("its key has no column; name those of the primary key"));
        }
        let name = Vec::from_iter(self.table.splitn(2, '.').map(quoted)).join(".");
        let row = self
            .connection
            .run(&cx.cancellation(), |client| client.query_opt(statements::FIND_TABLE, &[&name]));
        let row = row.map_err(|why| self.failed(why))?;
        let row = row.ok_or_else(|| {
            self.failed("there is no such table; create it, or check its letter case")
        })?;
        if row.try_get(3)? {
            return Err(
                self.failed("its transactions are read-only; connect as a role that may write")
            );
        }
        self.found = row.try_get(0)?;
        self.byte_columns = ByteColumns { single: row.try_get(1)?, arrays: row.try_get(2)? };
        Ok(())
    }

    fn add(&mut self, record: &T) -> Result<(), BoxError>
    where
        T: Serialize,
    {
        let row = row_of(record, &self.byte_columns).map_err(|why| self.failed(why))?;
        // No row equals one with NULL in its key, so a restart would add it again.
        if let Some(name) = self.key.iter().find(|&name| row.get(name).is_none_or(Value::is_null)) {
            return Err(self
                .failed(format_args!("a record has no value for {name:?}, which is in the key")));
        }
        let key = serde_json::to_string(&Vec::from_iter(self.key.iter().map(|name| &row[name])))?;
        self.round.add(key, row, (self.is_delete)(record));
        Ok(())
    }

    fn apply(
        &mut self,
        changes: &[Batch],
        commits: bool,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        if changes.is_empty() {
            return Ok(());
        }
        let applied = self.connection.run(&cx.cancellation(), |client| {
            let mut transaction = client.transaction()?;
            for Batch { columns, rows, deletes } in changes {
                let [delete, upsert] = statements::apply(&self.found, &self.key, columns);
                // First, since a new row may take a unique value from one that goes.
                if deletes.contains(&true) {
                    transaction.execute(&delete, &[rows, deletes])?;
                }
                transaction.execute(&upsert, &[rows, deletes])?;
            }
            transaction.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?;
            if commits { transaction.commit() } else { transaction.rollback() }
        });
        applied.map_err(|why| self.failed(why))
    }
}

impl<T: Serialize + 'static> Sink<T> for PostgresSink<T> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.find_table(cx)
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.add(&record)?;
        if self.round.batches.len() < 2 { Ok(()) } else { self.flush(cx) }
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let changes = self.round.take();
        self.apply(&changes, true, cx)
    }
}

impl<T: Serialize + 'static> TwoPhaseSink<T> for PostgresSink<T> {
    type Transaction = Changes;

    fn open(&mut self, restored: Option<Changes>, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.find_table(cx)?;
        self.apply(&restored.unwrap_or_default(), true, cx)
    }

    fn write(&mut self, record: T, _: &SinkContext<'_>) -> Result<(), BoxError> {
        self.add(&record)
    }

    fn prepare(&mut self, cx: &SinkContext<'_>) -> Result<Changes, BoxError> {
        let changes = self.round.take();
        // A row that the table refuses must not get into a checkpoint, or every restart would fail on it.
        self.apply(&changes, false, cx)?;
        Ok(changes)
    }

    fn commit(&mut self, changes: Changes, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.apply(&changes, true, cx)
    }

    fn commit_departed(
        &mut self,
        all: &mut BTreeMap<usize, Changes>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.find_table(cx)?;
        all.values_mut().try_for_each(|changes| self.apply(&mem::take(changes), true, cx))
    }
}

impl<T> fmt::Debug for PostgresSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink").field("table", &self.table).finish_non_exhaustive()
    }
}
