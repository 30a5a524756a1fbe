//! Each form and option of [`TimeOptions`], and a fuzzer.

use std::sync::Mutex;

use super::EpochUnit::*;
use super::*;

#[track_caller]
fn reads(options: &TimeOptions, text: &str, expected: &str) {
    assert_eq!(options.parse(text).map(|at| at.to_string()), Ok(expected.to_owned()), "{text}");
}

#[track_caller]
fn refuses(options: &TimeOptions, text: &str, reason: &str) {
    let error = options.parse(text).expect_err(text).to_string();
    assert!(error.contains(reason) && error.contains(text), "{error}");
}

fn in_zone(name: &str) -> TimeOptions {
    TimeOptions::new().zone(name).unwrap()
}

fn in_format(format: &str) -> TimeOptions {
    TimeOptions::new().format(format).unwrap()
}

const SPELLINGS: &[&str] = &[
    "2024-02-29t17:30:00z",
    "2024-02-29 17:30:00",
    "2024-02-29T17:30:00.0000000009",
    "2024-02-29 17:30:00,000",
    "2024-02-29T17:30",
    "2024-02-29T17:30Z",
    "2024-03-01T03:00:00+0930",
    "2024-02-29 18:30:00+01",
    "2024-02-29 18:30 +01:00",
    "2024-02-29 17:30:00 UTC",
    "2024-02-29 18:30:00 UTC+01:00",
    "2024-02-29 18:30:00 +0100 CET",
    "2024-02-29T18:30:00+01:00[Europe/Berlin]",
    "20240229T173000Z",
    "20240229T1830+01",
    "20240229_173000.000",
    "2024/02/29 17:30:00",
    "2024.2.29 5:30 pm",
    "2024-Feb-29 17:30",
    " \t2024-02-29T17:30:00Z \r\n",
    "29 February 2024 17:30",
    "29th Feb. 2024, 17:30",
    "29-FEB-2024 17:30:00",
    "February 29, 2024 at 5:30\u{202F}PM",
    "Thursday, Feb 29th 2024 05:30:00 PM",
    "Thu Feb 29 17:30:00 2024",
    "Thu Feb 29 17:30:00 UTC 2024",
    "Thu Feb 29 18:30:00 +0100 2024",
    "Thu Feb 29 2024 18:30:00 GMT+0100 (Central European Standard Time)",
    "Thu, 29 Feb 2024 17:30:00 GMT",
    "Thu, 29 Feb 2024 09:30:00 -0800 (PST)",
    "Fri,  1 Mar 2024 00:30 +0700",
    "Thu, 29 Feb 24 17:30:00 -0000",
    "29 Feb 2024 12:30 EST",
    "29/Feb/2024:17:30:00",
    "29/Feb/2024:10:30:00 -0700",
];

#[test]
fn every_spelling_gives_the_same_instant() {
    for text in SPELLINGS {
        reads(&TimeOptions::new(), text, "2024-02-29T17:30:00Z");
    }
}

