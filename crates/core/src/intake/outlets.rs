//! Where a source instance sends its records: on time, late and unreadable.

use highwater_time::{BoxError, Merge, Timestamp};

use super::segments::Segments;
use super::timekeeper::Findings;
use crate::connector::{Harvest, Unreadable};
use crate::error::Located;
use crate::flow::{Batch, Flow, Inlet, Step, take_out};
use crate::node::Instance;

/// A chain, and the batch on its way there.
pub(super) struct Outlet<T> {
    chain: Option<Box<dyn Inlet<T>>>,
    batch: Batch<T>,
}

impl<T> Outlet<T> {
    pub fn new(chain: Option<Box<dyn Inlet<T>>>) -> Self {
        Self { chain, batch: Vec::new() }
    }
}

pub(super) struct Outlets<T> {
    pub merge: Merge,
    pub segments: Segments<T>,
    pub main: Outlet<T>,
    pub late: Outlet<T>,
    pub unreadable: Outlet<Unreadable>,
    pub tolerates_unreadable: bool,
    pub instance: Instance,
}

impl<T> Outlets<T> {
    /// Takes the changes of one input of the merge.
    pub fn take_changes(&mut self, input: usize, found: &mut Findings) {
        for (at, progress) in found.changes.drain(..) {
            if let Some(merged) = self.merge.update(input, progress) {
                self.segments.cut(at, merged);
            }
        }
    }

    /// Counts and takes the records of one read.
    pub fn take_records(
        &mut self,
        partition: &str,
        harvest: &mut Harvest<T>,
        found: &mut Findings,
    ) -> Result<(), BoxError> {
        let counters = &self.instance.counters;
        counters.read.add(harvest.records.len() + harvest.rejected.len());
        for (_, origin, cause) in harvest.rejected.drain(..) {
            if !self.tolerates_unreadable {
                let advice = " (to go on without such records, call skip_unreadable on the source)";
                let place = format!("{partition} {}", origin.position);
                return Err(Box::new(Located { place, cause, advice }));
            }
            counters.unreadable.add(1);
            if self.unreadable.chain.is_some() {
                let (position, raw, cause) = (origin.position, origin.raw, cause.to_string());
                let record = Unreadable { partition: partition.into(), position, raw, cause };
                self.unreadable.batch.push((Timestamp::MIN, record));
            }
        }
        if let Some(late) = &mut found.late {
            counters.late.add(late.len());
            take_out(&mut harvest.records, late.drain(..), |record| self.late.batch.push(record));
        }
        self.segments.load(&mut harvest.records);
        Ok(())
    }

    pub fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        let Self { main, late, unreadable, segments, .. } = self;
        loop {
            let flow = main.chain.drain(step)?.and(late.chain.drain(step)?);
            let flow = flow.and(unreadable.chain.drain(step)?);
            let is_empty =
                segments.is_empty() && late.batch.is_empty() && unreadable.batch.is_empty();
            if flow == Flow::Held || is_empty {
                return Ok(flow);
            }
            if !step.begin(&self.instance) {
                return Ok(Flow::Held);
            }
            let signal = segments.next(&mut main.batch);
            main.chain.deliver(&mut main.batch, signal);
            late.chain.deliver(&mut late.batch, signal);
            unreadable.chain.deliver(&mut unreadable.batch, signal);
        }
    }

    pub fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.main.chain.flush(step)?;
        self.late.chain.flush(step)?;
        self.unreadable.chain.flush(step)
    }
}
