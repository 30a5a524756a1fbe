//! Untidy files give the rows of clean ones, and bad records cost only themselves.

use std::collections::BTreeMap;
use std::sync::mpsc;

use highwater::formats::Format;
use highwater::sources::{FileSource, Files};
use highwater::{Pipeline, Timestamp};

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Trip {
    id: i64,
    zone: String,
    fare: f64,
}

fn trip(id: i64, zone: &str, fare: f64) -> Trip {
    Trip { id, zone: zone.to_owned(), fare }
}

fn clean() -> Vec<Trip> {
    vec![trip(1, "a", 2.5), trip(2, "b c", 1234.5)]
}

fn by_fields(files: Files) -> FileSource<Trip> {
    files.fields(["id", "zone", "fare"], |[id, zone, fare]| {
        Ok(trip(id.integer()?, zone.text()?, fare.number()?))
    })
}

/// The records and the unreadable ones, or what stopped the job.
fn run<T: Send + 'static>(source: FileSource<T>) -> Result<(Vec<T>, Vec<String>), String> {
    let pipeline = Pipeline::new().workers(1);
    let (records, unreadable) = pipeline.source(source).split_unreadable();
    let (good, bad) = (mpsc::channel(), mpsc::channel());
    records.for_each(move |record| good.0.send(record).unwrap());
    unreadable.for_each(move |record| bad.0.send(record.to_string()).unwrap());
    pipeline.run().map_err(|error| error.to_string())?;
    Ok((good.1.try_iter().collect(), bad.1.try_iter().collect()))
}

fn csv(text: &str) -> Files {
    Files::in_memory("t.csv", text)
}

fn json(text: &str) -> Files {
    Files::in_memory("t.json", text)
}

/// Through `fields` and through serde, `files` has `rows` and one unreadable record that `says` so.
#[track_caller]
fn assert_one_bad(sources: [FileSource<Trip>; 2], rows: &[Trip], says: [&str; 2]) {
    for source in sources {
        let (good, bad) = run(source).unwrap();
        assert_eq!((&good[..], bad.len()), (rows, 1), "{bad:?}");
        assert!(says.iter().all(|words| bad[0].contains(words)), "{bad:?}");
    }
}

fn as_csv(files: Files) -> [FileSource<Trip>; 2] {
    [by_fields(files.clone()), files.csv()]
}

fn as_json(files: Files) -> [FileSource<Trip>; 2] {
    [by_fields(files.clone()), files.json_lines()]
}

/// A test for each form, read through `fields`, through serde, and under a name that tells nothing.
macro_rules! forms {
    ($files:ident, $sources:ident: $($name:ident $text:literal)*) => {$(
        #[test]
        fn $name() {
            let unnamed = by_fields(Files::in_memory("export", $text));
            for source in $sources($files($text)).into_iter().chain([unnamed]) {
                assert_eq!(run(source), Ok((clean(), vec![])));
            }
        }
    )*};
}

