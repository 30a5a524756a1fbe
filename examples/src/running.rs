//! Makes the pipeline that the flags ask for, and runs it.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use highwater::inspect::{Cause, Snapshot};
use highwater::{Checkpoints, Pipeline, Watermark};

use crate::conclusion::Ending;
use crate::hosts::{Role, Setting, as_given};
use crate::interrupts::Interrupts;
use crate::page::Page;
use crate::terminal::{clear_progress, in_terms_of_flags, say};
use crate::{Common, warnings};

impl Common {
    /// An empty pipeline with the workers, the checkpoints and the cluster that were asked for.
    /// `own` are the app's own flags. A restart, and every process of a cluster, must have the same.
    pub fn pipeline(&self, own: &[Setting<'_>]) -> Pipeline {
        warnings::show(self);
        self.check_outputs();
        let meanings = [own, &self.reading.settings()].concat();
        let checkpoints = self.checkpoint_dir.iter().map(|folder| {
            let checkpoints = Checkpoints::new(folder).every(self.checkpoint_every);
            let checkpoints = (meanings.iter())
                .fold(checkpoints, |all, (flag, value)| all.require_same(*flag, as_given(value)));
            if self.allow_fallback { checkpoints.allow_fallback() } else { checkpoints }
        });
        let pipeline = checkpoints.fold(Pipeline::new(), Pipeline::checkpoints);
        let common: [Setting<'_>; _] = [
            ("the inputs", &self.files),
            ("--lag", &self.lag_in_force()),
            ("--outliers", &self.outliers),
            ("--follow", &self.follow),
            ("--idle", &self.idle),
            ("--max-record-bytes", &self.reading.max_record_bytes),
            ("--rejects", &self.rejects.as_ref().map(|_| format_args!("set"))),
        ];
        let pipeline = self.hosts.join(pipeline, &[&meanings[..], &common].concat());
        let pipeline = self.memory.into_iter().fold(pipeline, Pipeline::memory);
        let pipeline = self.spill_dir.iter().fold(pipeline, Pipeline::spill_directory);
        self.workers.into_iter().map(NonZeroUsize::get).fold(pipeline, Pipeline::workers)
    }

    /// Runs a pipeline to its end. Ctrl-C or SIGTERM stops it at a checkpoint, or with no place for
    /// one drains it. A second signal cancels it.
    pub fn run(&self, pipeline: Pipeline) -> ExitCode {
        let (watching, role) = (&self.watching, self.hosts.role());
        let page = Page::at(watching.report.as_deref().filter(|_| role != Role::Follower));
        let (page, mut saved) = (Arc::new(page), Ok(()));
        let interrupts = Interrupts::answer(self.checkpoint_dir.is_some(), Arc::clone(&page));
        let outcome = pipeline.spawn().and_then(|job| {
            interrupts.pass_to(job.handle().clone());
            if let Some(checkpoint) = job.handle().report().restored_from() {
                say(format_args!("resumed from checkpoint {checkpoint}"));
            }
            let handle = job.handle().clone();
            let outcome = watching.during(&handle, &page, || job.join());
            saved = page.finish(&handle);
            let snapshot = handle.snapshot();
            let findings = snapshot.explain().findings.into_iter();
            findings
                .filter(|it| it.cause == Cause::WrongUnit)
                .for_each(|it| say(in_terms_of_flags(&it)));
            // Another process may have been the one that was interrupted.
            let is_stopped =
                interrupts.have_come() || role == Role::Leader && !has_output_ended(&snapshot);
            Ok(Ending { report: outcome?, snapshot, is_stopped })
        });
        clear_progress();
        if let Ok(Ending { report, is_stopped: true, .. }) = &outcome
            && let Some(checkpoint) = report.last_checkpoint()
        {
            say(format_args!(
                "stopped at checkpoint {checkpoint}; run the same command to carry on"
            ));
        }
        let Err(problem) = saved else { return self.conclude(outcome) };
        say(format_args!("error: {problem}"));
        self.conclude(outcome);
        ExitCode::FAILURE
    }
}

fn has_output_ended(job: &Snapshot) -> bool {
    let is_output = |id: &Option<String>| id.as_deref() == Some("output");
    job.operators.iter().any(|it| is_output(&it.id) && it.watermark == Some(Watermark::END))
}
