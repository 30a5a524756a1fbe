//! Changes timestamps or watermarks on their way, with no operator that users would see.

use highwater_core::plumbing::{Batch, Flow, Inlet, Port, Signal, Step};
use highwater_time::BoxError;

pub(super) fn adjust<T: Send + 'static>(
    ports: &mut [Port<T>],
    change: impl Fn(&mut Batch<T>, &mut Option<Signal>) + Copy + Send + 'static,
) {
    for port in ports {
        let next = Port::default();
        std::mem::replace(port, next.clone())
            .connect(move |build| Box::new(Adjusted { change, next: next.build(build) }));
    }
}

struct Adjusted<T, F> {
    change: F,
    next: Box<dyn Inlet<T>>,
}

impl<T, F: Fn(&mut Batch<T>, &mut Option<Signal>) + Send> Inlet<T> for Adjusted<T, F> {
    fn deliver(&mut self, batch: &mut Batch<T>, mut signal: Option<Signal>) {
        (self.change)(batch, &mut signal);
        self.next.deliver(batch, signal);
    }

    fn drain(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.next.drain(step)
    }

    fn flush(&mut self, step: &mut Step<'_>) -> Result<(), BoxError> {
        self.next.flush(step)
    }
}
