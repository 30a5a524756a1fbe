//! The flags of every app.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::guarded_output::Seen;
use crate::hosts::Hosts;
use crate::kafka::Kafka;
use crate::reading::Reading;
use crate::rejects::FirstRejects;
use crate::watching::Watching;
use crate::{duration, positive_duration};

/// The flags of every app.
#[derive(clap::Args, Debug)]
pub struct Common {
    /// Files, directories or patterns, or - for standard input: CSV, JSON or access logs, gzipped
    /// or not. Or else topics, as kafka://HOST:PORT/TOPIC. With none, a built-in sample is read
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// A record further than this behind the latest earlier one in its file or partition is late, and
    /// left out. Results then come out while the input is read [default: nothing is late in
    /// finished files and topics; 60s for pipes, --follow and --outliers]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub lag: Option<Duration>,

    /// Leave out each file's N latest times when judging what is late, so that a few wrong clocks
    /// do no harm. Their records still count
    #[arg(long, default_value = "0", value_name = "N")]
    pub outliers: usize,

    /// Leave out the records that cannot be read, and exit with 0 all the same
    #[arg(long)]
    pub skip_unreadable: bool,

    /// Keep reading as the files or topics grow, and pick up new ones, until Ctrl-C
    #[arg(long, requires = "files")]
    pub follow: bool,

    /// Stop waiting for a file or partition that has been quiet for this long. Without it, one
    /// quiet input holds back the results of all
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub idle: Option<Duration>,

    /// Write the results to this file, or to kafka://HOST:PORT/TOPIC, rather than to standard output
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Save the state here, and carry on from it when run again. --output and --rejects then get
    /// each row exactly once, and Ctrl-C leaves open windows for the next run
    #[arg(long, value_name = "DIR")]
    pub checkpoint_dir: Option<PathBuf>,

    /// The time between checkpoints
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = positive_duration, requires = "checkpoint_dir")]
    pub checkpoint_every: Duration,

    /// If the latest checkpoint is damaged, go back to an older one
    #[arg(long, requires = "checkpoint_dir")]
    pub allow_fallback: bool,

    /// Save the late and the unreadable records here, as JSON Lines, and exit with 0 all the same
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,

    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub workers: Option<NonZeroUsize>,

    /// Memory for state, as in 512MiB or 2GB; the rest goes to disk [default: a quarter of the
    /// machine's or the container's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub(crate) memory: Option<u64>,

    /// Where the state that exceeds --memory goes, in a private directory [default: /var/tmp]
    #[arg(long, value_name = "DIR", conflicts_with = "checkpoint_dir")]
    pub(crate) spill_dir: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) watching: Watching,

    #[command(flatten)]
    pub(crate) reading: Reading,

    #[command(flatten)]
    pub(crate) kafka: Kafka,

    #[command(flatten)]
    pub(crate) hosts: Hosts,

    #[arg(skip)]
    pub(crate) first_rejects: Arc<FirstRejects>,

    #[arg(skip)]
    pub(crate) seen: Arc<Seen>,
}

/// A number alone could be meant as bytes or as megabytes.
fn size(text: &str) -> Result<u64, String> {
    let has_unit = text.trim_end().ends_with(|last: char| last.is_ascii_alphabetic());
    let size = text.trim().parse::<bytesize::ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.0).ok_or_else(|| "give a number and a unit, as in 512MiB or 2GB".into())
}
