//! What the apps say when a job has ended, and their exit code.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use highwater::inspect::Snapshot;
use highwater::{Error, Report};

use crate::Common;
use crate::hosts::Role;
use crate::interrupts::INTERRUPTED;
use crate::rejects::Reject;
use crate::terminal::{in_terms_of_flags, say};

/// Records were left out, and no flag allows that.
const INCOMPLETE: u8 = 3;

/// How a job that did not fail has ended.
pub(crate) struct Ending {
    pub report: Report,
    pub snapshot: Snapshot,
    /// Whether it stopped at a checkpoint, with input left for the next run.
    pub is_stopped: bool,
}

impl Common {
    /// Prints the totals and what is missing from the output, or else the error. The exit code is 0
    /// only if the output is whole.
    pub(crate) fn conclude(&self, outcome: Result<Ending, Error>) -> ExitCode {
        let ending = match outcome {
            Ok(ending) => ending,
            Err(error) if self.is_closed_stdout(&error) => return ExitCode::SUCCESS,
            Err(error) => {
                say(format_args!("error: {}", in_terms_of_flags(&error)));
                return ExitCode::FAILURE;
            }
        };
        let report = &ending.report;
        self.advise(report);
        let is_cut_short = report.is_drained() && !self.follow;
        // Its counts are only a part of the totals.
        if self.hosts.role() == Role::Follower {
            report.first_gap().into_iter().for_each(|gap| say(format_args!("error: {gap}")));
            say("done; process 0 has the results and the totals");
            return ExitCode::from(if is_cut_short { INTERRUPTED } else { 0 });
        }
        let losses = self.losses(report);
        losses.iter().for_each(|loss| say(format_args!("error: {}", in_terms_of_flags(loss))));
        let code = if is_cut_short {
            say("error: the run was interrupted, so the results cover only what had been read");
            INTERRUPTED
        } else if let Some(problem) = self.unusable_input(&ending) {
            say(format_args!("error: {problem}"));
            1
        } else if losses.is_empty() {
            0
        } else {
            INCOMPLETE
        };
        let (read, late, unreadable) = (report.read(), report.late(), report.unreadable());
        say(format_args!("{read} records, {late} late, {unreadable} unreadable"));
        ExitCode::from(code)
    }

    /// The reader has seen enough, as with `| head`.
    fn is_closed_stdout(&self, error: &Error) -> bool {
        self.output.as_ref().is_none_or(|path| path == "/dev/stdout")
            && error.operator() == Some(r#"sink "output""#)
            && error.find_cause().map(io::Error::kind) == Some(ErrorKind::BrokenPipe)
    }

    /// What was left out without consent.
    fn losses(&self, report: &Report) -> Vec<String> {
        let describe = |count: u64, kind: &str, first: Option<&Reject>, cure: &str| {
            let first = match (first, report.restored_from()) {
                (Some(first), None) => format!("the first is {first}"),
                (Some(first), Some(_)) => format!("the first of this run is {first}"),
                (None, _) => "an earlier run read them".into(),
            };
            let lack = if count == 1 { "record" } else { "records" };
            format!(
                "the results lack {count} {kind} {lack}; {first}\n{cure}, or --rejects FILE to \
                 save them"
            )
        };
        let (first, mut losses) = (&self.first_rejects, Vec::new());
        if report.unreadable() > 0 && self.rejects.is_none() && !self.skip_unreadable {
            let cure = "give --skip-unreadable to do without such records";
            losses.push(describe(report.unreadable(), "unreadable", first.unreadable.get(), cure));
        }
        if report.late() > 0 && self.rejects.is_none() && self.lag.is_none() {
            let cure = "give --lag DURATION to choose how long to wait for such records";
            losses.push(describe(report.late(), "late", first.late.get(), cure));
        }
        if let gaps @ 1.. = report.gaps() {
            let places = if gaps == 1 { "place" } else { "places" };
            let first =
                report.first_gap().unwrap_or("an earlier run or another process named them");
            losses.push(format!(
                "the results lack lines that were gone or unfinished, in {gaps} {places}; {first}\n\
                 keep rotated logs beside the live one until they have been read, and end each \
                 file with a line break"
            ));
        }
        losses
    }

    /// Why the input, or a file that was named by itself, cannot be what the user meant.
    fn unusable_input(&self, Ending { report, snapshot, is_stopped }: &Ending) -> Option<String> {
        let cure = "check the field names and the format";
        let is_finished = !self.follow && !is_stopped;
        if report.read() == report.unreadable() && report.read() > 0 {
            return Some(format!("no record was readable; {cure}"));
        } else if report.read() == 0 && is_finished {
            return Some("the input has no records; check that it is the right one".into());
        }
        let mut files = snapshot.operators.iter().flat_map(|operator| &operator.partitions);
        let file = files.find(|file| {
            (file.records == 0 && file.unreadable > 0)
                && self.files.iter().any(|path| path.as_os_str() == &*file.name)
        });
        let file = file.filter(|_| is_finished && report.restored_from().is_none())?;
        Some(format!("no record of {} was readable; {cure}", file.name))
    }

    fn advise(&self, report: &Report) {
        let is_alone = self.hosts.role() == Role::Alone;
        let scope = if is_alone { "" } else { "in this process's share of the input, " };
        for advice in report.lag_advice().iter().filter(|it| report.late() > 0 && it.behind > 0) {
            say(format_args!("{scope}{}", in_terms_of_flags(advice)));
        }
    }
}
