//! The flags of every app, and what they do to its pipeline.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use highwater::formats::Format;
use highwater::sinks::JsonLines;
use highwater::sources::Files;
use highwater::{Checkpoints, Original, Pipeline, Stream, Unreadable, WatermarkStrategy};
use serde::Serialize;

use crate::overlap::refuse_if_among;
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

    /// Write the results here rather than to standard output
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
    /// An empty pipeline with the workers and the checkpoints that were asked for.
    pub fn pipeline(&self) -> Pipeline {
        terminal::show_warnings();
        self.refuse_overlaps();
        let checkpoints = self.checkpoint_dir.iter().map(|folder| {
            let checkpoints = Checkpoints::new(folder).every(self.checkpoint_every);
            if self.allow_fallback { checkpoints.allow_fallback() } else { checkpoints }
        });
        let pipeline = checkpoints.fold(Pipeline::new(), Pipeline::checkpoints);
        self.workers.into_iter().map(NonZeroUsize::get).fold(pipeline, Pipeline::workers)
    }

    fn refuse_overlaps(&self) {
        let checkpoint = self.checkpoint_dir.as_ref().map(|folder| folder.join("checkpoint"));
        let (output, rejects) = (&self.output, &self.rejects);
        for (flag, path) in
            [("--output", output), ("--rejects", rejects), ("--checkpoint-dir", &checkpoint)]
        {
            refuse_if_among(flag, path.as_deref(), &self.files, "among the input files");
        }
        refuse_if_among("--output", output.as_deref(), rejects.as_slice(), "the --rejects file");
    }

    /// Runs a pipeline to its end. Ctrl-C or SIGTERM stops it at a checkpoint, or with no place for
    /// one drains it. A second signal cancels it.
    pub fn run(&self, pipeline: Pipeline) -> ExitCode {
        terminal::run(pipeline, self.checkpoint_dir.is_some())
    }

    /// Writes the results as JSON Lines: to the file that was asked for, or else to `otherwise`.
    pub fn write<T: Serialize + Send + 'static>(
        &self,
        rows: Stream<T>,
        otherwise: impl Write + Send + 'static,
    ) {
        match &self.output {
            Some(path) => self.save(rows, path, "output"),
            None => drop(rows.sink(JsonLines::new(otherwise)).id("output")),
        }
    }

    fn save<T: Serialize + Send + 'static>(&self, rows: Stream<T>, path: &Path, id: &str) {
        // Without checkpoints, exactly-once output would show nothing until the end.
        match self.checkpoint_dir {
            Some(_) => rows.sink_exactly_once(JsonLines::create(path)).id(id),
            None => rows.sink(JsonLines::create(path)).id(id),
        };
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
        let rejects = rejects::gather(unreadable, late);
        match &self.rejects {
            Some(path) => self.save(rejects, path, "rejects"),
            None => rejects.discard(),
        }
    }
}
