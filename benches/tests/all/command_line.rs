//! What `workload` accepts and prints.

use highwater_benches::Run;

fn parse(line: &str) -> Result<Run, String> {
    Run::parse(&line.split_whitespace().map(String::from).collect::<Vec<_>>())
}

#[test]
fn a_run_is_reported_as_one_line_of_json() {
    let line = parse("session --workers 2 --records 0").unwrap().measure().unwrap();
    let start = r#"{"engine":"highwater","workload":"session","records":0,"workers":2,"seconds":"#;
    assert!(line.starts_with(start) && line.ends_with(r#","results":0,"checksum":"0"}"#), "{line}");
}

#[test]
fn bad_arguments_are_named() {
    for (line, problem) in [
        ("", "name a workload"),
        ("hopping", r#"there is no workload "hopping""#),
        ("session --fast", r#"there is no option "--fast""#),
        ("session --workers 1", "--records is missing"),
        ("session --records 1", "--workers is missing"),
        ("session --workers 0", r#"--workers takes a whole number above 0, but got "0""#),
        ("session --seed", r#"--seed takes a whole number, but got """#),
    ] {
        assert_eq!(parse(line).unwrap_err(), problem);
    }
}