forms! { csv, as_csv:
    csv_with_crlf "id,zone,fare\r\n1,a,2.5\r\n2,b c,1234.5\r\n"
    csv_with_cr "id,zone,fare\r1,a,2.5\r2,b c,1234.5\r"
    csv_without_a_final_newline "id,zone,fare\n1,a,2.5\n2,b c,1234.5"
    csv_with_blank_lines "\n \nid,zone,fare\n\n1,a,2.5\n \t\n2,b c,1234.5\n\n"
    semicolons "id;zone;fare\n1;a;2.5\n2;b c;1234.5\n"
    tabs "id\tzone\tfare\n1\ta\t2.5\n2\tb c\t1234.5\n"
    pipes "id|zone|fare|x,y,z,v,w\n1|a|2.5|\n2|b c|1234.5|\n"
    a_space_after_the_delimiter "id, zone, fare\n1, a, 2.5\n2, \"b c\", 1234.5\n"
    aligned_columns "id, zone , fare\n1 , a    , 2.5\n2 , b c  , \"1234.5\"\n"
    a_sep_line "sep=:\nid:zone:fare\n1:a:2.5\n2:b c:1234.5\n"
    a_title "Trips [draft], \"May\"\n\nid;zone;fare\n1;a;2.5\n2;b c;1234.5\n"
    metadata_rows "zone,all,\nmade,2024,\n,,\nid,zone,fare\n1,a,2.5\n2,b c,1234.5\n"
    names_in_another_case "ID,Zone,FARE\n1,a,2.5\n2,b c,1234.5\n"
    names_with_spaces " id ,\"zone \",fare\u{A0}\n1,a,2.5\n2,b c,1234.5\n"
    an_exact_name_wins "id,Zone,zone,fare\n1,x,a,2.5\n2,x,b c,1234.5\n"
    quoted_newlines "id,\"no\nte\",zone,fare\n1,\"x,\ny,z\",a,2.5\n2,\"\n\n\",b c,1234.5\n"
    decimal_commas "id;zone;fare\n1;a;2,5\n2;b c;1.234,5\n"
    quoted_decimal_commas "id,zone,fare\n1,a,\"2,5\"\n2,b c,\"1234,5\"\n"
    trailing_empty_cells "id,zone,fare,,\n1,a,2.5\n2,b c,1234.5,,,\n"
    a_title_that_starts_with_a_quote "\"Trips\" in May\nid,zone,fare\n1,a,2.5\n2,b c,1234.5\n"
    a_space_after_a_quote "id,zone,fare\n1,\"a\" ,2.5\n2,b c,\"1234.5\" \n"
    a_cell_whose_lines_look_like_rows "id,zone,fare,note\n1,a,2.5,\"seen:\n7,x,3,y\n8,x,4,z\"\n2,b c,1234.5,\n"
    a_repeated_header "id,zone,fare\n1,a,2.5\nid,zone,fare\n2,b c,1234.5\n"
    joined_exports "id,zone,fare\n1,a,2.5\n\u{FEFF}\"ID\",\"Zone\",\"Fare\"\r\n\u{FEFF}2,b c,1234.5\n"
    trailing_empty_rows "id,zone,fare\n1,a,2.5\n2,b c,1234.5\n,,\n\"\",\"\",\"\"\n"
}

forms! { json, as_json:
    json_with_cr "{\"id\":1,\"zone\":\"a\",\"fare\":2.5}\r\r{\"id\":2,\"zone\":\"b c\",\"fare\":1234.5}"
    objects_on_one_line r#"{"id":1,"zone":"a","fare":2.5,"x":"}{"}{"id":2,"zone":"b c","fare":1234.5}"#
    joined_json "\n{\"id\":1,\"zone\":\"a\",\"fare\":2.5} \u{FEFF}{\"id\":2,\"zone\":\"b c\",\"fare\":1234.5}\n\u{FEFF}\n"
    joined_arrays "[{\"id\":1,\"zone\":\"a\",\"fare\":2.5}]\u{FEFF}[{\"id\":2,\"zone\":\"b c\",\"fare\":1234.5}]"
    an_array r#"[{"id":1,"zone":"a","fare":2.5},{"id":2,"zone":"b c","fare":1234.5,"x":"]}\""}]"#
    a_pretty_array r#"[
        { "id": 1, "zone": "a",
          "fare": 2.5, "x": [{}, {}] },
        { "id": 2, "zone": "b c", "fare": 1234.5 }
    ]"#
    wrapped_lines "{\"id\":1,\n\"zone\":\"a\",\"fare\":2.5}\n{\"id\":2,\n\"zone\":\"b c\",\"fare\":1234.5}"
    pretty_objects r#"{
        "id": 1, "zone": "a", "fare": 2.5 }
        { "id": 2, "zone": "b c",
          "fare": 1234.5 }"#
}

