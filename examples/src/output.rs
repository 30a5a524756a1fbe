//! Where the results and the rejects go: a file, a topic or standard output.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use highwater::sinks::{JsonLines, Sink, TwoPhaseSink};
use highwater::sources::Files;
use highwater::{Data, RawRecord, Stream, Unreadable};

use crate::guarded_output::Guarded;
use crate::hosts::Role;
use crate::rejects::{self, Row};
use crate::terminal::refuse;
use crate::topic::Topic;
use crate::{Common, parquet};

impl Common {
    /// Writes the results as JSON or Parquet: to the file or topic that was asked for, or else to `otherwise`.
    pub fn write<T: Data>(&self, rows: Stream<T>, otherwise: impl Write + Send + 'static) {
        match (&self.output, self.output_topic()) {
            (_, Some(topic)) => self.kafka.write(rows, &topic, self.checkpoint_dir.as_deref()),
            (Some(path), None) if parquet::is_named(path) => {
                parquet::write(rows, path, self.checkpoint_dir.is_some())
            }
            (Some(path), None) if self.could_spoil(path) => {
                let sink = Guarded(JsonLines::create(path), Arc::clone(&self.seen));
                self.save(rows, sink, "output");
            }
            (Some(path), None) => self.save(rows, JsonLines::create(path), "output"),
            (None, None) => drop(rows.sink(JsonLines::new(otherwise)).id("output")),
        }
    }

    /// Shows the first few unreadable records, and saves them with the late ones if asked to.
    pub fn reject(&self, unreadable: Stream<Unreadable>, late: Option<Stream<RawRecord>>) {
        let rejects = rejects::unite(unreadable, late, Arc::clone(&self.seen));
        match &self.rejects {
            Some(path) => {
                self.save(rejects.gather().map(Row::from), JsonLines::create(path), "rejects")
            }
            None => Arc::clone(&self.first_rejects).keep(rejects),
        }
    }

    /// Whether `path` holds results, and this process will know if no record was readable.
    fn could_spoil(&self, path: &Path) -> bool {
        self.hosts.role() == Role::Alone && path.metadata().is_ok_and(|file| file.len() > 0)
    }

    fn save<T: Send + 'static>(
        &self,
        rows: Stream<T>,
        sink: impl Sink<T> + TwoPhaseSink<T>,
        id: &str,
    ) {
        // Without checkpoints, exactly-once output would show nothing until the end.
        match self.checkpoint_dir {
            Some(_) => rows.sink_exactly_once(sink).id(id),
            None => rows.sink(sink).id(id),
        };
    }

    fn output_topic(&self) -> Option<Topic<'_>> {
        self.output.as_deref().and_then(Topic::named_by)
    }

    /// Ends the process if something would be written where it must not be. The library itself
    /// keeps --output and --rejects off the input files and off each other.
    pub(crate) fn check_outputs(&self) {
        for (flag, path) in [
            ("--rejects", &self.rejects),
            ("--checkpoint-dir", &self.checkpoint_dir),
            ("--report", &self.watching.report),
        ] {
            if path.as_deref().and_then(Topic::named_by).is_some() {
                refuse(format_args!("{flag} cannot be a topic; give it a path"));
            }
        }
        if self.output_topic().zip(self.topics()).is_some_and(|(to, from)| from.contains(&to)) {
            refuse("--output would be among the input topics; choose another place");
        }
        let checkpoint = self.checkpoint_dir.as_ref().map(|it| it.join("checkpoint-0000000001.hw"));
        let report = &self.watching.report;
        for (flag, path, others, what) in [
            ("--checkpoint-dir", &checkpoint, &self.files[..], "among the input files"),
            ("--report", report, &self.files, "among the input files"),
            ("--report", report, self.output.as_slice(), "the --output file"),
            ("--report", report, self.rejects.as_slice(), "the --rejects file"),
            ("--report", report, self.checkpoint_dir.as_slice(), "in the --checkpoint-dir"),
        ] {
            if let Some(path) = path.as_ref().filter(|path| Files::all(others).would_read(path)) {
                refuse(format_args!("{flag} {path:?} would be {what}; choose another place"));
            }
        }
    }
}
