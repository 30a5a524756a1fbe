//! The loop that takes any family of scenario through its steps.

use highwater::testing::{TestJob, TestOutput};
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

    fn pipeline(
        &self,
        inputs: &Self::Inputs,
        output: &TestOutput<Value>,
    ) -> Result<Pipeline, BoxError>;

    /// Takes one step to its end, and says whether the output is to be looked at after it.
    fn take(step: &Self::Step, inputs: &Self::Inputs, job: &mut TestJob) -> Result<bool, BoxError>;
}

/// What one step changed.
#[derive(Serialize)]
pub struct Change {
    step: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    watermark: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle: Option<bool>,
}

pub fn drive<S: Scenario>(scenario: &S) -> Result<Vec<Change>, BoxError> {
    let (inputs, output) = (scenario.inputs(), TestOutput::new());
    let pipeline = scenario.pipeline(&inputs, &output)?.workers(1);
    let mut job = TestJob::builder().clock(scenario.start_time()?).start(pipeline)?;

    let (mut last_watermark, mut was_idle) = (None, false);
    let mut changes = Vec::new();
    for (number, step) in scenario.steps().iter().enumerate() {
        if !S::take(step, &inputs, &mut job).map_err(|error| format!("step {number}: {error}"))? {
            continue;
        }
        let watermark = changed(&mut last_watermark, output.watermark());
        let idle = changed(&mut was_idle, output.is_idle());
        if watermark.is_some() || idle.is_some() {
            changes.push(Change { step: number, watermark: watermark.map(to_json), idle });
        }
    }
    Ok(changes)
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