#[test]
fn tuples_and_maps_find_the_header_without_names() {
    let file = || csv("Trips;\n\nid;fare;\n1;2,5;\n");
    assert_eq!(run(file().csv()), Ok((vec![(1, 2.5)], vec![])));
    let row = BTreeMap::from([("id".to_owned(), 1.0), ("fare".to_owned(), 2.5)]);
    assert_eq!(run(file().csv()), Ok((vec![row], vec![])));
    let error = run(csv("a,\"b\nc,d\ne,f\n").csv::<(String, String)>()).unwrap_err();
    assert!(error.contains("in the header, a quoted cell is not closed"), "{error}");
}

#[test]
fn lines_of_arrays_are_records_of_a_sequence() {
    assert_eq!(run(json("[1,2]\n[3,4]\n").json_lines()), Ok((vec![(1, 2), (3, 4)], vec![])));
    assert_eq!(run(json("[1,2] [3,4]").json_lines()), Ok((vec![(1, 2), (3, 4)], vec![])));
    assert_eq!(run(json("[1,2]").json_lines()), Ok((vec![1, 2], vec![])));
}

#[test]
fn a_number_with_two_readings_needs_the_decimal_mark() {
    for (fare, by_point, by_comma) in [("1.234", 1.234, 1234.0), ("1,234", 1234.0, 1.234)] {
        let files = csv(&format!("id;zone;fare\n1;1.234;{fare}\n"));
        assert_one_bad(as_csv(files.clone()), &[], [fare, "`decimal_mark`"]);
        for (mark, fare) in [('.', by_point), (',', by_comma)] {
            for source in as_csv(files.clone().decimal_mark(mark)) {
                assert_eq!(run(source), Ok((vec![trip(1, "1.234", fare)], vec![])));
            }
        }
    }
}

#[test]
fn nested_fields_yield_to_a_literal_name() {
    let text = r#"{"m":{"x":1,"n":{"d":"inner"}}}
        {"m.n.d":"literal","m":{"n":{"d":"inner"}}}
        {"m":{"n.d":"mixed"}}
        {"m":[{"n":{"d":"array"}}]}"#;
    let source = json(text).fields(["m.n.d"], |[d]| Ok(d.text().unwrap_or("none").to_owned()));
    assert_eq!(run(source).unwrap().0, ["inner", "literal", "mixed", "none"]);
}

#[test]
fn options_settle_what_the_file_does_not_tell() {
    let carets = "id^zone^fare\n1^a^2.5\n2^b c^1234.5\n";
    let tabs = carets.replace('^', "\t");
    let misnamed = Files::in_memory("t.json", &tabs).format(Format::Csv);
    for files in [csv(carets).delimiter('^'), Files::in_memory("t.TSV", &tabs), misnamed] {
        assert_eq!(run(by_fields(files)), Ok((clean(), vec![])));
    }
    for (files, option) in [
        (csv(carets), "`delimiter`"),
        (csv(carets).delimiter('"'), "`delimiter` is"),
        (csv(carets).decimal_mark('x'), "`decimal_mark` is"),
        (Files::in_memory("t.txt", carets), "`format`"),
        (csv("{\"id\":1}\n"), "`format`"),
    ] {
        let error = run(by_fields(files)).unwrap_err();
        assert!(error.contains(option), "{error}");
    }
}

