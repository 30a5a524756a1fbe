//! How records become the rows of a CSV file.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use highwater::sinks::Csv;
use highwater::{Pipeline, Timestamp, Tumbling, WatermarkStrategy, sources};
use serde::Serialize;
use serde_json::json;

use crate::files::{in_time, run};

fn written<T: Serialize + Clone + Send + Sync + 'static>(rows: Vec<T>) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    run(rows, Csv::create(&file)).map_err(|error| error.to_string())?;
    Ok(fs::read_to_string(&file).unwrap())
}

fn cells(text: &str) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.deserialize::<Vec<String>>().flat_map(Result::unwrap).collect()
}

#[test]
fn a_window_result_spreads_over_columns() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let sink = Csv::create(&file);
    in_time(|| {
        let pipeline = Pipeline::new();
        pipeline
            .source(sources::iter([('a', 5, 100_u64), ('a', 12, 50)]))
            .try_timestamps(|r| Ok(Timestamp::from_secs(r.1)?))
            .watermarks(WatermarkStrategy::bounded_out_of_orderness(Duration::ZERO))
            .key_by(|r| r.0)
            .window(Tumbling::of(Duration::from_secs(60)))
            .aggregate(|a| (a.count(), a.sum(|r| r.2)))
            .sink(sink);
        pipeline.run().unwrap();
    });
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        "key,start,end,value.0,value.1,firing\n\
         a,1970-01-01T00:00:00Z,1970-01-01T00:01:00Z,2,150,on_time\n"
    );
}

#[test]
fn what_changes_shape_keeps_to_one_cell() {
    #[derive(Clone, Serialize)]
    struct Row {
        list: Vec<u8>,
        pair: Option<(u8, u8)>,
        outcome: Result<u8, u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<&'static str>,
    }
    let rows = vec![
        Row { list: vec![], pair: None, outcome: Ok(1), note: None },
        Row { list: vec![1, 2], pair: Some((3, 4)), outcome: Err(2), note: Some("x") },
    ];
    let expected = [
        ["list", "pair", "outcome", "note"],
        ["[]", "", r#"{"Ok":1}"#, ""],
        ["[1,2]", "[3,4]", r#"{"Err":2}"#, "x"],
    ];
    assert_eq!(cells(&written(rows).unwrap()), expected.concat());
}

#[test]
fn cells_go_by_name_and_a_new_or_doubled_column_is_an_error() {
    let first = json!({"a": 1, "b": 2});
    assert_eq!(written(vec![first.clone(), json!({"b": 3})]).unwrap(), "a,b\n1,2\n,3\n");
    let error = written(vec![first, json!({"c": 3})]).unwrap_err();
    assert!(error.contains("column \"c\"") && error.contains(r#"["a", "b"]"#), "{error}");
    assert!(written(vec![json!({})]).unwrap_err().contains("no fields"));

    #[derive(Clone, Serialize)]
    struct Doubled {
        a: u8,
        #[serde(flatten)]
        rest: BTreeMap<char, u8>,
    }
    let row = |name| Doubled { a: 1, rest: BTreeMap::from([(name, 2)]) };
    for rows in [vec![row('a')], vec![row('b'), row('a')]] {
        assert!(written(rows).unwrap_err().contains("two columns called \"a\""));
    }
}

const FORMULAS: [&str; 11] =
    ["=1+1", "+1", "-1+2", "-", "@A1", "\tx", "\rx", "\nx", " =1", "＝1", "=\"a\",1"];

#[test]
fn formulas_stay_text_in_cells_and_headers() {
    for text in FORMULAS {
        let file = written(vec![BTreeMap::from([(text, text)])]).unwrap();
        assert_eq!(cells(&file), [format!("'{text}"), format!("'{text}")]);
    }
}

#[test]
fn numbers_stay_numbers() {
    let row = (-5, -0.5, -1e-300, i128::MIN, "-12.5", "a=b", f64::NAN, f64::NEG_INFINITY);
    let expected = format!("0,1,2,3,4,5,6,7\n-5,-0.5,-1e-300,{},-12.5,a=b,NaN,'-inf\n", i128::MIN);
    assert_eq!(written(vec![row]).unwrap(), expected);
}

#[test]
fn with_escaping_off_any_text_reads_back_as_it_was() {
    let texts = [&FORMULAS[..], &["", "\"", "\"\"a", "a,b", "a\r\nb", "a;b", " é "]].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    run(texts.clone(), Csv::create(&file).escape_formulas(false)).unwrap();
    assert_eq!(cells(&fs::read_to_string(&file).unwrap())[1..], texts);
}
