//! Merges the watermarks of all of a source's partitions, whichever worker or process reads them.
//!
//! A partition that appears or wakes must hold the job back if the job has not passed it. A worker
//! cannot tell that from its own partitions, so each reports a summary of them here.

use std::sync::Arc;
use std::task::Waker;

use highwater_time::{Inputs, Merge, Progress, Watermark};
use parking_lot::{Mutex, MutexGuard};

/// The merges of a job's sources, by the sources' numbers.
#[derive(Clone, Default)]
pub(crate) struct SharedMerge(Arc<Mutex<Sources>>);

#[derive(Default)]
pub(crate) struct Sources {
    sources: Vec<Source>,
    process: usize,
    /// Woken when there is news for the other processes.
    control_thread: Option<Waker>,
}

/// The input that stands for partitions on their way to an instance.
const UNASSIGNED: usize = 0;

#[derive(Default)]
struct Source {
    /// [`UNASSIGNED`], and then this process's instances.
    instances: Inputs,
    holds: usize,
    /// Has an input for each process of this source, and of those that it is merged with.
    merge: Merge,
    /// The sources whose merges have this one's inputs, each with the first of them.
    merged_into: Vec<(usize, usize)>,
    /// By instance.
    waiting: Vec<(Waker, Wait)>,
    told: Progress,
}

/// Which change of the merge an instance is woken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Nothing,
    AnyChange,
    AllIdle,
}

/// Keeps a source's watermark where it is until the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Hold {
    _until_dropped: Arc<Release>,
}

struct Release(SharedMerge, usize);

impl Drop for Release {
    fn drop(&mut self) {
        let mut sources = self.0.lock();
        sources.sources[self.1].holds -= 1;
        if sources.sources[self.1].holds == 0 {
            sources.set(self.1, UNASSIGNED, Progress::ENDED);
        }
    }
}

impl SharedMerge {
    pub fn lock(&self) -> MutexGuard<'_, Sources> {
        self.0.lock()
    }

    pub fn hold(&self, source: usize) -> Hold {
        let mut sources = self.lock();
        sources.sources[source].holds += 1;
        sources.set(source, UNASSIGNED, Progress::default());
        Hold { _until_dropped: Arc::new(Release(self.clone(), source)) }
    }
}

/// After a restart, what has yet to report a watermark holds the restored one.
fn holding_if_unstarted(summary: Progress, watermark: Option<Watermark>) -> Progress {
    if summary == Progress::default() { Progress { watermark, idle: false } } else { summary }
}

impl Sources {
    /// Adds the source's next instance, which holds the watermark until it has reported.
    pub fn add_instance(&mut self, source: usize, waker: Waker) {
        self.sources.resize_with(self.sources.len().max(source + 1), Source::default);
        let Source { instances, waiting, .. } = &mut self.sources[source];
        if waiting.is_empty() {
            instances.add(Progress::ENDED, None);
        }
        instances.add(Progress::default(), None);
        waiting.push((waker, Wait::Nothing));
    }

    /// Has the watermark of `source` follow the partitions of `other`, in all `processes`.
    pub fn merge_with(&mut self, source: usize, other: usize, processes: usize) {
        let merge = &mut self.sources[source].merge;
        let inputs: Vec<_> = (0..processes).map(|_| merge.add_input()).collect();
        self.sources[other].merged_into.push((source, inputs[0]));
    }

    pub fn join_cluster(&mut self, process: usize, control_thread: Waker) {
        (self.process, self.control_thread) = (process, Some(control_thread));
    }

    pub fn progress(&self, source: usize) -> Progress {
        self.sources[source].merge.progress()
    }

    pub fn resume_at(&mut self, source: usize, watermark: Option<Watermark>) {
        let merge = &mut self.sources[source].merge;
        for input in 0..merge.inputs().len() {
            merge.replace(input, holding_if_unstarted(merge.inputs()[input], watermark));
        }
        merge.resume_at(watermark);
    }

    /// Takes the summary of an instance's partitions.
    pub fn report(&mut self, source: usize, instance: usize, summary: Progress) {
        self.sources[source].waiting[instance].1 = Wait::Nothing;
        self.set(source, instance + 1, summary);
    }

    pub fn wait(&mut self, source: usize, instance: usize, wait: Wait) {
        self.sources[source].waiting[instance].1 = wait;
    }

    /// The summaries of this process's partitions that have changed since the last call, by source.
    pub fn take_news(&mut self) -> Vec<(usize, Progress)> {
        let news = self.sources.iter_mut().enumerate().filter_map(|(number, source)| {
            let summary = source.instances.summary();
            (std::mem::replace(&mut source.told, summary) != summary).then_some((number, summary))
        });
        news.collect()
    }

    /// Takes the summary of a process's partitions.
    pub fn report_process(&mut self, source: usize, process: usize, summary: Progress) {
        for index in 0..self.sources[source].merged_into.len() {
            let (other, first) = self.sources[source].merged_into[index];
            let Source { merge, waiting, .. } = &mut self.sources[other];
            let summary = holding_if_unstarted(summary, merge.progress().watermark);
            let Some(merged) = merge.replace(first + process, summary) else { continue };
            for (waker, wait) in waiting {
                if *wait == Wait::AnyChange || *wait == Wait::AllIdle && merged.idle {
                    *wait = Wait::Nothing;
                    waker.wake_by_ref();
                }
            }
        }
    }

    fn set(&mut self, source: usize, input: usize, summary: Progress) {
        let Source { instances, merge, .. } = &mut self.sources[source];
        let before = instances.summary();
        let merged = merge.progress().watermark;
        instances.set(input, holding_if_unstarted(summary, merged), merged);
        let after = instances.summary();
        if after != before {
            self.report_process(source, self.process, after);
            self.control_thread.iter().for_each(Waker::wake_by_ref);
        }
    }
}
