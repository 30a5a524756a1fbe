//! Counts the words of some lines.

use highwater::{BoxError, Pipeline, sinks, sources};

fn main() -> Result<(), BoxError> {
    let lines = ["the tide comes in", "the tide goes out"];
    let counts = sinks::Collector::new();

    let pipeline = Pipeline::new();
    pipeline
        .source(sources::iter(lines))
        .flat_map(|line| line.split(' ').map(String::from))
        .key_by_ref(|word| word)
        .running()
        .at_end()
        .aggregate(|a| a.count())
        .filter(|(_, count)| *count > 1)
        .sink(counts.clone());
    pipeline.run()?;

    // Keys are spread over the workers, so they come in no fixed order.
    let mut counts = counts.take();
    counts.sort();
    println!("{counts:?}");
    Ok(())
}
