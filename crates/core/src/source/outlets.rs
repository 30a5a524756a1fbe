//! Where a source instance sends its records: on time, late and unreadable.

use highwater_time::{BoxError, Timestamp, Watermark};

use super::instance_merge::InstanceMerge;
use super::time::segments::Segments;
use super::time::updates::ProgressUpdates;
use crate::connector::{Origin, RawRecord, ReadBatch, Unreadable};
use crate::error::Located;
use crate::flow::{Batch, Flow, Inlet, Signal, Step, take_out};
use crate::observe::{Instance, Meter};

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
    pub merge: InstanceMerge,
    pub segments: Segments<T>,
    pub main: Outlet<T>,
    pub late: Outlet<T>,
    pub late_raw: Outlet<RawRecord>,
    pub unreadable: Outlet<Unreadable>,
    pub tolerates_unreadable: bool,
    pub bundles: bool,
    /// The highest watermark with which a partition has ended.
    pub highest: Option<Timestamp>,
    pub instance: Instance,
    pub meter: Meter,
}

impl<T> Outlets<T> {
    /// Takes the changes of one input of the merge.
    pub fn take_changes(&mut self, input: usize, found: &mut ProgressUpdates) {
        for (at, progress) in found.changes.drain(..) {
            self.merge.update(input, progress, self.segments.cut_at(at));
        }
    }

    /// For a partition whose late records are split off, before its next records: has the source
    /// wait for it, and returns the watermark that those are judged by. None of the rest can then
    /// be late further on.
    pub fn wait_for(&mut self, input: usize) -> Option<Watermark> {
        self.merge.wait_for(input, self.segments.cut_at(0))
    }

    /// Passes on the last watermark of a partition, ahead of its end.
    pub fn note_end(&mut self, watermark: Option<Timestamp>) {
        if let Some(time) = watermark.filter(|_| watermark > self.highest) {
            self.highest = watermark;
            self.segments.cut(0, Signal::Highest(time));
        }
    }

    /// Offers the buffer of the last read for the next.
    pub fn lend(&mut self, buffer: &mut Batch<T>) {
        self.main.chain.reclaim(buffer);
    }

    /// Counts and takes the records of one read.
    pub fn take_records(
        &mut self,
        partition: &str,
        origin_of: impl Fn(usize) -> Origin,
        read_batch: &mut ReadBatch<T>,
        found: &mut ProgressUpdates,
    ) -> Result<(), BoxError> {
        let counters = &self.instance.counters;
        counters.read.add(read_batch.records.len() + read_batch.rejected.len());
        for gap in read_batch.gaps.drain(..) {
            tracing::warn!("records are lost: {gap}");
            counters.gaps.add(1);
            self.instance.node.first_gap.get_or_init(|| gap);
        }
        for (_, origin, cause) in read_batch.rejected.drain(..) {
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
            for &index in late.iter().filter(|_| self.late_raw.chain.is_some()) {
                let Origin { position, raw } = origin_of(index);
                let original = RawRecord { partition: partition.into(), position, raw };
                self.late_raw.batch.push((read_batch.records[index].0, original));
            }
            take_out(&mut read_batch.records, late.drain(..), |record| {
                self.late.batch.push(record)
            });
        }
        self.segments.load(&mut read_batch.records);
        Ok(())
    }

    /// Whether the records taken so far should wait for more, as each batch costs every operator a turn.
    pub fn wants_more(&self, batch_size: usize) -> bool {
        self.bundles && 2 * self.segments.len() < batch_size
    }

    pub fn has_unsent(&mut self) -> bool {
        !self.segments.is_empty() || self.sides().iter().any(|side| !side.is_empty())
    }

    /// Sends on the records that have been taken, as one batch if their watermarks allow.
    pub fn send_records(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        if self.bundles {
            self.segments.drop_needless_cuts(|a, b| self.main.chain.tells_apart(a, b));
        }
        self.drain(step)
    }

    /// The outlets that take their whole batch with the first segment.
    fn sides(&mut self) -> [&mut dyn Side; 3] {
        [&mut self.late, &mut self.late_raw, &mut self.unreadable]
    }

    pub fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.merge.report();
        loop {
            let mut flow = self.main.chain.drain(step)?;
            for side in self.sides() {
                flow = flow.and(side.drain(step)?);
            }
            if flow == Flow::Held || !self.has_unsent() {
                return Ok(flow);
            }
            if !step.begin(&self.instance) {
                return Ok(Flow::Held);
            }
            let signal = self.segments.next(&mut self.main.batch);
            self.meter.count(0, self.main.batch.len(), &step.laps);
            let progress = signal.and_then(Signal::progress);
            progress.into_iter().for_each(|progress| self.meter.set_progress(progress, &step.laps));
            self.main.deliver(signal);
            self.sides().into_iter().for_each(|side| side.deliver(signal));
        }
    }

    pub fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.main.flush(step)?;
        self.sides().into_iter().try_for_each(|side| side.flush(step))
    }
}

/// An outlet of any record type.
trait Side {
    fn is_empty(&self) -> bool;
    fn deliver(&mut self, signal: Option<Signal>);
    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError>;
    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError>;
}

impl<T> Side for Outlet<T> {
    fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    fn deliver(&mut self, signal: Option<Signal>) {
        self.chain.deliver(&mut self.batch, signal);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.chain.drain(step)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.chain.flush(step)
    }
}
