//! Serves a job's metrics to Prometheus, on the loopback interface only, until Ctrl-C.

#![expect(clippy::print_stderr, reason = "a command-line tool")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use clap::Parser;
use highwater::sources::{self, Source};
use highwater::{BoxError, Pipeline, Timestamp, Tumbling, WatermarkStrategy};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use metrics_util::MetricKindMask;

/// Counts made-up clicks, and serves the job's metrics at http://127.0.0.1:PORT/metrics.
#[derive(Parser)]
#[command(name = "prometheus", version)]
struct Args {
    /// The port to listen on, or 0 for any that is free
    #[arg(long, default_value = "9464")]
    port: u16,
}

/// Installs the recorder, and answers scrapes on a thread. Returns the address.
fn serve_metrics(port: u16) -> Result<std::net::SocketAddr, BoxError> {
    // The exporter's own listener would be open on every interface unless told otherwise.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| format!("cannot listen on port {port}: {error}; try another --port"))?;
    let address = listener.local_addr()?;
    let metrics = PrometheusBuilder::new()
        // Drops the series of partitions that have ended.
        .idle_timeout(MetricKindMask::ALL, Some(Duration::from_secs(60)))
        .install_recorder()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Err(error) = answer(&client, &metrics) {
                eprintln!("a scrape failed: {error}");
            }
        }
    });
    Ok(address)
}

/// Every path gives the metrics.
fn answer(mut client: &TcpStream, metrics: &PrometheusHandle) -> io::Result<()> {
    client.set_read_timeout(Some(Duration::from_secs(2)))?;
    client.set_write_timeout(Some(Duration::from_secs(2)))?;
    // Closing with the request unread would reset the connection.
    for line in BufReader::new(client.take(16 * 1024)).lines() {
        if line?.is_empty() {
            break;
        }
    }
    // Without the exporter's own server, upkeep is ours to do.
    metrics.run_upkeep();
    let body = metrics.render();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\nConnection: close";
    write!(client, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// A click is a page and a time in seconds.
fn count_clicks(clicks: impl Source<Item = (u8, i64)>) -> Pipeline {
    let pipeline = Pipeline::new();
    pipeline
        .source(clicks)
        .id("clicks")
        .try_timestamps(|click| Ok(Timestamp::from_secs(click.1)?))
        .watermarks(WatermarkStrategy::monotonous())
        .key_by(|click| click.0)
        .window(Tumbling::of(Duration::from_secs(10)))
        .aggregate(|a| a.count())
        .id("counts")
        .discard();
    pipeline
}

fn main() -> Result<(), BoxError> {
    eprintln!("serving http://{}/metrics", serve_metrics(Args::parse().port)?);
    let (input, source) = sources::push(64);
    let job = count_clicks(source).spawn()?;
    for page in (0..5).cycle() {
        let now = std::time::UNIX_EPOCH.elapsed()?.as_secs().try_into()?;
        if input.send((page, now)).is_err() {
            break;
        }
        thread::sleep(Duration::from_millis(50));
    }
    job.join()?;
    Ok(())
}

#[cfg(test)]
mod tests;
