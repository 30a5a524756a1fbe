//! Thousands of iterators are read a little at a time, so that the watermark keeps moving.

use highwater::testing::{TestJob, TestOutput};
use highwater::{Pipeline, sources};

/// Reads partitions of these lengths, and returns the records that each had in a row.
fn turns(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let (pipeline, out) = (Pipeline::new().workers(1), TestOutput::new());
    let partitions = lengths.enumerate().map(|(number, length)| vec![number; length]);
    pipeline.source(sources::partitions(partitions)).sink(out.clone());
    TestJob::new(pipeline).unwrap().poll().unwrap();
    out.take().chunk_by(usize::eq).map(<[_]>::len).collect()
}

#[test]
fn a_round_of_reads_is_bounded() {
    let turns = turns((0..10_000).map(|_| 100));
    assert_eq!(turns.iter().sum::<usize>(), 1_000_000);
    assert_eq!(turns[..10_000].iter().sum::<usize>(), 640_000);
}

#[test]
fn reads_grow_again_as_partitions_end() {
    let turns = turns((0..10_000).map(|number| if number < 2 { 5_000 } else { 0 }));
    assert_eq!(turns[..4], [64, 64, 2_048, 2_048]);
}
