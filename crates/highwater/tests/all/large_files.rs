//! A large file gives the same on several workers, which decode it in blocks, as on one.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use fastrand::Rng;
use highwater::sinks::Collector;
use highwater::sources::Files;
use highwater::{Checkpoints, JobHandle, Pipeline, WatermarkStrategy};

use crate::support::{at, secs, with_deadline};

const ROWS: i64 = 24_000;

/// Its cells span lines that look like rows. Some rows are damaged, late, blank or very long.
fn csv(random: &mut Rng) -> String {
    let mut text = String::from("\u{feff}n,text\r\n");
    for n in 0..ROWS {
        let filler = "x".repeat(random.usize(100..200));
        _ = match random.u32(..8_000) {
            0 => writeln!(text, "{n},{}", filler.repeat(3_000)),
            1..20 => writeln!(text, "bad,{filler}\n\r\n,"),
            20..40 => writeln!(text, "0,{filler}"),
            40..3_000 => writeln!(text, "{n},\"\n-1,{filler}\n-1,\"\"\n\""),
            _ => writeln!(text, "{n},{filler}\r"),
        };
    }
    text + "24000,\"open"
}

fn json(joint: &str, [open, close]: [&str; 2]) -> String {
    let rows = (0..ROWS)
        .map(|n| format!("{{\"n\":{},\"text\":\"{n:130}\"}}", if n % 999 == 7 { 0 } else { n }));
    format!("{open}{}{close}", Vec::from_iter(rows).join(joint))
}

/// The records on time, the late ones and the unreadable ones. With checkpoints it stops often.
fn read(path: &Path, workers: usize, checkpoints: Option<&Path>) -> [Vec<String>; 3] {
    let all = [(); 3].map(|()| Collector::new());
    for _ in 0..100 {
        let pipeline = checkpoints
            .map(Checkpoints::new)
            .into_iter()
            .fold(Pipeline::new().workers(workers), Pipeline::checkpoints);
        let rows = Files::new(path).fields(["n", "text"], |[n, text]| {
            assert_ne!(n.integer().ok(), Some(-1), "a line within a cell was decoded");
            Ok((n.integer()?, text.text()?.len()))
        });
        let rows = pipeline.source(rows).id("in").timestamps(|row| at(row.0));
        let (rows, unreadable) = rows
            .watermarks(WatermarkStrategy::bounded_out_of_orderness(secs(5)))
            .split_unreadable();
        let (rows, late) = rows.split_late_raw();
        let (handle, count) = (Arc::new(OnceLock::<JobHandle>::new()), AtomicUsize::new(0));
        let own = Arc::clone(&handle);
        let rows = rows.inspect(move |_| {
            own.get()
                .filter(|_| count.fetch_add(1, Relaxed) == 10_000)
                .into_iter()
                .for_each(JobHandle::request_stop);
        });
        rows.map(|row| format!("{row:?}")).sink(all[0].clone());
        late.map(|it| format!("{} {:?}", it.position, it.raw)).sink(all[1].clone());
        unreadable
            .map(|it| format!("{} {} {}", it.position, it.cause, it.raw.len()))
            .sink(all[2].clone());
        let job = pipeline.spawn().unwrap();
        checkpoints.into_iter().for_each(|_| _ = handle.set(job.handle().clone()));
        if job.join().unwrap().read() == 0 || checkpoints.is_none() {
            break;
        }
    }
    all.map(|it| it.take())
}

#[test]
fn blocks_keep_the_order_the_late_records_the_lines_and_the_positions() {
    with_deadline(|| {
        let (folder, text) = (tempfile::tempdir().unwrap(), csv(&mut Rng::with_seed(1)));
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        packed.write_all(text.as_bytes()).unwrap();
        for (name, bytes) in [
            ("a.csv", text.into_bytes()),
            ("b.csv.gz", packed.finish().unwrap()),
            ("c.jsonl", json("\n", ["", ""]).into()),
            ("d.json", json(",", ["[", "]"]).into()),
        ] {
            let path = folder.path().join(name);
            std::fs::write(&path, bytes).unwrap();
            let expected = read(&path, 1, None);
            assert!(expected[0].len() > 23_000 && !expected[1].is_empty());
            assert!(read(&path, 3, None) == expected, "{name}");
            assert!(read(&path, 2, Some(&path.with_extension("saved"))) == expected, "{name}");
        }
    });
}
