//! Runs the app's pipeline on its sample, and checks what a word is.

use super::*;

#[test]
fn the_sample_gives_the_same_counts_on_any_number_of_workers() {
    let row = |(hour, word, count): (u8, &str, u8)| {
        let [start, end] = [hour, hour + 1].map(|hour| format!("2024-03-09T{hour:02}:00:00Z"));
        format!(r#"{{"start":"{start}","end":"{end}","word":"{word}","count":{count}}}"#) + "\n"
    };
    let expected = [
        (9, "fast", 1),
        (9, "haute", 1),
        (9, "marée", 1),
        (9, "rising", 3),
        (9, "slack", 1),
        (9, "tide", 1),
        (10, "falling", 1),
        (10, "high", 1),
        (10, "tide", 2),
    ];
    for workers in ["1", "2", "8"] {
        let output = tempfile::NamedTempFile::new().unwrap();
        let args = Args::parse_from(["word_count", "--workers", workers]);
        let report = word_count(&args, output.reopen().unwrap()).run().unwrap();
        assert_eq!(std::fs::read_to_string(output).unwrap(), expected.map(row).concat());
        assert_eq!([report.read(), report.late(), report.unreadable()], [6, 0, 0]);
    }
}

#[test]
fn words_are_split_before_they_are_lower_cased() {
    let found: Vec<_> = words("İz, ΟΔΟΣ--it's_42".into()).collect();
    assert_eq!(found, ["i\u{307}z", "οδος", "it", "s", "42"]);
}

#[test]
fn marks_continue_a_word_and_both_spellings_of_an_accent_are_one() {
    let found: Vec<_> = words("cafe\u{301} CAFÉ हिन्दी \u{301}x q\u{323}\u{307}".into()).collect();
    assert_eq!(found, ["café", "café", "हिन्दी", "x", "q\u{323}\u{307}"]);
}

#[test]
fn without_a_time_field_plain_lines_are_counted_as_they_are_read() {
    let [input, output] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&input, "High tide\n\nlow tide").unwrap();
    // A window of a century, so that the run does not straddle two.
    let args = Args::parse_from(["word_count", input.path().to_str().unwrap(), "--window=36525d"]);
    let report = word_count(&args, output.reopen().unwrap()).run().unwrap();

    let rows = std::fs::read_to_string(output).unwrap();
    let counts: Vec<_> = rows.lines().map(|row| row.split_once(r#""word":"#).unwrap().1).collect();
    assert_eq!(counts, [r#""high","count":1}"#, r#""low","count":1}"#, r#""tide","count":2}"#]);
    assert_eq!([report.read(), report.late(), report.unreadable()], [3, 0, 0]);
}

#[test]
fn the_field_names_come_together() {
    assert!(Args::try_parse_from(["word_count", "a.csv", "--text", "x"]).is_err());
    assert!(Args::try_parse_from(["word_count", "a.csv", "--time", "t"]).is_err());
    assert!(Args::try_parse_from(["word_count", "a.csv", "--time", "t", "--text", "x"]).is_ok());
}
