//! Runs the app's pipeline on its sample.

use super::*;

#[test]
fn the_sample_gives_a_bar_for_each_symbol_and_minute() {
    let expected = [
        r#"{"symbol":"ACME","start":"2024-03-11T09:30:00Z","trades":2,"open":100.5,"high":101.0,"low":100.5,"close":101.0,"above_quote":0.0,"average":101.0}"#,
        r#"{"symbol":"BOLT","start":"2024-03-11T09:30:00Z","trades":1,"open":20.0,"high":20.0,"low":20.0,"close":20.0,"above_quote":null,"average":20.0}"#,
        r#"{"symbol":"ACME","start":"2024-03-11T09:31:00Z","trades":0,"open":101.0,"high":101.0,"low":101.0,"close":101.0,"above_quote":null,"average":101.0}"#,
        r#"{"symbol":"BOLT","start":"2024-03-11T09:31:00Z","trades":0,"open":20.0,"high":20.0,"low":20.0,"close":20.0,"above_quote":null,"average":20.0}"#,
        r#"{"symbol":"ACME","start":"2024-03-11T09:32:00Z","trades":1,"open":104.0,"high":104.0,"low":104.0,"close":104.0,"above_quote":2.5,"average":102.0}"#,
        r#"{"symbol":"BOLT","start":"2024-03-11T09:32:00Z","trades":0,"open":20.0,"high":20.0,"low":20.0,"close":20.0,"above_quote":null,"average":20.0}"#,
    ];
    for flags in [["--workers", "1"], ["--workers", "8"], ["--lag", "5s"]] {
        let output = tempfile::NamedTempFile::new().unwrap();
        let args = Args::parse_from([&["trades"], &flags[..]].concat());
        bars(&args, output.reopen().unwrap()).run().unwrap();
        assert_eq!(Vec::from_iter(std::fs::read_to_string(output).unwrap().lines()), expected);
    }
}