#[test]
fn a_missing_column_lists_those_of_the_real_header() {
    for source in as_csv(csv("Trips\nid;zone;price\n1;a;2\n")) {
        let error = run(source).unwrap_err();
        assert!(error.contains(r#""fare": the header has "id", "zone", "price""#), "{error}");
    }
}

#[test]
fn an_unclosed_quote_costs_one_line_whatever_quote_follows() {
    for (cell, zone) in
        [("b", "b"), ("\"b\"", "b"), ("6\" x", "6\" x"), ("\"\"", ""), ("\",\"", ",")]
    {
        let files = csv(&format!("id,zone,fare\n0,\"x,1\n1,a,2\n2,{cell},3\n"));
        let rows = [trip(1, "a", 2.0), trip(2, zone, 3.0)];
        assert_one_bad(as_csv(files), &rows, ["line 2", "not closed"]);
    }
}

#[test]
fn a_damaged_array_is_reported_and_keeps_its_other_elements() {
    let (good, rows) = (r#"{"id":1,"zone":"a","fare":2}"#, [trip(1, "a", 2.0)]);
    assert_one_bad(as_json(json(&format!("[{good},\n"))), &rows, ["line 2", "no closing ]"]);
    let files = json(&format!("[\n{{\"id\":0,\"zone\":\"x}},\n{good}\n]"));
    assert_one_bad(as_json(files), &rows, ["line 2", ""]);
}

#[test]
fn a_record_that_is_too_long_or_too_deep_costs_only_itself() {
    let (long, rows) = ("x".repeat(200_000), [trip(1, "a", 2.0)]);
    let (good, says) = (r#"{"id":1,"zone":"a","fare":2}"#, ["line 2", "`max_record_bytes`"]);
    let files = csv(&format!("id,zone,fare\n0,{long},1\n1,a,2\n"));
    assert_one_bad(as_csv(files.max_record_bytes(5)), &rows, says);
    for text in [format!("\n\"{long}\"\n{good}"), format!("[\n{{\"a\":\"{long}\"}},{good}]")] {
        assert_one_bad(as_json(json(&text).max_record_bytes(good.len())), &rows, says);
    }
    let deep = json(&format!("{good}\n{{\"zone\":{}", "[".repeat(200_000)));
    assert_one_bad(as_json(deep), &rows, ["line 2", ""]);
}

#[test]
fn valid_csv_is_read_as_written() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut cell =
            || (0..rng.usize(..6)).map(|_| b"1a ,\"\\\r\n"[rng.usize(..8)] as char).collect();
        let rows: Vec<(u8, String, String)> = (0..20).map(|n| (n, cell(), cell())).collect();
        let quoted = |cell: &str| match cell.contains([',', '"', '\r', '\n']) {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.to_owned(),
        };
        let body = rows.iter().map(|(n, a, b)| format!("{n},{},{}\r\n", quoted(a), quoted(b)));
        let text = format!("n,x,y\r\n{}", body.collect::<String>());
        assert_eq!(run(csv(&text).csv()), Ok((rows, vec![])), "{text:?}");
    }
}

#[test]
fn a_quoted_row_may_be_of_any_width() {
    for width in [2, 31, 32, 33, 64, 65, 100] {
        let mut row: Vec<_> = (1..width).map(|n| format!("c,{n}")).collect();
        let quoted: String = row.iter().map(|cell| format!("\"{cell}\",")).collect();
        let text = format!("{}x\n{quoted}\n", "x,".repeat(width - 1));
        row.push(String::new());
        assert_eq!(run(csv(&text).csv()), Ok((vec![row], vec![])));
    }
}

#[test]
fn a_row_whose_cells_may_have_shifted_is_unreadable() {
    for (header, row, why) in [
        ("id,zone,fare", "0,x,1,2", "3 cells and this row has 4"),
        ("id,zone,fare", "0,\"x\",1,,,2", "3 cells and this row has 6"),
        ("id,zone,fare,", "0,x,1,2,", "3 cells and this row has 5"),
        ("id,zone,fare", "0,\"x,1\n5,y,2\n6,z,3\"", "3 cells and this row has 2"),
        ("id,zone,fare", r#"0,"say \"x\", y",1"#, "backslash"),
        ("id,zone,fare", r#"0,"x\",1","#, "backslash"),
        ("id,zone,fare", r#"0,"x\"",1"#, "not closed"),
        ("id,zone,fare", r#"0,"x"y,1"#, "after its closing quote"),
    ] {
        let files = csv(&format!("{header}\n{row}\n1,\"a\",2\n"));
        assert_one_bad(as_csv(files), &[trip(1, "a", 2.0)], ["line 2", why]);
    }
}

#[test]
fn a_second_header_in_another_order_stops_the_job() {
    for source in as_csv(csv("id,zone,fare\n1,a,2\nfare,zone,id\n3,b,4\n")) {
        assert!(run(source).unwrap_err().contains("another order"));
    }
}

#[test]
fn a_byte_order_mark_is_no_part_of_a_later_line() {
    let lines = run(Files::in_memory("t", "a\n\u{FEFF}b\n\u{FEFF}").lines());
    assert_eq!(lines, Ok((vec!["a".into(), "b".into()], vec![])));
}

#[test]
fn typed_csv_takes_what_databases_write() {
    type Record = (bool, Option<i32>, Option<String>, Timestamp);
    let text = "ok,n,note,at\nt,NULL,NULL,2024-03-09 17:30:00 UTC\n\
                F,-7.0,\"NULL\",2024-03-09T17:30:00Z\nf,3,noon UTC,2024-03-09 17:30:00 UTC\n\
                t,1.5,,\nt,1.000,,\nt,1,,noon UTC\n";
    let (rows, bad) = run(csv(text).csv::<Record>()).unwrap();
    let (at, note) = ("2024-03-09T17:30:00Z".parse().unwrap(), |text: &str| Some(text.to_owned()));
    let expected = [
        (true, None, None, at),
        (false, Some(-7), note("NULL"), at),
        (false, Some(3), note("noon UTC"), at),
    ];
    assert_eq!((&rows[..], bad.len()), (&expected[..], 3));
    for (bad, says) in
        bad.iter().zip([r#""n" is "1.5""#, r#""n" is "1.000""#, r#""at" is "noon UTC""#])
    {
        assert!(bad.contains(says), "{bad}");
    }
}

#[test]
fn a_file_without_a_header_needs_the_names_of_its_columns() {
    let text = "1;a;2,5\n2;b c;1234,5\n";
    let mut errors = as_csv(csv(text)).map(|source| run(source).unwrap_err()).to_vec();
    errors.push(run(csv(text).csv::<(u8, String, f64)>()).unwrap_err());
    errors.push(run(csv(text).csv::<Vec<String>>()).unwrap_err());
    errors.push(run(csv(text).csv::<BTreeMap<String, String>>()).unwrap_err());
    errors.push(run(csv("a,true\nb,false\n").csv::<(String, bool)>()).unwrap_err());
    errors.push(run(csv("-1\n2\n").csv::<i8>()).unwrap_err());
    errors.push(run(csv(text).columns(["id"]).lines()).unwrap_err());
    assert!(errors.iter().all(|error| error.contains("`columns`")), "{errors:#?}");

    let named = |files: Files| files.columns(["id", "zone", "fare"]);
    let unnamed = by_fields(named(Files::in_memory("export", format!("id;zone;fare\n{text}"))));
    for source in as_csv(named(csv(text))).into_iter().chain([unnamed]) {
        assert_eq!(run(source), Ok((clean(), vec![])));
    }
    assert_eq!(run(named(csv(text)).csv::<(u8, String, f64)>()).unwrap().0.len(), 2);
    assert_eq!(run(csv("a,b\nc,d\n").csv()), Ok((vec![['c', 'd'].map(String::from)], vec![])));
}

#[test]
fn records_in_a_wrapping_object_are_read_once_it_is_named() {
    let (a, b) = (r#"{"id":1,"zone":"a","fare":2.5}"#, r#"{"id":2,"zone":"b c","fare":1234.5}"#);
    let long = "x".repeat(200_000);
    for (path, text) in [
        ("Trips", format!(r#"{{"Trips":[{a},{b}]}}"#)),
        ("Trips", format!("{{\"id\": 7, \"Trips\": [\n{a},\n{b}\n], \"n\": 2}}\n")),
        (
            "o.all",
            format!("{{\n\"x\":[{{}},\"{long}\"],\"o\":{{\"all\":[{a},{b}]}},\"y\":\"{long}\"}}"),
        ),
    ] {
        for source in as_json(json(&text)) {
            let error = run(source).unwrap_err();
            assert!(error.contains(&format!("{path:?}")) && error.contains("`records`"), "{error}");
        }
        for source in as_json(json(&text).records(path).max_record_bytes(b.len())) {
            assert_eq!(run(source), Ok((clean(), vec![])));
        }
    }
    let pages = format!("{{\"r\":[{a}]}}\n{{\"error\":1}}\n{{\"r\":[]}}{{\"r\":[{b}]}}");
    assert_one_bad(as_json(json(&pages).records("r")), &clean(), ["line 2", "`records`"]);
    let cut = format!("{{\"r\":[{a},{b}]");
    assert_one_bad(as_json(json(&cut).records("r")), &clean(), ["line 1", "cut short"]);
    for source in as_json(json(&format!(r#"{{"stops":[{b}],"id":1,"zone":"a","fare":2.5}}"#))) {
        assert_eq!(run(source), Ok((vec![trip(1, "a", 2.5)], vec![])));
    }
}

#[test]
fn the_limit_is_on_each_object_of_a_line_or_a_wrapper() {
    let good = r#"{"id":1,"zone":"a","fare":2}"#;
    let rows: Vec<_> = (0..40_001).map(|_| trip(1, "a", 2.0)).collect();
    let text = format!("{good}\n{{\"zone\":\"{}\"}}{}", "x".repeat(99), good.repeat(40_000));
    let files = json(&text).max_record_bytes(good.len());
    assert_one_bad(as_json(files), &rows, ["line 2", "`max_record_bytes`"]);

    let files = json(&format!("{{\"id\":7,\"r\":[{}]}}", vec![good; rows.len()].join(",")));
    assert!(run(by_fields(files)).unwrap_err().contains("under \"r\""));
    let files = json(&format!("{{\"r\":[{}]}}", vec![good; rows.len()].join(",")));
    assert!(run(by_fields(files.clone())).unwrap_err().contains("under \"r\""));
    assert!(run(by_fields(files.records("r").max_record_bytes(99))) == Ok((rows, vec![])));
}

#[test]
fn a_json_error_claims_no_line_of_its_own() {
    let (_, bad) = run(json("\n{\"zone\":\"a\"}").json_lines::<Trip>()).unwrap();
    assert!(bad[0].contains("missing field `id` at byte 12"), "{bad:?}");
}

#[test]
fn rows_above_the_header_are_refused_and_titles_are_not() {
    let read = |text: &str| run(csv(text).fields(["t", "k"], |[_, k]| Ok(k.key()?.to_owned())));
    let row = "2024-03-09 10:00,a\n";
    for text in [format!("{}t,k\n", row.repeat(3)), format!("{}t,k\n{row}", row.repeat(3))] {
        assert!(read(&text).unwrap_err().contains("line 1 looks like a row"), "{text}");
    }
    assert!(read("2024-03-09,a,1\nt,k,n\n2024-03-10,b,2\n").is_err());
    for (above, header) in [(row, "t,k"), ("2024-03-09 10:00:00.5,a,1\n", "t,k,n,note")] {
        let below = if header == "t,k" { row } else { "2024-03-09 10:00:00,a,1\n" };
        let error = read(&format!("{above}{above}{header}\n{below}")).unwrap_err();
        assert!(error.contains("line 1 looks like a row"), "{error}");
    }
    for title in ["2024-03-09 10:00,export\n", "Trips of 2024-03-09,\n\n"] {
        assert_eq!(read(&format!("{title}t,k\n{row}")).unwrap().0, ["a"]);
    }
}

#[test]
fn a_cell_under_the_empty_end_of_the_header_has_shifted() {
    let (rows, bad) = run(by_fields(csv("id,zone,fare,\n1,a,2.5,\n2,b,3,4\n"))).unwrap();
    assert_eq!((rows, bad.len()), (vec![trip(1, "a", 2.5)], 1));
}
