//! Keeps a running total across two runs of a job, with a checkpoint in between.

use highwater::{BoxError, Checkpoints, Pipeline, sources};

fn main() -> Result<(), BoxError> {
    let directory = std::env::temp_dir().join(format!("highwater-restart-{}", std::process::id()));

    for amount in [5, 7] {
        let pipeline = Pipeline::new().checkpoints(Checkpoints::new(&directory));
        let (input, source) = sources::push::<u64>(16);
        // A restart finds each source's position and each operator's state by its id.
        pipeline
            .source(source)
            .id("amounts")
            .key_by(|_| 'a')
            .running()
            .aggregate(|a| a.sum(|amount| *amount))
            .id("total")
            .for_each(|(_, total)| println!("total {total}"));

        let job = pipeline.spawn()?;
        input.send(amount)?;
        job.stop()?;
    }
    Ok(std::fs::remove_dir_all(directory)?)
}