#[test]
fn dates_fractions_noon_and_leap_seconds() {
    for (text, expected) in [
        ("2024-03-09", "2024-03-09T00:00:00Z"),
        ("2024/03/09", "2024-03-09T00:00:00Z"),
        ("Sept 9, 2024", "2024-09-09T00:00:00Z"),
        ("2024-03-09 17:30:00,25", "2024-03-09T17:30:00.25Z"),
        ("2024-03-09 12:05 AM", "2024-03-09T00:05:00Z"),
        ("2024-03-09 12:05 PM", "2024-03-09T12:05:00Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
        ("2017-01-01T05:29:60+05:30", "2016-12-31T23:59:59Z"),
    ] {
        assert_eq!(TimeOptions::new().parse(text), Ok(expected.parse().unwrap()), "{text}");
    }
}

#[test]
fn agrees_with_jiff_over_the_whole_range() {
    let mut rng = fastrand::Rng::with_seed(1);
    let random: Vec<i64> = (0..2_000).map(|_| rng.i64(..)).collect();
    for nanos in random.into_iter().chain([i64::MIN, -1, 0, i64::MAX]) {
        let time = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap();
        let zone = jiff::tz::Offset::from_seconds(rng.i32(-1439..1440) * 60).unwrap();
        let zoned = time.to_zoned_datetime(TimeZone::fixed(zone));
        let others =
            ["%a, %d %b %Y %T%.f %z", "%Y%m%dT%H%M%S%.f%z", "%B %e, %Y %I:%M:%S%.f %p %:z"]
                .map(|format| jiff::fmt::strtime::format(format, &zoned).unwrap());
        for text in
            [time.to_string(), time.display_with_offset(zone).to_string()].iter().chain(&others)
        {
            assert_eq!(TimeOptions::new().parse(text), Ok(Timestamp::from_nanos(nanos)), "{text}");
        }
    }
}

#[test]
fn what_is_not_a_time_is_refused_with_the_reason() {
    for (text, reason) in [
        ("", "expected RFC 3339"),
        ("17:30:00", "expected RFC 3339"),
        ("2024-03/09", "expected RFC 3339"),
        ("2024-03-09T17:30:00.Z", "expected RFC 3339"),
        ("2024-03-09T17:30.5", "expected RFC 3339"),
        ("2024-03-09T17:30:00 PM", "no such date or time"),
        ("2024-03-09T05:30:00+01:00 PM", "expected RFC 3339"),
        ("2024-03-09T17:30:00+24:00", "expected RFC 3339"),
        ("09/Mrz/2024:17:30:00", "expected RFC 3339"),
        ("09 Mar 24", "TimeOptions::format"),
        ("Mar  9 17:30:00", "TimeOptions::format"),
        ("Sat, 9 Mar 17:30:00", "TimeOptions::format"),
        ("2024-03-09 17:30:00 CST", "abbreviation"),
        ("Sat Mar  9 17:30:00 IST 2024", "abbreviation"),
        ("Fri, 09 Mar 2024 17:30:00 GMT", "another day of the week"),
        ("1700000000", "TimeOptions::epoch_unit"),
        ("20240309", "TimeOptions::format"),
        ("2100-02-29T00:00:00Z", "no such date"),
        ("2024-13-01T00:00:00Z", "no such date"),
        ("2024-03-00T00:00:00Z", "no such date"),
        ("2024-03-09T24:00:00Z", "no such date"),
        ("2024-03-09T17:30:60Z", "no such date"),
        ("0000-01-01T00:00:00Z", "1677 to 2262"),
        ("9999-12-31T23:59:59Z", "1677 to 2262"),
    ] {
        refuses(&TimeOptions::new(), text, reason);
    }
}

#[test]
fn the_order_of_day_and_month_is_never_guessed() {
    for text in ["03/04/2024", "13/04/2024 10:00", "3.4.2024", "03-04-24", "24/03/04"] {
        let reason = "never guessed; give a time format (TimeOptions::format)";
        refuses(&TimeOptions::new().infer_epoch_unit(|_| ()), text, reason);
    }
    reads(&in_format("%d/%m/%Y"), "03/04/2024", "2024-04-03T00:00:00Z");
    reads(&in_format("%m/%d/%Y"), " 3/4/2024 ", "2024-03-04T00:00:00Z");
}

#[test]
fn epoch_numbers_are_exact() {
    for (unit, text, nanos) in [
        (Seconds, "1710005400.123456789", 1_710_005_400_123_456_789),
        (Seconds, "1.710005400123456789E+9", 1_710_005_400_123_456_789),
        (Seconds, " 17100054e2 ", 1_710_005_400_000_000_000),
        (Seconds, "20240309", 20_240_309_000_000_000),
        (Seconds, "-1.5", -1_500_000_000),
        (Seconds, "-0.0000000001", -1),
        (Seconds, "0e99999999999999999999", 0),
        (Seconds, "1e-99999999999999999999", 0),
        (Milliseconds, "1710005400123.5", 1_710_005_400_123_500_000),
        (Microseconds, "+0001710005400123456", 1_710_005_400_123_456_000),
        (Nanoseconds, "9223372036854775807.9", i64::MAX),
        (Nanoseconds, "-9223372036854775808", i64::MIN),
    ] {
        let read = TimeOptions::new().epoch_unit(unit).parse(text);
        assert_eq!(read, Ok(Timestamp::from_nanos(nanos)), "{text}");
    }
    let seconds = TimeOptions::new().epoch_unit(Seconds);
    for text in ["1710005400000", "9223372037", "1e99999999999999999999"] {
        refuses(&seconds, text, "as seconds it lies outside");
    }
    for text in ["1e", "1.", "-", "NaN", "1,710", "0x10", "true"] {
        refuses(&seconds, text, "expected RFC 3339");
    }
    reads(&seconds, "2024-03-09", "2024-03-09T00:00:00Z");
}

#[test]
fn the_quick_reading_of_digits_agrees_with_the_general_one() {
    let fixed =
        [Seconds, Milliseconds, Nanoseconds].map(|unit| TimeOptions::new().epoch_unit(unit));
    let others = [TimeOptions::new(), TimeOptions::new().infer_epoch_unit(|_| ())];
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..3_000 {
        let text: Vec<u8> = (0..rng.usize(..22)).map(|_| rng.u8(b'0'..=b'9')).collect();
        for options in fixed.iter().chain(&others) {
            assert_eq!(options.parse_bytes(&text), options.parse_any_form(&text));
        }
    }
}

#[test]
fn each_inferred_unit_is_told_once_among_all_clones() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = told.clone();
    let options = TimeOptions::new().infer_epoch_unit(move |unit| log.lock().unwrap().push(unit));
    refuses(&options, "1e30", "in no unit");
    for text in ["20240309", "202403091730", "20240309173000"] {
        refuses(&options, text, "a date or a time since the epoch");
    }
    for text in ["1710005400000", "1710005400", "1.7100054e12", "17100054e8", "0.17100054e19"] {
        reads(&options.clone(), text, "2024-03-09T17:30:00Z");
    }
    reads(&options, "315532800000", "1980-01-01T00:00:00Z");
    assert_eq!(*told.lock().unwrap(), [Milliseconds, Seconds, Microseconds, Nanoseconds]);
}

