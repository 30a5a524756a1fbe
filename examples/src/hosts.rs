//! The flags that make an app one of several processes that share a job.

use std::fmt::Debug;
use std::time::Duration;

use highwater::Pipeline;

use crate::positive_duration;
use crate::terminal::refuse;

/// A flag that changes the results, and its value.
pub type Setting<'a> = (&'static str, &'a dyn Debug);

// A build without the feature takes the flags too, so that a whole command gets as far as the advice.
const IS_HIDDEN: bool = cfg!(not(feature = "cluster"));

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Running on several machines")]
pub(crate) struct Hosts {
    /// The address of each process, in the same order for all. They also need the same secret, in
    /// the variable HIGHWATER_CLUSTER_SECRET. All their traffic is encrypted with it
    #[arg(long, hide = IS_HIDDEN, value_name = "HOST:PORT,...", value_delimiter = ',', requires = "process")]
    hosts: Vec<String>,

    /// This process's place in --hosts, from 0. Process 0 writes the results, the rejects and the totals
    #[arg(long, hide = IS_HIDDEN, value_name = "I", requires = "hosts")]
    process: Option<usize>,

    /// How long to wait for the other processes to start [default: 30s]
    #[arg(long, hide = IS_HIDDEN, value_name = "DURATION", value_parser = positive_duration, requires = "hosts")]
    start_timeout: Option<Duration>,

    /// Fail when another process has been silent for this long [default: 10s]
    #[arg(long, hide = IS_HIDDEN, value_name = "DURATION", value_parser = positive_duration, requires = "hosts")]
    peer_timeout: Option<Duration>,
}

/// This process's part in the job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Alone,
    /// Process 0, which has all the output.
    Leader,
    Follower,
}

impl Hosts {
    pub fn role(&self) -> Role {
        match self.process {
            None => Role::Alone,
            Some(0) => Role::Leader,
            Some(_) => Role::Follower,
        }
    }

    /// Puts the pipeline in the cluster, if there is one. All its processes must have these `settings`.
    #[cfg(feature = "cluster")]
    pub fn join(&self, pipeline: Pipeline, settings: &[Setting<'_>]) -> Pipeline {
        use highwater::Cluster;

        const SECRET: &str = "HIGHWATER_CLUSTER_SECRET";
        let Some(process) = self.process else { return pipeline };
        let Some(secret) = std::env::var_os(SECRET).filter(|secret| !secret.is_empty()) else {
            refuse(format_args!(
                "--hosts needs a secret; set {SECRET} to the same long, random text for all processes"
            ));
        };
        let hosts = self.hosts.iter().map(|host| host.trim());
        let cluster = Cluster::new(hosts, process, secret.as_encoded_bytes());
        let cluster = self.start_timeout.into_iter().fold(cluster, Cluster::start_timeout);
        let cluster = self.peer_timeout.into_iter().fold(cluster, Cluster::peer_timeout);
        pipeline.cluster(settings.iter().fold(cluster, |all, (flag, value)| {
            all.agree_on(flag, format_args!("{}", as_given(value)))
        }))
    }

    #[cfg(not(feature = "cluster"))]
    pub fn join(&self, pipeline: Pipeline, _: &[Setting<'_>]) -> Pipeline {
        if self.role() != Role::Alone {
            refuse(
                "this build has no cluster support; add `--features cluster` to the cargo command",
            );
        }
        pipeline
    }
}

/// A flag's value, without the marks of an `Option`. Checkpoints store it.
pub(crate) fn as_given(value: &dyn Debug) -> String {
    let text = format!("{value:?}");
    let inner = text.strip_prefix("Some(").and_then(|rest| rest.strip_suffix(')'));
    inner.unwrap_or(if text == "None" { "unset" } else { &text }).to_owned()
}
