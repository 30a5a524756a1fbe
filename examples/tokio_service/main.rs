//! A pipeline inside a tokio service: tasks push requests in, and await alerts about the customers
//! that send too many. No call blocks the runtime, so one thread is enough.

#![expect(clippy::print_stdout, reason = "a command-line tool")]

use std::time::Duration;

use futures_util::StreamExt;
use highwater::sources::{self, PushHandle};
use highwater::{BoxError, Pipeline, Timestamp, Tumbling, WatermarkStrategy, sinks};
use serde::{Deserialize, Serialize};

const LIMIT_PER_MINUTE: u64 = 25;

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    customer: String,
    at: Timestamp,
}

/// Stands for a connection's handler. Its partition ends when it drops the handle.
async fn connection(
    input: PushHandle<Request>,
    customer: &str,
    gap: usize,
) -> Result<(), BoxError> {
    for second in (0..120).step_by(gap) {
        let at = Timestamp::from_secs(1_800_000_000 + second)?;
        input.send_async(Request { customer: customer.to_owned(), at }).await?;
    }
    Ok(())
}

async fn serve(mut alert: impl FnMut(String)) -> Result<(), BoxError> {
    let (inputs, source) = sources::push_partitions::<Request>(2, 16);
    let (sink, alerts) = sinks::channel(16);
    let pipeline = Pipeline::new();
    pipeline
        .source(source)
        .timestamps(|request| request.at)
        .watermarks(WatermarkStrategy::monotonous())
        .key_by_ref(|request| &request.customer)
        .window(Tumbling::of(Duration::from_secs(60)))
        .aggregate(|a| a.count())
        .filter(|count| count.value > LIMIT_PER_MINUTE)
        .sink(sink);
    let job = pipeline.spawn()?;

    let customers = inputs.into_iter().zip([("calm", 10), ("busy", 2)]);
    let connections: Vec<_> =
        customers.map(|(input, (name, gap))| tokio::spawn(connection(input, name, gap))).collect();

    let mut alerts = alerts.into_stream();
    while let Some(count) = alerts.next().await {
        alert(format!("{}: {} sent {} requests", count.start, count.key, count.value));
    }
    job.join_async().await?;
    for connection in connections {
        connection.await??;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    serve(|alert| println!("{alert}")).await
}

#[cfg(test)]
mod tests;