#[test]
fn an_unlikely_epoch_time_is_refused_with_the_option_that_reads_it() {
    let inferred = TimeOptions::new().infer_epoch_unit(|_| ());
    for (text, format) in [
        ("2024010106", "%Y%m%d%H"),
        ("2401010630", "%y%m%d%H%M"),
        ("061320", "%m%d%y"),
        ("19991231", "%Y%m%d"),
        ("20240101063000250", "%Y%m%d%H%M%S%f"),
    ] {
        refuses(&inferred, text, &format!("(TimeOptions::format) such as {format:?}"));
        assert!(in_format(format).parse(text).is_ok(), "{text}");
    }
    refuses(&inferred, "45292.25", "(TimeOptions::epoch_unit) as spreadsheet days");
    for text in ["0", "17", "3.5", "-1710005400", "01710005400", "13062020", "240101063000"] {
        refuses(&inferred, text, "TimeOptions::epoch_unit");
    }
    reads(&inferred, "2000000000", "2033-05-18T03:33:20Z");
}

#[test]
fn spreadsheet_days_are_local_and_round_as_their_digits_allow() {
    let days = in_zone("Europe/Berlin").epoch_unit(SpreadsheetDays);
    for (text, expected) in [
        ("45292", "2023-12-31T23:00:00Z"),
        ("45474,25", "2024-07-01T04:00:00Z"),
        ("45292.04167", "2024-01-01T00:00:00Z"),
        ("45292.041666666664", "2024-01-01T00:00:00Z"),
        ("45292.04166956018", "2024-01-01T00:00:00.25Z"),
    ] {
        assert_eq!(days.parse(text), Ok(expected.parse().unwrap()), "{text}");
    }
    for text in ["0.5", "60", "-1", "1710005400"] {
        refuses(&days, text, "spreadsheet days run from");
    }
    refuses(&days, "45382.1", "skipped");
}

#[test]
fn a_date_and_a_time_of_day_are_read_together() {
    let berlin = in_zone("Europe/Berlin");
    let days = berlin.clone().epoch_unit(SpreadsheetDays);
    for (options, date, clock) in [
        (&berlin, "2024-03-09", "18:30:00"),
        (&berlin, "March 9, 2024 ", " 6:30 PM"),
        (&berlin, "2024-03-09 00:00:00", "17:30Z"),
        (&berlin, "20240309", "183000"),
        (&in_format("%d/%m/%Y %H.%M"), "09/03/2024", "17.30"),
        (&days, "45360", "18:30"),
        (&days, "45360", "0.770833333"),
    ] {
        let time = options.parse_pair(date.as_bytes(), clock.as_bytes());
        assert_eq!(time, Ok("2024-03-09T17:30:00Z".parse().unwrap()), "{date} {clock}");
    }
    assert!(berlin.parse_pair(b"2024-03-09 10:00:00", b"18:30").is_err());
    assert!(days.parse_pair(b"45360.5", b"18:30").is_err());
}

