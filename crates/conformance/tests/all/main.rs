//! Runs every recorded scenario, and compares the answers with the recordings.

use std::fs;
use std::path::Path;

use highwater_conformance::answer_all;
use serde_json::Value;

/// Returns how many scenarios the folder holds.
fn check_folder(name: &str) -> usize {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios").join(name);
    let mut count = 0;
    for file in fs::read_dir(folder).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let mut scenario: Value = serde_json::from_str(line).unwrap();
            let expected = scenario["expect"].take();
            let mut answer = Vec::new();
            answer_all(scenario.to_string().as_bytes(), &mut answer).unwrap();
            let answer: Value = serde_json::from_slice(&answer).unwrap();
            assert_eq!(answer["name"], scenario["name"]);
            assert_eq!(answer["observed"], expected, "{}", scenario["name"]);
            count += 1;
        }
    }
    count
}

#[test]
fn policies_behave_as_their_originals() {
    assert_eq!(check_folder("policies"), 208);
}

#[test]
fn a_scenario_that_cannot_be_run_is_an_error_with_its_line() {
    let input = "\n{\"name\":\"a\",\"policy\":{\"kind\":\"guess\"},\"steps\":[]}\n";
    let error = answer_all(input.as_bytes(), Vec::new()).unwrap_err().to_string();
    assert!(error.contains("on line 2") && error.contains("guess"), "{error}");
}
