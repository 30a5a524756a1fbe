//! A run that is refused spoils no file.

use std::fs;
use std::path::Path;

use highwater::Pipeline;
use highwater::sinks::{Csv, JsonLines};
use highwater::sources::{self, Files};
use highwater::testing::{TestJob, TestStorage};

use crate::files::in_time;

const BEFORE: &str = "what was there before\n";

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Copies the column `n` of each source to `out`, and what is unreadable to `rejects`.
fn copy(folder: &Path, sources: &[&[&str]], once: bool, checkpoints: bool) -> Result<(), String> {
    let (mut pipeline, storage) = (Pipeline::new().workers(1), TestStorage::new());
    if checkpoints {
        pipeline = pipeline.checkpoints(storage.checkpoints());
    }
    let read = |(number, names): (usize, &&[&str])| {
        let files = Files::all(names.iter().map(|name| folder.join(name)));
        let rows = pipeline.source(files.fields(["n"], |[n]| Ok(n.integer()?)));
        rows.id(format!("in {number}")).split_unreadable()
    };
    let streams = sources.iter().enumerate().map(read);
    let (rows, bad) = streams.reduce(|a, b| (a.0.union(b.0), a.1.union(b.1))).unwrap();
    let (out, rejects) =
        (Csv::create(folder.join("out")), JsonLines::create(folder.join("rejects")));
    let [out, rejects] = match once {
        true => [rows.sink_exactly_once(out), bad.sink_exactly_once(rejects)],
        false => [rows.sink(out), bad.sink(rejects)],
    };
    let _ = (out.id("out"), rejects.id("rejects"));
    // On threads, as a `TestJob` would meet the error before it opened a sink.
    in_time(|| pipeline.run()).map(drop).map_err(|error| error.to_string())
}

#[test]
fn only_a_run_that_is_not_refused_replaces_its_outputs() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("good.csv"), "n,m\n1,1\nx,1\n").unwrap();
    fs::write(at("other.csv"), "k,m\n1,1\n").unwrap();
    fs::write(at("empty.csv"), "n,m\n").unwrap();
    for (once, checkpoints) in [(false, false), (false, true), (true, false), (true, true)] {
        let outputs = || [text(at("out")), text(at("rejects"))];
        let fill = || ["out", "rejects"].map(|name| fs::write(at(name), BEFORE).unwrap());
        let copy = |sources: &[&[&str]]| copy(folder.path(), sources, once, checkpoints);
        fill();
        for bad in ["missing.csv", "other.csv"] {
            for refused in
                [copy(&[&[bad]]), copy(&[&["good.csv", bad]]), copy(&[&["good.csv"], &[bad]])]
            {
                assert!(refused.unwrap_err().contains(bad));
                assert_eq!(outputs(), [BEFORE; 2]);
            }
        }
        copy(&[&["good.csv"], &["empty.csv"]]).unwrap();
        assert_eq!(text(at("out")), "value\n1\n");
        fill();
        copy(&[&["empty.csv"]]).unwrap();
        assert_eq!(outputs(), [""; 2]);
    }
}

#[test]
fn a_sink_waits_until_every_source_has_looked_at_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    fs::write(&out, BEFORE).unwrap();
    let pipeline = Pipeline::new().workers(1);
    let path = out.clone();
    pipeline.source(sources::iter([1])).sink_per_worker(move |_| JsonLines::create(&path));
    pipeline.source(Files::new(folder.path().join("missing")).lines()).discard();
    assert!(TestJob::new(pipeline).unwrap().poll().is_err());
    assert_eq!(text(out), BEFORE);
}

#[test]
#[cfg(unix)]
fn a_sink_is_refused_where_a_source_would_read_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for name in ["in/sub", "in/_own", "far"] {
        fs::create_dir_all(at(name)).unwrap();
    }
    fs::write(at("in/a.log"), BEFORE).unwrap();
    fs::hard_link(at("in/a.log"), at("hard")).unwrap();
    for (link, target) in [("soft", "in"), ("in/link", "../far"), ("dangling", "in/new.log")] {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    for (input, output, is_refused) in [
        ("in/a.log", "in/a.log", true),
        ("in/a.log", "soft/./a.log", true),
        ("in/*.log", "hard", true),
        ("in/later.log", "in/later.log", true),
        ("in", "in/new", true),
        ("soft", "in/sub/new", true),
        ("in", "far/new", true),
        ("in", "dangling", true),
        ("soft/*.log", "in/new.log", true),
        ("in/**/*.log", "in/new.log", true),
        ("in/**/*.log", "in/sub/new.log", true),
        ("in/*/*.log", "far/new.log", true),
        ("in/a.log", "in/new.log", false),
        ("in/*.log", "in/new.csv", false),
        ("in/*.log", "in/sub/new.log", false),
        ("in/*", "in/.new", false),
        ("in", "in/_own/new", false),
        ("in", "in/_new", false),
        ("in", "new", false),
    ] {
        let pipeline = Pipeline::new();
        pipeline.source(Files::new(at(input)).lines()).sink(JsonLines::create(at(output)));
        let error = TestJob::new(pipeline).err();
        assert_eq!(error.is_some(), is_refused, "{input} to {output}");
        assert!(error.is_none_or(|error| error.to_string().contains("among the input files")));
    }
    assert_eq!(text(at("in/a.log")), BEFORE);
}

#[test]
fn two_sinks_cannot_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let [path, respelled] = ["out", "./out"].map(|name| folder.path().join(name));
    let both = |one: &Path, other: &Path| {
        let pipeline = Pipeline::new();
        let rows = pipeline.source(sources::iter([1]));
        rows.clone().sink(Csv::create(one)).id("first");
        rows.sink(JsonLines::create(other));
        TestJob::new(pipeline).map(drop)
    };
    let error = both(&path, &respelled).unwrap_err();
    assert!(error.is_invalid_pipeline() && !path.exists());
    assert!(error.to_string().contains("also written by sink \"first\""), "{error}");
    #[cfg(unix)]
    both("/dev/null".as_ref(), "/dev/null".as_ref()).unwrap();

    let pipeline = Pipeline::new().workers(2);
    pipeline.source(sources::iter([1])).sink_per_worker(move |_| Csv::create(&path));
    let error = TestJob::new(pipeline).unwrap().poll().unwrap_err();
    assert!(error.to_string().contains("on another worker"), "{error}");
}
