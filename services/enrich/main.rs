//! Looks each record's key up in an HTTP API, many at a time, and writes the replies in order.

#![expect(clippy::print_stderr, reason = "a command-line tool")]

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use clap::Parser;
use highwater::sinks::JsonLines;
use highwater::sources::Files;
use highwater::{BoxError, Checkpoints, Pipeline};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::value::RawValue;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LONGEST_REPLY: usize = 16 << 20;

/// For each record of FILE, in order, writes {"key":…,"value":…} with the JSON that URL replies.
#[derive(Parser)]
#[command(name = "enrich", version)]
struct Args {
    /// CSV, JSON Lines or an access log, or - for standard input
    file: PathBuf,

    /// The field to look up
    #[arg(long, value_name = "FIELD")]
    key: String,

    /// Where to look, as in 'http://HOST/users/{key}'
    #[arg(long, value_parser = template)]
    url: String,

    /// How many calls may be in flight
    #[arg(long, value_name = "N", default_value = "16")]
    concurrency: usize,

    /// How many seconds a call may take before it is made again
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    timeout: u64,

    /// Keep checkpoints here, and go on from the latest
    #[arg(long, value_name = "DIR", requires = "output")]
    checkpoint_dir: Option<PathBuf>,

    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// A key in the host's name would let the records choose the server.
fn template(url: &str) -> Result<String, &'static str> {
    let after_host = url.strip_prefix("http://").and_then(|rest| rest.split_once(['/', '?']));
    match after_host {
        Some((host, rest)) if !host.contains('{') && rest.contains("{key}") => Ok(url.into()),
        _ => Err("expected http://HOST/ and then a path or a query with {key} in it"),
    }
}

#[derive(Serialize)]
struct Row {
    key: String,
    value: Box<RawValue>,
}

/// A failure that another call would repeat.
#[derive(Debug)]
struct Lasting(String);

impl fmt::Display for Lasting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lasting {}

async fn look_up(
    client: Client<HttpConnector, Empty<Bytes>>,
    url: String,
    key: String,
) -> Result<Row, BoxError> {
    let lasting = |why: &dyn fmt::Display| Lasting(format!("for the key {key:?}, {why}"));
    // Servers read these as steps through the path, even when they are encoded.
    if [".", ".."].contains(&&*key)
        && url.split('?').next().is_some_and(|path| path.split('/').any(|it| it == "{key}"))
    {
        return Err(lasting(&"the address would lead elsewhere; put {key} in the query").into());
    }
    let url = url.replace("{key}", &utf8_percent_encode(&key, RESERVED).to_string());
    let reply = client.get(url.parse::<Uri>().map_err(|why| lasting(&why))?).await?;
    let status = reply.status();
    let body = Limited::new(reply.into_body(), LONGEST_REPLY).collect().await?.to_bytes();
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Err(format!("for the key {key:?}, the server replied {status}").into());
    } else if !status.is_success() {
        return Err(lasting(&format_args!("the server replied {status}")).into());
    }
    // The reply's own text keeps every digit. In JSON, a line break can only be spacing.
    let json = serde_json::from_slice::<&RawValue>(&body)
        .map_err(|why| lasting(&format_args!("the reply is not JSON: {why}")))?;
    let value = RawValue::from_string(json.get().replace(['\r', '\n'], ""))?;
    Ok(Row { key, value })
}

async fn enrich(args: Args) -> Result<(), BoxError> {
    let mut pipeline = Pipeline::new().workers(1);
    if let Some(directory) = &args.checkpoint_dir {
        let checkpoints = Checkpoints::new(directory).every(Duration::from_millis(500));
        pipeline = pipeline.checkpoints(checkpoints.require_same("--key", &args.key));
    }
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let runtime = tokio::runtime::Handle::current();
    let rows = pipeline
        .source(Files::new(&args.file).fields([&args.key], |[key]| Ok(key.key()?.to_owned())))
        .id("records")
        .map_async(move |key| look_up(client.clone(), args.url.clone(), key))
        .in_runtime(move |work| {
            let _inside = runtime.enter();
            work();
        })
        .concurrency(args.concurrency)
        .timeout(Duration::from_secs(args.timeout))
        .retries(8, Duration::from_millis(50))
        .retry_if(|error| !error.is::<Lasting>())
        .results()
        .id("lookups");
    match (args.output, args.checkpoint_dir) {
        (Some(path), Some(_)) => rows.sink_exactly_once(JsonLines::create(path)).id("output"),
        (Some(path), None) => rows.sink(JsonLines::create(path)),
        (None, _) => rows.sink(JsonLines::new(std::io::stdout())),
    };
    pipeline.spawn()?.join_async().await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    enrich(Args::parse()).await.map_or_else(
        |error| {
            eprintln!("enrich: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
