//! Runs every recorded scenario, and compares the answers with the recordings.

mod patterns;

use std::fs;
use std::path::Path;

use highwater_conformance::{Schedule, answer_all};
use serde_json::{Value, json};

/// Sorts the members that are multisets.
fn in_order(mut changes: Value) -> Value {
    for change in changes.as_array_mut().unwrap() {
        let lists = change.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut);
        lists.for_each(|list| list.sort_by_cached_key(Value::to_string));
    }
    changes
}

/// Returns how many scenarios the folder holds.
fn check_folder(name: &str, schedule: Schedule) -> usize {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios").join(name);
    let mut count = 0;
    for file in fs::read_dir(folder).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let mut scenario: Value = serde_json::from_str(line).unwrap();
            let expected = in_order(scenario["expect"].take());
            let mut answer = Vec::new();
            answer_all(scenario.to_string().as_bytes(), &mut answer, schedule).unwrap();
            let mut answer: Value = serde_json::from_slice(&answer).unwrap();
            assert_eq!(answer["name"], scenario["name"]);
            assert_eq!(
                in_order(answer["observed"].take()),
                expected,
                "{} with {schedule:?}",
                scenario["name"]
            );
            count += 1;
        }
    }
    count
}

#[test]
fn policies_behave_as_their_originals() {
    assert_eq!(check_folder("policies", Schedule::default()), 208);
}

#[test]
fn operators_agree_with_the_recordings_on_one_worker() {
    assert_eq!(check_folder("operators", Schedule::default()), 416);
}

#[test]
fn operators_agree_with_the_recordings_on_several_workers_in_random_order() {
    for (workers, seed) in [(2, 1), (3, 2), (5, 3)] {
        assert_eq!(
            check_folder(
                "operators",
                Schedule { workers, seed: Some(seed), ..Schedule::default() }
            ),
            416
        );
    }
}

const RESTARTING: Schedule = Schedule { workers: 1, seed: Some(4), restarts: true, spills: false };

#[test]
fn policies_are_the_same_with_a_restart_after_every_step() {
    assert_eq!(check_folder("policies", RESTARTING), 208);
}

#[test]
fn operators_are_the_same_with_a_restart_after_every_step() {
    assert_eq!(check_folder("operators", RESTARTING), 416);
}

#[test]
fn operators_are_the_same_with_their_state_on_disk() {
    for restarts in [false, true] {
        assert_eq!(
            check_folder("operators", Schedule { restarts, spills: true, ..RESTARTING }),
            416
        );
    }
}

#[test]
fn a_step_on_a_missing_or_ended_input_is_an_error() {
    for (input, problem) in
        [(0, "step 1: input 0 has already ended"), (2, "step 1: there is no input 2")]
    {
        let steps = json!([{ "input": 0, "status": "end" }, { "input": input, "watermark": 1 }]);
        let scenario =
            json!({ "name": "a", "inputs": 2, "operator": { "kind": "none" }, "steps": steps });
        let outcome = answer_all(scenario.to_string().as_bytes(), Vec::new(), Schedule::default());
        assert_eq!(outcome.unwrap_err().to_string(), format!("the scenario on line 1: {problem}"));
    }
}

#[test]
fn a_scenario_that_cannot_be_run_is_an_error_with_its_line() {
    let input = "\n{\"name\":\"a\",\"policy\":{\"kind\":\"guess\"},\"steps\":[]}\n";
    let error =
        answer_all(input.as_bytes(), Vec::new(), Schedule::default()).unwrap_err().to_string();
    assert!(error.contains("on line 2") && error.contains("guess"), "{error}");
}