#[test]
fn a_format_is_the_only_form_read() {
    let options = in_format("%Y-%d-%m %T").epoch_unit(Seconds);
    reads(&options, "2024-03-04 10:00:00", "2024-04-03T10:00:00Z");
    for text in ["2024-03-24 10:00:00", "2024-03-04 10:00:00 x", "1710005400"] {
        refuses(&options, text, "does not fit the time format \"%Y-%d-%m %T\"");
    }
    for (format, text, expected) in [
        ("%Y%m%d%H%M%S", "20240309173000", "2024-03-09T17:30:00Z"),
        ("%D %I:%M %p %z", "03/09/24 06:30 PM +0100", "2024-03-09T17:30:00Z"),
        ("%Y.%j %T%.f %Q", "2024.069 18:30:00.5 Europe/Berlin", "2024-03-09T17:30:00.5Z"),
        ("%s%.f", "1710005400.5", "2024-03-09T17:30:00.5Z"),
        ("%s%.f", "-0.5", "1969-12-31T23:59:59.5Z"),
    ] {
        assert_eq!(in_format(format).parse(text), Ok(expected.parse().unwrap()), "{text}");
    }
}

#[test]
fn a_bad_format_or_zone_is_refused_when_it_is_set() {
    for format in [
        "",
        "%",
        "%F %!",
        "YYYY-MM-DD",
        "%T",
        "%b %d %T",
        "%F %T %Z",
        "%F %I:%M",
        "%F %H:%m",
        "%F %M",
        "%F %H:%M:%s",
        "%Y%m%d%H%M%-s",
    ] {
        let error = TimeOptions::new().format(format).expect_err(format).to_string();
        assert!(error.contains(&format!("time format {format:?}")), "{error}");
    }
    for zone in ["", "Europe/Berlim", "Etc/Unknown", "+01:00"] {
        let error = TimeOptions::new().zone(zone).expect_err(zone).to_string();
        assert!(error.contains(&format!("no time zone {zone:?}")), "{error}");
    }
}

#[test]
fn a_zone_applies_only_to_times_without_an_offset() {
    let berlin = in_zone("Europe/Berlin").epoch_unit(Seconds);
    for text in ["2024-03-09T18:30:00", "09/Mar/2024:18:30:00", "2024-03-09 17:30Z", "1710005400"] {
        reads(&berlin, text, "2024-03-09T17:30:00Z");
    }
    reads(&berlin, "2024-07-01", "2024-06-30T22:00:00Z");
}

#[test]
fn a_skipped_time_is_refused_and_a_repeated_one_needs_a_choice() {
    let named_in_text = (in_format("%F %T %Q"), " Europe/Berlin");
    let with_format = (in_zone("Europe/Berlin").format("%F %T").unwrap(), "");
    for (options, zone) in [(in_zone("Europe/Berlin"), ""), with_format, named_in_text] {
        let [skipped, repeated] =
            ["03-31", "10-27"].map(|day| format!("2024-{day} 02:30:00{zone}"));
        refuses(&options, &repeated, "TimeOptions::repeated_time");
        for (choice, expected) in [
            (RepeatedTime::Earlier, "2024-10-27T00:30:00Z"),
            (RepeatedTime::Later, "2024-10-27T01:30:00Z"),
        ] {
            let options = options.clone().repeated_time(choice);
            reads(&options, &repeated, expected);
            refuses(&options, &skipped, "Europe/Berlin skipped");
        }
    }
}

#[test]
fn a_date_is_its_first_instant_when_the_clocks_change_at_midnight() {
    reads(&in_zone("America/Sao_Paulo"), "2018-11-04", "2018-11-04T03:00:00Z");
    reads(&in_zone("America/Havana"), "2023-11-05", "2023-11-05T04:00:00Z");
    refuses(&in_zone("Pacific/Apia"), "2011-12-30", "skipped");
}

