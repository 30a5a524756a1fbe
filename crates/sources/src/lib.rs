//! Iterator, push and file sources for highwater.

#[cfg(feature = "crossbeam")]
mod crossbeam;
mod files;
mod iter;
mod push;

#[cfg(feature = "crossbeam")]
pub use crossbeam::{CrossbeamSource, crossbeam};
pub use files::{FileProgress, FileSource, Files};
pub use iter::{IterSource, iter, partitions};
pub use push::{PushHandle, PushSource, SendError, push, push_partitions};

/// Why a live source takes no records after a restart.
const ENDED_EARLIER: &str = "the checkpoint says that this input ended for good, by `end` or a \
    drain; start anew with an empty checkpoint directory, and shut down with `stop`";

/// Takes out what a source was given for one of its numbered partitions.
fn take_partition<P>(partitions: &mut [Option<P>], number: usize) -> Result<P, &'static str> {
    let partition = partitions.get_mut(number).and_then(Option::take);
    partition.ok_or("the source does not have this partition; give it as many as it had before")
}

fn source_thread() -> std::thread::Builder {
    std::thread::Builder::new().name("highwater-source".into())
}
