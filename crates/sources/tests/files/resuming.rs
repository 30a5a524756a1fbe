//! Positions, saved as a checkpoint would save them.

use std::fs;
use std::sync::{Arc, Mutex};

use highwater::BoxError;
use highwater::sources::{
    Discovery, FileSource, Files, OpenContext, ReadStatus, Reader, Source, SourceOutput,
};

use crate::support::{SECOND, append, gzip, sorted, start, utf16};

type Lines = FileSource<String>;
type Id = <Lines as Source>::Partition;
type Position = <<Lines as Source>::Reader as Reader>::Position;
/// After each read: the partition and its position as JSON, and the records read so far.
type Log = Arc<Mutex<Vec<(String, usize)>>>;

struct Restarted {
    files: Lines,
    from: Option<(Id, Position)>,
    log: Log,
}

struct Logged(<Lines as Source>::Reader, Id, usize, Log);

fn restarted(files: Files, from: Option<&str>) -> (Restarted, Log) {
    let (from, log) = (from.map(|saved| serde_json::from_str(saved).unwrap()), Log::default());
    (Restarted { files: files.lines(), from, log: log.clone() }, log)
}

impl Source for Restarted {
    type Item = String;
    type Partition = Id;
    type Reader = Logged;

    fn discover(&mut self, cx: &mut Discovery<'_, Id>) -> Result<(), BoxError> {
        self.from.iter().for_each(|(id, _)| cx.add(id.clone()));
        self.files.discover(cx)
    }

    fn open(&mut self, id: &Id, _: Option<()>, cx: &OpenContext<'_>) -> Result<Logged, BoxError> {
        let resume = self.from.take_if(|(saved, _)| saved == id).map(|(_, position)| position);
        Ok(Logged(self.files.open(id, resume, cx)?, id.clone(), 0, self.log.clone()))
    }
}

impl Reader for Logged {
    type Item = String;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<'_, String>) -> Result<ReadStatus, BoxError> {
        let room = out.room();
        let status = self.0.read(out)?;
        self.2 += room - out.room();
        self.3
            .lock()
            .unwrap()
            .push((serde_json::to_string(&(&self.1, self.0.position()))?, self.2));
        Ok(status)
    }

    fn position(&self) {}
}

#[test]
fn any_file_resumes_after_any_read_unless_it_was_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    let line = |n| format!("{n} {} {}\n", "x".repeat(200), if n > 500 { "é" } else { "e" });
    let text: String = (0..1_000).map(line).collect();
    let legacy = text.chars().map(|c| c as u8).collect();
    for file in [text.clone().into(), gzip(&text), utf16(&text, u16::to_be_bytes), legacy] {
        fs::write(&path, &file).unwrap();
        let (source, log) = restarted(Files::new([&path]), None);
        start(source).unwrap();
        let log = log.lock().unwrap();
        assert!(log.len() > 3);
        for (saved, count) in log.iter() {
            let (_, output) = start(restarted(Files::new([&path]), Some(saved)).0).unwrap();
            assert!(output.take().iter().eq(text.lines().skip(*count)), "{saved}");
        }
        fs::write(&path, [b"!", &file[..]].concat()).unwrap();
        let error = start(restarted(Files::new([&path]), Some(&log[1].0)).0).err().unwrap();
        assert!(error.to_string().contains("it was replaced"), "{error}");
    }
}

#[test]
fn a_log_that_was_rotated_while_the_job_was_down_resumes_under_its_new_name() {
    let folder = tempfile::tempdir().unwrap();
    let [log, newer, older] = ["app.log", "app.log.1", "app.log.2"].map(|n| folder.path().join(n));
    append(&log, "read\n");
    let (source, positions) = restarted(Files::new([&log]).follow(), None);
    assert_eq!(start(source).unwrap().1.take(), ["read"]);
    let (saved, _) = positions.lock().unwrap().pop().unwrap();

    append(&log, "1\n");
    fs::rename(&log, older).unwrap();
    // Files are told apart in age by the file system's coarse clock.
    std::thread::sleep(SECOND / 50);
    append(&newer, "2\n");
    append(&log, "3\n");
    let (mut job, output) = start(restarted(Files::new([&log]).follow(), Some(&saved)).0).unwrap();
    job.advance(SECOND).unwrap();
    let knows_births = fs::metadata(&log).unwrap().created().is_ok();
    assert_eq!(sorted(output.take()).concat(), if knows_births { "123" } else { "13" });
}