fn mutated(rng: &mut fastrand::Rng, seeds: &[&str]) -> Vec<u8> {
    const ALPHABET: &[u8] = b"0001234569999-+:.,/ TZe%()";
    let mut text = seeds[rng.usize(..seeds.len())].as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let (at, byte) = (rng.usize(..=text.len()), ALPHABET[rng.usize(..ALPHABET.len())]);
        let next = (at + 1).min(text.len());
        let (replaced, with) = match rng.u8(..9) {
            0 => (at..next, vec![]),
            1 => (at..text.len(), vec![]),
            2 => (at..next, vec![rng.u8(..)]),
            3 => (at..at, vec![byte; rng.usize(1..30)]),
            4 => {
                let other = seeds[rng.usize(..seeds.len())].as_bytes();
                (at..text.len(), other[rng.usize(..other.len())..].to_vec())
            }
            _ => (at..next, vec![byte]),
        };
        text.splice(replaced, with);
    }
    text
}

/// `HIGHWATER_FUZZ_CASES` sets how many texts are tried.
#[test]
fn mutated_times_never_panic_and_agree_with_the_general_path_and_jiff() {
    const FORMATS: [&str; 3] = ["%d/%m/%Y %I:%M %p", "%F %T%.f %Q", "%s%.f"];
    let cases = std::env::var("HIGHWATER_FUZZ_CASES").map_or(10_000, |n| n.parse().unwrap());
    let others = ["1710005400.25", "-1.7e12", "03/04/2024 05:30 PM", "2024-10-27 02:30:00 CET"];
    let seeds = [SPELLINGS, &others, &["9999-12-31 23:59:60", "0000-01-01"]].concat();
    let mut options = FORMATS.map(in_format).to_vec();
    options.extend([TimeOptions::new(), in_zone("Europe/Berlin").infer_epoch_unit(|_| ())]);
    let (mut rng, mut read) = (fastrand::Rng::with_seed(2), 0);
    for case in 0..cases {
        let text = mutated(&mut rng, &seeds);
        let shown = String::from_utf8_lossy(&text);
        for options in &options {
            let result = options.parse_bytes(&text);
            assert_eq!(result, options.parse_any_form(&text), "{shown:?}");
            match (result, shown.parse::<jiff::Timestamp>()) {
                (Ok(at), Ok(theirs)) => {
                    assert_eq!(i128::from(at.as_nanos()), theirs.as_nanosecond(), "{shown:?}");
                }
                (Ok(_), Err(_)) => read += 1,
                (Err(error), _) => {
                    assert!(!error.to_string().contains(char::is_control), "{error}")
                }
            }
        }
        if case % 8 == 0 {
            let format = mutated(&mut rng, &FORMATS);
            if let Ok(options) = TimeOptions::new().format(&String::from_utf8_lossy(&format)) {
                read += usize::from(options.parse_bytes(&text).is_ok());
            }
        }
    }
    assert!(read > cases / 20, "only {read} texts were times");
}

#[test]
fn a_printed_time_reads_back_even_at_the_limits_and_in_a_repeated_hour() {
    let repeated = ["2026-10-25T00:30:00.25Z", "2026-10-25T01:30:00Z"].map(|t| t.parse().unwrap());
    for times in [TimeOptions::new(), TimeOptions::new().zone("Europe/Berlin").unwrap()] {
        for time in repeated.into_iter().chain([Timestamp::MAX, Timestamp::from_nanos(-1)]) {
            assert_eq!(times.parse(&times.print(time, "%FT%T%.f%:z")), Ok(time));
        }
    }
    let utc = TimeOptions::new();
    assert_eq!(utc.print(Timestamp::EPOCH, "%y-%j %! é %"), "70-001 %! é %");
    for format in ["%y-%j", "%s", "%F %T %Q", "%999999999999Y", "%é"] {
        assert!(!utc.print(Timestamp::MIN, format).is_empty());
    }
}

#[test]
fn a_zone_or_a_clock_with_two_readings_is_refused() {
    reads(&in_zone("America/Chicago"), "9 Mar 2024 17:30 CST", "2024-03-09T23:30:00Z");
    refuses(&in_zone("Asia/Shanghai"), "9 Mar 2024 17:30 CST", "abbreviation");
    let error = TimeOptions::new().parse_pair(b"2024-03-09", b"09:00-10:00").unwrap_err();
    assert!(error.to_string().contains("a span of time"), "{error}");
}
