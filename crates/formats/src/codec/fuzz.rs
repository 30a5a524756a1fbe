//! Damages sample files at random. However their bytes arrive, and wherever reading is resumed, the
//! records must be the same, and what is held must stay within the limit.
//!
//! `FUZZ_CASES` sets the number of cases.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::Field;

const SAMPLES: [&str; 11] = [
    "{\"a\":1,\"b\":\"}{\"}{\"a\":2,\"b\":\"y\",\"m\":{}} \u{FEFF}{\"a\":3,\"b\":\"\"}\n\u{FEFF}[1][2]",
    "{\"n\":[1],\"m\" : {\"r\":[{\"a\":1,\"b\":\"x\"},\n{\"a\":2,\"b\":\"y\"}],\"z\":5},\"e\":\"]\"}\n",
    "a,b,c\n1,\"x\\\",y\",2\n\u{FEFF}\"A\",b,c\n2,\"y\" ,3,\n",
    "a,b,c\n1,x,2.5\n2,\"y\n\"\"z\"\"\",3\n\n3,,\"1,5\"\n,,\n",
    "\u{FEFF}sep=;\r\nTitle;;\r\n\r\n A ; B ;c;\r\n1; \"x;\";1.234,5;\r\n2;é;1.234",
    "b\ta\tc\r\"x\ry\"\t1\t2\rz\t2\t3\r\nw\t3\t4\r",
    "{\"a\":1,\"b\":\"x\\u00e9\\\"\",\"c\":2.5}\n\n{\"a\":2,\"m\":{\"c\":[1,{}]},\"b\":\"\"}\r\n",
    "[\n {\n  \"a\": 1,\n  \"b\": \"]\\\\\",\n  \"m\": {\"c\": 1}\n },\n {\"a\":2,\"b\":\"{\"}\n]\n",
    "[{\"a\":1,\"b\":\"x\"},7,\"s\",[1],{\"a\":2,\"b\":\"y\"}]",
    "{\n\"a\":1,\"b\":\"x\"\n}\n{\n\"a\":2,\"b\":\"y\"}",
    "::1 - - [09/Mar/2024:17:30:00 +0000] \"GET / HTTP/1.1\" 200 5 \"-\" \"A \\\"B\"\nx - - [1:]\n",
];

#[derive(Debug, serde::Deserialize)]
#[expect(dead_code, reason = "compared through Debug")]
struct Record {
    a: u32,
    b: String,
    c: Option<f64>,
}

fn damaged(rng: &mut Rng) -> Vec<u8> {
    const SPARE: &[u8] = b"\"\"\n\n\r,;\t| {}[]:\\.01a\xFF\0";
    let mut file = SAMPLES[rng.usize(..SAMPLES.len())].as_bytes().to_vec();
    for _ in 0..rng.usize(..6) {
        let at = rng.usize(..=file.len());
        let end = file.len().min(at + rng.usize(..20));
        match rng.usize(..10) {
            0..5 => file.insert(at, SPARE[rng.usize(..SPARE.len())]),
            5 | 6 => drop(file.drain(at..end.min(at + 1))),
            7 => drop(file.splice(at..at, file[at..end].repeat(3))),
            8 => drop(file.drain(at..end)),
            _ => file.truncate(at),
        }
    }
    file
}

/// What reading gives, when `step` says how many bytes arrive and whether to resume.
fn outcome<T: Debug>(
    file: &[u8],
    options: &ReadOptions,
    decoder: &mut dyn Decoder<T>,
    mut step: impl FnMut() -> usize,
) -> Vec<String> {
    // Arriving beyond the file's length stands for its end.
    let mut arrived = 0_usize;
    let Start { length: mut at, mut lines, mut framer } = loop {
        arrived += step();
        match start(&file[..arrived.min(file.len())], arrived > file.len(), options, decoder) {
            Ok(Some(start)) => break start,
            Ok(None) => assert!(arrived <= file.len(), "waits after the end"),
            Err(error) => return vec![error.to_string()],
        }
    };
    let mut found = Vec::new();
    for _ in 0..10 * file.len() + 10 {
        let (input, ended) = (&file[at..arrived.min(file.len())], arrived > file.len());
        if step() == 1 {
            framer.resume(framer.state());
        }
        let Some(frame) = framer.next(input, ended) else {
            assert!(input.len() <= options.max_record_bytes + 2, "holds too much");
            if ended {
                assert!(input.is_empty() && !framer.is_open(), "leaves bytes");
                return found;
            }
            arrived += step();
            continue;
        };
        let raw = &input[..frame.content];
        match frame.kind {
            FrameKind::Record => found.push(format!("{at} {lines} {:?}", decoder.decode(raw))),
            FrameKind::Broken(why) => found.push(format!("{at} {lines} {why} {raw:?}")),
            FrameKind::Blank => {}
        }
        (at, lines) = (at + frame.length, lines + frame.lines);
    }
    panic!("makes no progress");
}

fn check<T: Debug>(seed: u64, make: impl Fn(&ReadOptions) -> Box<dyn Decoder<T>>) -> usize {
    let mut rng = Rng::with_seed(seed);
    let file = damaged(&mut rng);
    let mut options = ReadOptions::default();
    if rng.usize(..3) == 0 {
        options.max_record_bytes = rng.usize(..40);
        options.decimal_mark = [None, Some('.'), Some(',')][rng.usize(..3)];
        options.delimiter = [None, None, Some(';'), Some(' ')][rng.usize(..4)];
    }
    options.records = (file.starts_with(b"{\"n") && rng.bool()).then(|| "m.r".into());
    options.columns = (rng.usize(..8) == 0).then(|| ["a", "b", "c"].map(String::from).into());
    let whole = outcome(&file, &options, &mut *make(&options), || file.len() + 2);
    let most = rng.usize(1..12);
    let pieces = outcome(&file, &options, &mut *make(&options), || rng.usize(1..=most));
    assert_eq!(whole, pieces, "seed {seed}: {}", file.escape_ascii());
    whole.iter().filter(|record| record.contains(" Ok(")).count()
}

fn named(path: &str, names: [&str; 2], options: &ReadOptions) -> Box<dyn Decoder<String>> {
    let show = |[a, b]: [Field<'_>; 2]| Ok(format!("{:?}", (a.number(), a.time(), b.key())));
    fields(path.as_ref(), options, Arc::new(names.map(String::from)), Arc::new(show)).unwrap()
}

#[test]
fn damaged_files_read_the_same_however_they_arrive() {
    let cases = std::env::var("FUZZ_CASES").map_or(5_000, |count| count.parse().unwrap());
    let mut readable = [0; 10];
    for seed in 0..cases {
        let kind = seed as usize % readable.len();
        readable[kind] += match kind {
            0 => check(seed, |_| lines()),
            1 => check(seed, |_| json_lines::<Record>()),
            2 => check(seed, |_| json_lines::<serde_json::Value>()),
            3 => check(seed, csv::<Record>),
            4 => check(seed, csv::<(String, String)>),
            5 => check(seed, csv::<BTreeMap<String, serde_json::Value>>),
            6 => check(seed, |options| named("f.csv", ["c", "b"], options)),
            7 => check(seed, |options| named("f.json", ["m.c", "b"], options)),
            8 => check(seed, |options| named("f", ["a", "b"], options)),
            _ => check(seed, |options| named("f", ["time", "agent"], options)),
        };
    }
    assert!(readable.iter().all(|&count| count as u64 > cases / 100), "{readable:?}");
}
