//! Gives one stream to several branches.

use highwater_time::BoxError;

use super::{Batch, Flow, Inlet, Signal, Step};

pub(crate) type CopyBatch<T> = fn(&Batch<T>, &mut Batch<T>);

pub(crate) struct Tee<T> {
    /// The branch that gets the records themselves.
    pub last: Box<dyn Inlet<T>>,
    pub others: Vec<Box<dyn Inlet<T>>>,
    pub copy: CopyBatch<T>,
    pub spare: Batch<T>,
}

impl<T: Send> Inlet<T> for Tee<T> {
    fn deliver(&mut self, batch: &mut Batch<T>, signal: Option<Signal>) {
        for branch in &mut self.others {
            (self.copy)(batch, &mut self.spare);
            branch.deliver(&mut self.spare, signal);
        }
        self.last.deliver(batch, signal);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        let flow = self.last.drain(step)?;
        self.others.iter_mut().try_fold(flow, |flow, branch| Ok(flow.and(branch.drain(step)?)))
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.last.flush(step)?;
        self.others.iter_mut().try_for_each(|branch| branch.flush(step))
    }
}
