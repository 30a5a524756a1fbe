//! The HTML page of a running job. The pages stay in `target/tmp` to be looked at, and the one with
//! three partitions is the screenshot in docs/troubleshooting.md.

use std::path::Path;

use highwater::sources::{Discovery, OpenContext, Source};
use highwater::testing::{TestInput, TestJob, TestOutput, TestSource};
use highwater::{BoxError, Pipeline, Tumbling, WatermarkStrategy};

use crate::support::{at, push, secs};

const NOON: i64 = 1_767_268_800;

/// A test source whose partition 1 has a name of its own.
struct Renamed(TestSource<i64>, &'static str);

impl Source for Renamed {
    type Item = i64;
    type Partition = usize;
    type Reader = <TestSource<i64> as Source>::Reader;

    fn discover(&mut self, cx: &mut Discovery<'_, usize>) -> Result<(), BoxError> {
        self.0.discover(cx)
    }

    fn open(
        &mut self,
        partition: &usize,
        resume: Option<usize>,
        cx: &OpenContext<'_>,
    ) -> Result<Self::Reader, BoxError> {
        self.0.open(partition, resume, cx)
    }

    fn partition_name(&self, partition: &usize) -> String {
        if *partition == 1 { self.1.to_owned() } else { self.0.partition_name(partition) }
    }

    fn has_timestamps(&self) -> bool {
        true
    }
}

/// The page after 90 seconds of clicks and views. Partition 1 of the clicks falls silent halfway.
fn page_of_stalled_job(partitions: usize, culprit: &'static str) -> String {
    let clicks: Vec<_> = (0..partitions).map(|_| TestInput::new()).collect();
    let views = TestInput::new();
    let lag = || WatermarkStrategy::bounded_out_of_orderness(secs(10));
    let pipeline = Pipeline::new().workers(2);
    let source = pipeline.source(Renamed(TestSource::new(&clicks), culprit));
    let valid = source.id("clicks").watermarks(lag()).filter(|_| true).id("valid");
    let both = valid.union(pipeline.source(views.source()).id("views").watermarks(lag()));
    let windows = both.key_by(|time| time % 7).window(Tumbling::of(secs(60)));
    let totals = windows.aggregate(|a| a.count()).id("totals");
    totals.sink(TestOutput::new()).id("out");
    let mut job = TestJob::builder().clock(at(NOON)).start(pipeline).unwrap();

    let mut sent = 0_i64;
    for second in 0..90 {
        push(&views, [NOON + second]);
        for (_, input) in clicks.iter().enumerate().filter(|(it, _)| *it != 1 || second < 48) {
            for _ in 0..(60 / partitions).max(1) {
                sent += 1;
                let delay = 45 / (1 + sent * 7919 % 211);
                push(input, [NOON + second - delay]);
            }
        }
        job.advance_clock(secs(1)).unwrap();
    }
    let page = job.snapshot().to_html();
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{partitions}-partitions.html"));
    std::fs::write(file, &page).unwrap();
    page
}

#[test]
fn the_page_shows_a_silent_partition_and_the_disorder() {
    let page = page_of_stalled_job(3, "partition 1");
    for part in ["Alarm:", "cause: partition 1", "► partition 1", "the chosen lag, 10s", "behind\""]
    {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    for part in
        ["Records read: 41/s", "Watermark behind the clock: 53 s", "windows of 1min, for count"]
    {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
}

#[test]
fn among_500_partitions_the_culprit_is_in_view_and_its_name_is_text() {
    let page = page_of_stalled_job(500, "<script>");
    let (in_view, folded) = page.split_once("<details>").unwrap();
    assert!(in_view.contains("► &lt;script&gt;") && !page.contains("<script"));
    assert!(folded.starts_with("<summary>490 more"));
}
