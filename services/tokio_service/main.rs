//! A pipeline inside an HTTP service. It takes events, and answers with each user's running total.
//!
//! An event is acknowledged once a checkpoint covers it. A client that hears nothing sends it again, and
//! its `id` keeps it from counting twice.

#![expect(clippy::print_stderr, reason = "a command-line tool")]

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::Parser;
use highwater::sources::{self, PushHandle};
use highwater::{BoxError, Checkpoints, JobHandle, Pipeline, StateQuery, TimeToLive};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

/// Serves POST /events, GET /users/USER, the job's page at / and its metrics at /metrics, on 127.0.0.1.
#[derive(Parser)]
#[command(name = "tokio_service", version)]
struct Args {
    /// The port to listen on, or 0 for any that is free
    #[arg(long, default_value = "8080")]
    port: u16,

    /// Where the totals are kept
    #[arg(long, value_name = "DIR", default_value = "tokio_service.checkpoints")]
    checkpoint_dir: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    /// Events with the same user and id within a day count once.
    id: String,
    user: String,
    amount: i32,
}

#[derive(Serialize)]
struct Total {
    events: u64,
    total: i64,
}

#[derive(Clone)]
struct Service {
    input: PushHandle<Event>,
    job: JobHandle,
    totals: StateQuery<String, (u64, i64)>,
}

type Reply<T> = Result<T, (StatusCode, String)>;

fn unavailable(why: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}

async fn take_event(State(service): State<Service>, Json(event): Json<Event>) -> Reply<StatusCode> {
    let number = service.input.send_async(event).await.map_err(unavailable)?;
    service.job.request_checkpoint();
    service.input.wait_for_checkpoint(number).await.map_err(unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn user_total(
    State(service): State<Service>,
    Path(user): Path<String>,
) -> Reply<Json<Total>> {
    let (events, total) =
        service.totals.get_async(user).await.map_err(unavailable)?.unwrap_or_default();
    Ok(Json(Total { events, total }))
}

async fn serve(args: Args) -> Result<(), BoxError> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener
        .map_err(|why| format!("cannot listen on port {}: {why}; try another --port", args.port))?;
    let metrics = PrometheusBuilder::new().install_recorder()?;

    let (input, source) = sources::push::<Event>(1024);
    // A checkpoint that an event asks for may just miss it, so others follow soon.
    let checkpoints = Checkpoints::new(args.checkpoint_dir).every(Duration::from_millis(200));
    let pipeline = Pipeline::new().checkpoints(checkpoints);
    pipeline
        .source(source)
        .id("events")
        .key_by(|event| (event.user.clone(), event.id.clone()))
        .process_expiring(
            TimeToLive::ProcessingTime(Duration::from_secs(86_400)),
            |seen, event, cx| {
                if seen.replace(true).is_none() {
                    cx.emit(event);
                }
                Ok(())
            },
        )
        .id("ids")
        .key_by_ref(|event| &event.user)
        .queryable()
        .running()
        .aggregate(|a| (a.count(), a.sum(|event| i64::from(event.amount))))
        .id("totals")
        .discard();
    let job = pipeline.spawn()?;
    let handle = job.handle().clone();

    let routes = Router::new()
        .route("/events", post(take_event))
        .route("/users/{user}", get(user_total))
        .route("/", get(async |State(it): State<Service>| Html(it.job.snapshot().to_html())))
        .route(
            "/metrics",
            get(async move || {
                metrics.run_upkeep();
                metrics.render()
            }),
        )
        .with_state(Service { input, totals: handle.state("totals")?, job: handle.clone() });
    eprintln!("serving http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| handle.request_stop()) });
    job.join_async().await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    serve(Args::parse()).await
}
