//! Plays a story about a folder of logs, and checks that each line of it is read once.

use std::fs;
use std::path::PathBuf;

use highwater::Pipeline;
use highwater::sources::Files;
use highwater::testing::{TestJob, TestOutput, TestStorage};

use crate::support::{SECOND, append, gzip, sorted};

pub struct Scene {
    folder: tempfile::TempDir,
    given: &'static str,
    /// Whether the job is down during [`Self::unseen`].
    pub is_down: bool,
    storage: TestStorage,
    job: Option<TestJob>,
    output: TestOutput<String>,
    written: String,
}

/// Plays the story on the path `a.log` and on its folder, with the job running and down.
pub fn each_way(story: impl Fn(Scene)) {
    for (given, is_down) in [("a.log", false), ("a.log", true), ("", false), ("", true)] {
        story(Scene::new(given, is_down));
    }
}

/// Lines of 30 bytes.
pub fn lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|n| format!("line {n:06} of a service log.\n")).collect()
}

impl Scene {
    pub fn new(given: &'static str, is_down: bool) -> Self {
        let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
        let (output, written) = (TestOutput::new(), String::new());
        let scene = Self { folder, given, is_down, storage, job: None, output, written };
        fs::create_dir_all(scene.at("old")).unwrap();
        scene
    }

    /// `../name` is out of the job's sight.
    pub fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join("logs").join(name)
    }

    /// Appends lines that must be read.
    pub fn write(&mut self, name: &str, text: &str) {
        append(&self.at(name), text);
        self.written += text;
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.at(from), self.at(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        fs::copy(self.at(from), self.at(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        // The next file may get its inode, and must not get its creation time too.
        std::thread::sleep(SECOND / 50);
        fs::remove_file(self.at(name)).unwrap();
    }

    pub fn gzip(&self, from: &str, to: &str) {
        append(&self.at(to), gzip(fs::read(self.at(from)).unwrap()));
        self.remove(from);
    }

    /// Makes what passes for an xz archive, and leaves the original.
    pub fn xz(&self, from: &str, to: &str) {
        append(&self.at(to), [b"\xFD7zXZ\0", &*gzip(fs::read(self.at(from)).unwrap())].concat());
    }

    /// Starts the job, unless it is running.
    pub fn run(&mut self, seconds: u32) {
        let job = self.job.take().unwrap_or_else(|| {
            let pipeline = Pipeline::new().workers(2).checkpoints(self.storage.checkpoints());
            let lines = Files::new(self.at(self.given)).follow().lines();
            pipeline.source(lines).id("in").sink(self.output.clone());
            TestJob::new(pipeline).unwrap()
        });
        self.job.insert(job).advance_clock(seconds * SECOND).unwrap();
    }

    /// What follows happens between two looks, or while the job is down.
    pub fn unseen(&mut self) {
        if self.is_down {
            self.stop();
        }
    }

    /// Returns the gaps so far.
    pub fn stop(&mut self) -> u64 {
        let mut job = self.job.take().unwrap();
        job.stop().unwrap();
        job.report().gaps()
    }

    /// Returns the number of lines read, and the gaps.
    pub fn drain(mut self) -> (usize, u64) {
        let mut job = self.job.take().unwrap();
        job.drain().unwrap();
        (self.output.take().len(), job.report().gaps())
    }

    /// Returns the gaps, which a further restart must not add to.
    pub fn gaps(&mut self) -> u64 {
        self.run(10);
        let gaps = self.stop();
        self.run(10);
        assert_eq!(self.stop(), gaps);
        gaps
    }

    #[track_caller]
    pub fn assert_each_once(mut self) {
        let way = format!("following {:?}, down: {}", self.given, self.is_down);
        assert_eq!(self.gaps(), 0, "{way}");
        let (read, written) = (sorted(self.output.take()), sorted(self.written.lines().collect()));
        assert!(read == written, "{way}: read {} of {} lines", read.len(), written.len());
    }
}
