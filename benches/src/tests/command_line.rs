//! What `workload` accepts and prints.

use crate::Run;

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

#[cfg(not(feature = "cluster"))]
#[test]
fn hosts_need_the_feature() {
    let problem = parse("session --hosts a:1,b:1").unwrap_err();
    assert_eq!(problem, "--hosts needs a build with --features cluster");
}

#[cfg(feature = "cluster")]
#[test]
fn two_processes_share_the_results_of_one() {
    use serde_json::Value;

    let run = |options: String| {
        let run = parse(&format!("tumbling --records 300000 --workers 1 {options}")).unwrap();
        let line = crate::in_time(move || run.measure()).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()
    };
    let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = listeners.map(|listener| listener.local_addr().unwrap().to_string()).join(",");
    let members = [0, 1].map(|process| format!("--hosts {hosts} --process {process}"));
    let members = members.map(|options| std::thread::spawn(move || run(options)));
    let lines = members.map(|member| member.join().unwrap());

    let checksum = |line: &Value| line["checksum"].as_str().unwrap().parse::<u64>().unwrap();
    assert_eq!(checksum(&lines[0]).wrapping_add(checksum(&lines[1])), checksum(&run("".into())));
    assert!(lines.iter().all(|line| line["sent_bytes"].as_u64() > Some(0)), "{lines:?}");
    let problem = parse("session --records 1 --workers 1 --process 0").unwrap_err();
    assert_eq!(problem, "--hosts and --process go together");
}
