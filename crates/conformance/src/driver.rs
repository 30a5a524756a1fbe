//! The loop that takes any family of scenario through its steps.

use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{BoxError, Pipeline, Timestamp, Watermark};
use serde::Serialize;
use serde_json::Value;

/// A pipeline, and steps to take on it.
pub trait Scenario {
    /// The test inputs. They and the outputs outlive any one job.
    type Inputs;
    type Step;

    fn inputs(&self) -> Self::Inputs;

    fn steps(&self) -> &[Self::Step];

    /// The wall clock at the start.
    fn start_time(&self) -> Result<Timestamp, BoxError>;

    /// Whether each result shows its timestamp as a member `ts`.
    fn reports_timestamps(&self) -> bool {
        false
    }

    fn pipeline(&self, inputs: &Self::Inputs, outputs: &Outputs) -> Result<Pipeline, BoxError>;

    /// Takes one step to its end, and says whether the output is to be looked at after it.
    fn take(step: &Self::Step, inputs: &Self::Inputs, job: &mut TestJob) -> Result<bool, BoxError>;
}

/// The sinks of a scenario's pipeline. The watermark is read at `results`.
#[derive(Default)]
pub struct Outputs {
    pub results: TestOutput<Value>,
    pub late: TestOutput<Value>,
}

/// How a scenario's job is simulated. No answer may depend on it.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// How many workers.
    pub workers: usize,
    /// With a seed, tasks run in a random order.
    pub seed: Option<u64>,
    /// Whether to take a checkpoint after every step, and restore it at another number of workers.
    pub restarts: bool,
    /// Whether to keep all state on disk.
    pub spills: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { workers: 1, seed: None, restarts: false, spills: false }
    }
}

/// What one step changed.
#[derive(Serialize)]
pub struct Change {
    step: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    watermark: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    late: Vec<Value>,
}

pub fn drive<S: Scenario>(scenario: &S, schedule: Schedule) -> Result<Vec<Change>, BoxError> {
    let (inputs, outputs) = (scenario.inputs(), Outputs::default());
    let storage = TestStorage::new();
    let start = |restarts: usize, now| -> Result<TestJob, BoxError> {
        let workers = if restarts == 0 {
            schedule.workers
        } else {
            (schedule.workers + restarts - 1) % 4 + 1
        };
        let mut pipeline = scenario.pipeline(&inputs, &outputs)?.workers(workers);
        if schedule.spills {
            pipeline = pipeline.memory(0);
        }
        if schedule.restarts {
            pipeline = pipeline.checkpoints(storage.checkpoints());
        }
        let builder = schedule
            .seed
            .into_iter()
            .fold(TestJob::builder(), |b, seed| b.seed(seed + restarts as u64));
        Ok(builder.clock(now).start(pipeline)?)
    };
    let mut job = start(0, scenario.start_time()?)?;

    let (mut last_watermark, mut was_idle) = (None, false);
    let mut changes = Vec::new();
    for (number, step) in scenario.steps().iter().enumerate() {
        let is_observed =
            S::take(step, &inputs, &mut job).map_err(|error| format!("step {number}: {error}"))?;
        if schedule.restarts {
            job.checkpoint()?;
            let (now, saved) = (job.now(), job.report().last_checkpoint());
            drop(job);
            job = start(number + 1, now)?;
            if saved.is_none() || job.report().restored_from() != saved {
                return Err(format!("step {number}: its checkpoint was not restored").into());
            }
            job.poll()?;
        }
        if !is_observed {
            continue;
        }
        let watermark = changed(&mut last_watermark, outputs.results.watermark()).map(to_json);
        let idle = changed(&mut was_idle, outputs.results.is_idle());
        let (results, late) = (take_results(scenario, &outputs), outputs.late.take());
        if watermark.is_some() || idle.is_some() || !results.is_empty() || !late.is_empty() {
            changes.push(Change { step: number, watermark, idle, results, late });
        }
    }
    Ok(changes)
}

fn take_results(scenario: &impl Scenario, outputs: &Outputs) -> Vec<Value> {
    let complete = |(ts, mut result): (Option<Timestamp>, Value)| {
        if scenario.reports_timestamps() {
            result["ts"] = ts.map(Timestamp::as_millis).into();
        }
        result
    };
    outputs.results.take_with_timestamps().into_iter().map(complete).collect()
}

fn changed<V: Copy + PartialEq>(last: &mut V, value: V) -> Option<V> {
    (std::mem::replace(last, value) != value).then_some(value)
}

fn to_json(watermark: Option<Watermark>) -> Value {
    match watermark.map(Watermark::timestamp) {
        Some(Some(time)) => time.as_millis().into(),
        Some(None) => "end".into(),
        None => Value::Null,
    }
}
