//! The flags of every app, and what they do to its pipeline.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use highwater::formats::Format;
use highwater::sources::Files;
use highwater::{Original, Pipeline, Stream, Unreadable, WatermarkStrategy};

use crate::reading::Reading;
use crate::{duration, positive_duration, rejects, terminal};

/// The flags of every app.
#[derive(clap::Args, Debug)]
pub struct Common {
    /// Files, directories or patterns, or - for standard input: CSV, JSON or access logs, gzipped
    /// or not. With none, a built-in sample is read
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// A record further than this behind the latest earlier one in its file is late, and left out
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = duration)]
    pub lag: Duration,

    /// Leave out each file's N latest times when judging what is late, so that a few wrong clocks
    /// do no harm. Their records still count
    #[arg(long, default_value = "0", value_name = "N")]
    pub outliers: usize,

    /// Keep reading as the files grow, and pick up new ones, until Ctrl-C
    #[arg(long, requires = "files")]
    pub follow: bool,

    /// Stop waiting for a file that has been quiet for this long. Without it, one quiet file holds
    /// back the results of all
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub idle: Option<Duration>,

    /// Save the late and the unreadable records here, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,

    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub workers: Option<NonZeroUsize>,

    #[command(flatten)]
    reading: Reading,
}

impl Common {
    /// An empty pipeline with the workers that were asked for.
    pub fn pipeline(&self) -> Pipeline {
        terminal::show_warnings();
        match self.workers {
            Some(workers) => Pipeline::new().workers(workers.get()),
            None => Pipeline::new(),
        }
    }

    /// The watermarks that were asked for. A file that gets more than `max_drift` ahead of the
    /// others waits, so that memory does not grow with the length of the files.
    pub fn watermarks<T: 'static>(&self, max_drift: Duration) -> WatermarkStrategy<T> {
        let strategy = WatermarkStrategy::bounded_out_of_orderness(self.lag)
            .with_outliers(self.outliers)
            .with_alignment("input", max_drift);
        self.idle.into_iter().fold(strategy, WatermarkStrategy::with_idleness)
    }

    /// The files that were named, or else the app's sample.
    pub fn files_or(&self, sample_name: &str, sample: &str) -> Files {
        if self.files.is_empty() {
            terminal::say(
                "no FILE was given, so this is the built-in sample; give - for standard input",
            );
            return self.reading.apply(Files::in_memory(sample_name, sample));
        }
        let files = self.reading.apply(Files::new(&self.files));
        terminal::show_progress(files.progress());
        if self.follow { files.follow() } else { files }
    }

    /// Whether the flags or the files' names say that some are not access logs.
    pub fn has_other_than_logs(&self) -> bool {
        let format = |path| self.reading.format.unwrap_or_else(|| Format::from_path(path));
        self.files.iter().any(|path| format(path) != Format::AccessLog)
    }

    /// Shows the first few unreadable records, and saves them with the late ones if asked to.
    pub fn reject(&self, unreadable: Stream<Unreadable>, late: Option<Stream<Original>>) {
        rejects::handle(unreadable, late, self.rejects.as_deref(), &self.files);
    }
}
