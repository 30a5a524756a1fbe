//! What the app says and saves about its job. Each test runs it in a child process.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use tempfile::TempDir;

use super::*;

const FLAGS: &str = "SESSIONIZE_WATCHED";
const ONE_ROW: &str = "t,k\n2024-01-01 00:00:00,a\n";

struct App {
    folder: TempDir,
    child: Child,
}

impl App {
    /// Starts it on `in.csv`, in a folder of its own. In the child, this is the app instead.
    fn start(rows: &str, flags: &str) -> Self {
        if let Ok(flags) = std::env::var(FLAGS) {
            let args = Args::parse_from(flags.split_whitespace());
            let code = args.common.run(sessionize(&args, stdout()));
            std::process::exit((code != ExitCode::SUCCESS).into());
        }
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.csv"), rows).unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(FLAGS, format!("sessionize in.csv --key k --time t {flags}"))
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("said")).unwrap())
            .spawn()
            .unwrap();
        Self { folder, child }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    fn wait_until(&mut self, condition: impl Fn(&mut Self) -> bool) {
        let started = Instant::now();
        while !condition(self) {
            assert!(started.elapsed() < Duration::from_secs(60), "{}", self.read("said"));
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The exit code, and standard error.
    fn end(&mut self) -> (i32, String) {
        self.wait_until(|app| app.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap().code().unwrap(), self.read("said"))
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn late_records_bring_advice_above_the_last_line() {
    let rows = "t,k\n2024-01-01 00:01:00,a\n2024-01-01 00:00:15,a\n";
    let (code, said) = App::start(rows, "--lag 10s").end();
    assert!(code == 0 && said.contains("; --lag 45s would have kept all"), "{said}");
    assert!(said.ends_with("\n2 records, 1 late, 0 unreadable\n"), "{said}");
    assert_eq!(
        App::start(rows, "--lag 45s").end(),
        (0, "2 records, 0 late, 0 unreadable\n".into())
    );
}

#[cfg(unix)]
#[test]
fn a_waiting_job_is_explained_and_its_page_is_saved_while_it_runs_and_after_ctrl_c() {
    let mut app = App::start(ONE_ROW, "--follow --explain-every 50ms --report page.html");
    app.wait_until(|app| app.read("said").contains(r#""sessions" waits for"#));
    app.wait_until(|app| !app.read("page.html").is_empty());
    let running = app.read("page.html");
    assert!(running.trim_end().ends_with("</html>") && running.contains("waits for"), "{running}");

    Command::new("kill").args(["-INT", &app.child.id().to_string()]).status().unwrap();
    let (code, said) = app.end();
    assert!(code == 0 && said.ends_with("\n1 records, 0 late, 0 unreadable\n"), "{said}");
    let last = app.read("page.html");
    assert!(last.contains("sessions") && last != running);
    assert_eq!(fs::read_dir(&app.folder).unwrap().count(), 3, "a draft is left");
}

#[test]
fn a_stall_is_told_once_and_a_slow_reader_is_no_stall() {
    // More rows than the pipe holds, and nobody reads them.
    let rows: String = (0..5000).map(|key| format!("2024-01-01 00:00:00,{key}\n")).collect();
    let unread = App::start(&format!("t,k\n{rows}"), "");
    let explained = App::start(ONE_ROW, "--follow --explain-every 1h");
    // By the second warning, the others have had twice the time that they need for theirs.
    for _ in 0..2 {
        App::start(ONE_ROW, "--follow")
            .wait_until(|app| app.read("said").contains("(--idle sets one)"));
    }
    for mut app in [unread, explained] {
        assert_eq!((app.child.try_wait().unwrap(), app.read("said")), (None, String::new()));
    }
}

#[test]
fn the_page_is_saved_after_an_error() {
    let mut app = App::start(ONE_ROW, "--output missing/rows --report page.html");
    assert_eq!(app.end().0, 1);
    assert!(app.read("page.html").contains("sessions"));
}

#[test]
fn a_page_in_the_wrong_place_is_refused_at_the_start() {
    for (flags, reason) in [
        ("--report in.csv", "among the input files"),
        ("--report a --output ./a", "the --output file"),
        ("--report a --rejects a", "the --rejects file"),
        ("--report a --checkpoint-dir a", "in the --checkpoint-dir"),
        ("--report said", "standard error goes there"),
        ("--report ..", "not an ordinary file"),
        ("--report missing/a", "cannot write --report"),
        ("--report kafka://127.0.0.1:1/a", "cannot be a topic"),
    ] {
        let mut app = App::start(ONE_ROW, flags);
        let (code, said) = app.end();
        assert!(code == 2 && said.contains(reason), "{flags}: {said}");
        assert_eq!(app.read("in.csv"), ONE_ROW);
    }
}
