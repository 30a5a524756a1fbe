//! The watermark that one instance of a source sends on.
//!
//! While the source waits for all of the instance's partitions, and no more can come, that is the
//! lowest of them. Otherwise a partition may yet wake or appear behind that, so the instance keeps
//! to the merge of the whole source.

use std::sync::Arc;

use highwater_time::{Inputs, Progress, Watermark};

use crate::flow::{Build, Wakes};
use crate::shared_merge::{SharedMerge, Sources, Wait};

/// The input that stands for partitions yet to be found. It is active until the first discovery,
/// and idle until the last.
const UNDISCOVERED: usize = 0;

pub(super) struct InstanceMerge {
    shared: SharedMerge,
    own: Own,
}

struct Own {
    source: usize,
    instance: usize,
    wakes: Option<Arc<Wakes>>,
    inputs: Inputs,
    /// By input: whether it is idle or behind.
    is_passed_over: Vec<bool>,
    passed_over: usize,
    has_partitions: bool,
    /// Whether the shared merge has yet to hear of a change.
    has_news: bool,
    sent: Progress,
}

impl InstanceMerge {
    pub fn new(source: usize, wakes: Option<Arc<Wakes>>, build: &Build<'_>) -> Self {
        let (shared, mut inputs) = (build.shared_merge.clone(), Inputs::default());
        shared.lock().add_instance(source, build.waker());
        inputs.add(Progress::default(), None);
        let own = Own {
            source,
            instance: build.instance,
            wakes,
            inputs,
            is_passed_over: vec![false],
            passed_over: 0,
            has_partitions: false,
            has_news: false,
            sent: Progress::default(),
        };
        Self { shared, own }
    }

    /// What has been sent on.
    pub fn progress(&self) -> Progress {
        self.own.sent
    }

    /// How far the instance's own partitions have got.
    pub fn own_watermark(&self) -> Option<Watermark> {
        self.own.inputs.summary().watermark
    }

    pub fn is_behind(&self, input: usize) -> bool {
        self.own.is_passed_over[input] && self.own.inputs.get(input).is_active()
    }

    /// The progress of the whole source.
    pub fn shared(&self) -> Progress {
        self.shared.lock().progress(self.own.source)
    }

    /// Starts from the watermark that the source had at a checkpoint.
    pub fn resume_at(&mut self, watermark: Option<Watermark>) {
        self.shared.lock().resume_at(self.own.source, watermark);
    }

    /// Adds a partition as the next input, or as one that has ended. Unless it is idle or was behind
    /// at a checkpoint, it holds the watermark where that is. The caller must hold it meanwhile.
    pub fn add(&mut self, input: usize, mut progress: Progress, is_behind: bool) {
        let merged = self.shared().watermark;
        if !progress.idle && !is_behind {
            progress.watermark = progress.watermark.max(merged);
        }
        if input == self.own.is_passed_over.len() {
            self.own.inputs.add(Progress::ENDED, None);
            self.own.is_passed_over.push(false);
        }
        self.own.set(input, progress, merged);
    }

    /// Follows the partitions of a discovery.
    pub fn end_discovery(&mut self, is_last: bool, send: impl FnMut(Progress)) {
        let idle = Progress { watermark: None, idle: true };
        self.own.has_partitions = true;
        self.own.set(UNDISCOVERED, if is_last { Progress::ENDED } else { idle }, None);
        self.own.exchange(&mut self.shared.lock(), send);
    }

    /// Takes a partition's progress, and hands `send` what follows from it.
    pub fn update(&mut self, input: usize, progress: Progress, mut send: impl FnMut(Progress)) {
        let own = &mut self.own;
        for step in own.inputs.get(input).steps_to(progress) {
            if own.passed_over == 0 && step.is_active() {
                own.inputs.set(input, step, None);
                own.has_news = true;
                own.send(own.inputs.summary(), &mut send);
            } else {
                let mut shared = self.shared.lock();
                own.set(input, step, shared.progress(own.source).watermark);
                own.exchange(&mut shared, &mut send);
            }
        }
    }

    /// Has the source wait for a partition from now on, and returns where.
    pub fn wait_for(&mut self, input: usize, send: impl FnMut(Progress)) -> Option<Watermark> {
        let own = &mut self.own;
        if own.is_passed_over[input] {
            let mut shared = self.shared.lock();
            let merged = shared.progress(own.source).watermark;
            let watermark = own.inputs.get(input).watermark.max(merged);
            own.set(input, Progress { watermark, idle: false }, merged);
            own.exchange(&mut shared, send);
        }
        own.inputs.get(input).watermark
    }

    /// Hands `send` the source's watermark, if the instance keeps to that and it has changed.
    pub fn follow(&mut self, send: impl FnMut(Progress)) {
        if self.own.passed_over > 0 && self.own.has_partitions {
            self.own.exchange(&mut self.shared.lock(), send);
        }
    }

    /// Must come before a watermark leaves, so that no reader is ahead of the shared merge.
    pub fn report(&mut self) {
        if self.own.has_news {
            self.own.report(&mut self.shared.lock());
        }
    }
}

impl Own {
    fn set(&mut self, input: usize, progress: Progress, merged: Option<Watermark>) {
        let is_passed_over = !progress.has_ended() && !progress.holds_back(merged);
        let was = std::mem::replace(&mut self.is_passed_over[input], is_passed_over);
        self.passed_over = self.passed_over + usize::from(is_passed_over) - usize::from(was);
        self.inputs.set(input, progress, merged);
    }

    fn report(&mut self, shared: &mut Sources) -> Progress {
        shared.report(self.source, self.instance, self.inputs.summary());
        self.has_news = false;
        shared.progress(self.source)
    }

    /// Reports to the shared merge, and sends on what that then allows.
    fn exchange(&mut self, shared: &mut Sources, send: impl FnMut(Progress)) {
        let (own, merged) = (self.inputs.summary(), self.report(shared));
        let (progress, wait) = match self.wakes {
            _ if self.passed_over == 0 => (own, Wait::Nothing),
            _ if !own.idle => (Progress { idle: false, ..merged }, Wait::AnyChange),
            None => (merged, Wait::AnyChange),
            Some(_) if self.sent.idle && !merged.idle => (self.sent, Wait::AllIdle),
            Some(_) => (Progress { idle: true, ..merged }, Wait::AllIdle),
        };
        shared.wait(self.source, self.instance, wait);
        self.send(progress, send);
    }

    fn send(&mut self, progress: Progress, mut send: impl FnMut(Progress)) {
        let progress =
            Progress { watermark: progress.watermark.max(self.sent.watermark), ..progress };
        if let Some(wakes) = self.wakes.as_ref().filter(|_| self.sent.idle && !progress.idle) {
            wakes.add(self.instance);
        }
        if std::mem::replace(&mut self.sent, progress) != progress {
            send(progress);
        }
    }
}
