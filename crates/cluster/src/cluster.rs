//! The user's description of a cluster.

use std::fmt;
use std::time::Duration;

use highwater_core::plumbing::{Network, PendingConnections};
use highwater_time::BoxError;

use crate::connector::gather;
use crate::peers::Peers;
use crate::pending::Sockets;

/// The processes that run one job together, and this one's place among them. Give it to
/// `Pipeline::cluster` in each.
///
/// Only processes that have the secret can take part, and all their traffic is encrypted and
/// authenticated.
///
/// ```
/// # use highwater_cluster::Cluster;
/// # let (process, secret) = (0, "a long, random secret");
/// let cluster = Cluster::new(["10.0.0.1:7000", "10.0.0.2:7000"], process, secret);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Cluster(pub(crate) Peers);

impl Cluster {
    /// `addresses` has each process's `HOST:PORT`, in the same order everywhere. This one listens on
    /// the one at index `process`, and only until all have connected.
    pub fn new(
        addresses: impl IntoIterator<Item = impl Into<String>>,
        process: usize,
        secret: impl AsRef<[u8]>,
    ) -> Self {
        Self(Peers {
            addresses: addresses.into_iter().map(Into::into).collect(),
            own: process,
            secret: secret.as_ref().to_vec(),
            start_timeout: Duration::from_secs(30),
            peer_timeout: Duration::from_secs(10),
            agreed: Vec::new(),
        })
    }

    /// Sets how long to wait for the others to connect, and then for each step of their start, such
    /// as reading a checkpoint. The default is 30 s.
    pub fn start_timeout(self, timeout: Duration) -> Self {
        Self(Peers { start_timeout: timeout, ..self.0 })
    }

    /// Sets how long a running process may be silent before the job fails. The default is 10 s. One
    /// that is busy, or stuck in your code, is not silent. The shortest in the cluster counts.
    pub fn peer_timeout(self, timeout: Duration) -> Self {
        Self(Peers { peer_timeout: timeout, ..self.0 })
    }

    /// Refuses to start unless every process gives the same value here.
    ///
    /// The processes compare their executables, operators and windows by themselves. Use this for a
    /// setting that only a closure, a source or a watermark strategy sees. It is sent to the others
    /// and shown in the error, so leave secrets out.
    pub fn agree_on(mut self, name: &str, value: impl fmt::Debug) -> Self {
        self.0.agreed.push(format!("{name} {value:?}"));
        self
    }
}

#[doc(hidden)]
impl Network for Cluster {
    fn process(&self) -> usize {
        self.0.own
    }

    fn processes(&self) -> usize {
        self.0.addresses.len()
    }

    fn name(&self, process: usize) -> String {
        self.0.name(process)
    }

    fn agreed(&self) -> &[String] {
        &self.0.agreed
    }

    fn meet(&self) -> Result<Box<dyn PendingConnections>, BoxError> {
        self.0.check()?;
        Ok(Box::new(Sockets::new(gather(&self.0)?, self.0.clone())?))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Peers { addresses, own, .. } = &self.0;
        let mut fields = f.debug_struct("Cluster");
        fields.field("addresses", addresses).field("process", own).finish_non_exhaustive()
    }
}
