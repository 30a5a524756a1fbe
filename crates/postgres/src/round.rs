//! The changes of one round, with only the last for each key.

use std::collections::HashMap;
use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const STATEMENT_ROWS: usize = 5_000;

/// Changes that follow one another and have the same columns. The names are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<String>,
    pub(crate) deletes: Vec<bool>,
}

/// A restart applies a round again, and a change that was replaced could then break a constraint.
#[derive(Default)]
pub(crate) struct Round {
    /// A row that was replaced is empty.
    pub batches: Vec<Batch>,
    /// Each key's last change: its batch, and its place there.
    latest: HashMap<String, (usize, usize)>,
}

impl Round {
    pub fn add(&mut self, key: String, row: Map<String, Value>, deletes: bool) {
        let fits = |it: &Batch| it.rows.len() < STATEMENT_ROWS && it.columns.iter().eq(row.keys());
        if !self.batches.last().is_some_and(fits) {
            self.batches.push(Batch { columns: row.keys().cloned().collect(), ..Batch::default() });
        }
        let last = self.batches.len() - 1;
        if let Some((batch, place)) = self.latest.insert(key, (last, self.batches[last].rows.len()))
            && (deletes || self.batches[batch].columns == self.batches[last].columns)
        {
            self.batches[batch].rows[place] = String::new();
        }
        self.batches[last].rows.push(Value::Object(row).to_string());
        self.batches[last].deletes.push(deletes);
    }

    pub fn take(&mut self) -> Vec<Batch> {
        let compact = |Batch { columns, rows, deletes }| {
            let kept = rows.into_iter().zip(deletes).filter(|(row, _)| !row.is_empty());
            let (rows, deletes) = kept.unzip();
            Batch { columns, rows, deletes }
        };
        mem::take(self).batches.into_iter().map(compact).filter(|it| !it.rows.is_empty()).collect()
    }
}
