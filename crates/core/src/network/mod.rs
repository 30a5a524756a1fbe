//! What the runtime needs of a network, to run one job in several processes.
//!
//! Every process builds the same tasks. `highwater-cluster` implements these traits.

mod control_message;
mod mail;

use std::fmt::Debug;
use std::ops::Deref;
use std::task::Waker;
use std::time::Duration;

use highwater_time::BoxError;

pub(crate) use control_message::{ControlMessage, PartitionList};
pub(crate) use mail::{Label, Mail, Peer};

/// The processes of a job, and this one's place among them.
pub trait Network: Debug + Send + Sync {
    fn process(&self) -> usize;
    fn processes(&self) -> usize;
    /// As in `process 1 (10.0.0.2:7000)`.
    fn name(&self, process: usize) -> String;
    /// The user's own settings, which must be the same in every process.
    fn agreed(&self) -> &[String];
    /// Waits, up to a deadline, until every other process has connected and proved that it has the
    /// secret and the same build. Settings that cannot work are an error here.
    fn meet(&self) -> Result<Box<dyn PendingConnections>, BoxError>;
}

/// Connections on which no job runs yet.
pub trait PendingConnections {
    /// Gives `mine` to all the others, and waits up to a deadline for theirs. Returns everyone's, by
    /// process.
    fn swap(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>, BoxError>;

    /// Returns a post for each of `threads`, to be opened on that thread. `alarm` is
    /// woken when a connection [fails](Connections::failure).
    fn start(
        self: Box<Self>,
        threads: usize,
        alarm: Waker,
    ) -> Result<(Vec<OpenEndpoint>, Box<dyn Connections>), BoxError>;
}

pub type OpenEndpoint = Box<dyn FnOnce() -> Box<dyn Endpoint> + Send>;

pub type Frame = Box<dyn Deref<Target = [u8]>>;

/// One thread's way to the threads of other processes. No call blocks or fails, and frames
/// from one thread to another keep their order. An arrival unparks the thread that opened the post.
pub trait Endpoint {
    /// The frame may wait for the next flush, to travel with others.
    fn hold(&mut self, process: usize, thread: usize, bytes: &[u8]);
    fn flush(&mut self);
    fn receive(&mut self) -> Option<Frame>;

    fn send(&mut self, process: usize, thread: usize, bytes: &[u8]) {
        self.hold(process, thread, bytes);
        self.flush();
    }
}

/// The connections of a running job.
pub trait Connections: Send {
    /// How often something must be sent to each process, for it not to think this one gone.
    fn heartbeat(&self) -> Duration;

    /// Why no more will come from a process, unless that is because it has dropped all its posts.
    /// All that it had sent whole can be received before this says so.
    fn failure(&self, process: usize) -> Option<String>;

    /// Waits a second at most for the posts to be dropped and for what they sent to leave, and then
    /// cuts the connections.
    fn close(self: Box<Self>);
}
