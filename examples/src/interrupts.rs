//! Answers Ctrl-C and SIGTERM.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use highwater::JobHandle;

use crate::page::Page;
use crate::terminal::say;

/// A job may write before `spawn` has returned. One that takes longer than this to return is still
/// restoring or waiting for its peers, and has nothing to save.
const START_WAIT: Duration = Duration::from_secs(1);
/// A supervisor may signal both the process and its group, which is one request.
const SAME_REQUEST: Duration = Duration::from_millis(500);
pub(crate) const INTERRUPTED: u8 = 130;

pub(crate) struct Interrupts {
    started: mpsc::Sender<JobHandle>,
    first_at: Arc<OnceLock<Instant>>,
}

impl Interrupts {
    /// Call this before the job starts, so that no signal can kill one that has begun to write.
    pub fn answer(has_checkpoints: bool, page: Arc<Page>) -> Self {
        let ((started, start), first_at) = (mpsc::channel(), Arc::<OnceLock<Instant>>::default());
        let (this, mut job) = (Self { started, first_at: Arc::clone(&first_at) }, None);
        let on_signal = move || {
            let job = job.get_or_insert_with(|| {
                start
                    .recv_timeout(START_WAIT)
                    .unwrap_or_else(|_| std::process::exit(INTERRUPTED.into()))
            });
            if first_at.set(Instant::now()).is_ok() {
                wind_up(job, has_checkpoints);
            } else if first_at.get().is_some_and(|at| at.elapsed() > SAME_REQUEST) {
                cancel(job, has_checkpoints, &page);
            }
        };
        if let Err(error) = ctrlc::set_handler(on_signal) {
            say(format_args!("warning: Ctrl-C will not save the open windows: {error}"));
        }
        this
    }

    pub fn pass_to(&self, job: JobHandle) {
        // Without a handler, nothing listens.
        let _ = self.started.send(job);
    }

    pub fn have_come(&self) -> bool {
        self.first_at.get().is_some()
    }
}

fn wind_up(job: &JobHandle, has_checkpoints: bool) {
    if has_checkpoints {
        say("interrupted: taking a checkpoint; open windows are kept for the next run");
        job.request_stop();
    } else {
        say("interrupted: writing the results of what has been read");
        job.request_drain();
    }
}

fn cancel(job: &JobHandle, has_checkpoints: bool, page: &Page) -> ! {
    say(match has_checkpoints {
        true => "cancelled: the next run starts from the last checkpoint",
        false => "cancelled: open windows were not written",
    });
    if let Err(problem) = page.finish(job) {
        say(format_args!("error: {problem}"));
    }
    std::process::exit(INTERRUPTED.into())
}
