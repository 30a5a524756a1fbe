//! How the apps write to a terminal: messages in terms of their flags, around a progress bar.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use highwater::sources::FileProgress;
use indicatif::{ProgressBar, ProgressStyle};

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// The library's messages name its options, which the apps offer as flags.
pub(crate) fn in_terms_of_flags(message: &impl ToString) -> String {
    let flags: [(&str, &str); _] = [
        ("`Cluster::start_timeout`", "--start-timeout"),
        ("`Checkpoints::allow_fallback`", "--allow-fallback"),
        ("TimeOptions::format", "--time-format"),
        (
            "(TimeOptions::epoch_unit) as spreadsheet days",
            "as spreadsheet days (--epoch-unit days)",
        ),
        ("TimeOptions::epoch_unit", "--epoch-unit"),
        ("TimeOptions::repeated_time", "--repeated-time"),
        ("TimeOptions::zone", "--zone"),
        ("`decimal_mark`", "--decimal-mark"),
        ("`log_format`", "--log-format"),
        ("`columns`", "--columns"),
        ("`records`", "--records"),
        ("`delimiter`", "--delimiter"),
        ("`encoding`", "--encoding"),
        ("`format`", "--format"),
        ("`max_record_bytes`", "--max-record-bytes"),
        ("another checkpoint directory", "another --checkpoint-dir"),
        ("a new checkpoint directory", "a new --checkpoint-dir"),
        ("an empty checkpoint directory", "an empty --checkpoint-dir"),
        ("`with_outliers`", "--outliers"),
        ("`with_idleness`", "--idle"),
        ("more `memory`", "more --memory"),
        ("`Pipeline::spill_directory`", "--spill-dir"),
        ("more `workers`", "more --workers"),
        ("; a lag of ", "; --lag "),
        ("with a lag of ", "with --lag "),
        (" and the `WatermarkStrategy`", " and --outliers"),
        ("the choice of `Timestamp::from_secs`, `from_millis` or the like", "--epoch-unit"),
    ];
    let mut message = message.to_string();
    if let Some(advice) = message.find("allow the loss with `Checkpoints::discard_state") {
        message.replace_range(advice.., "start anew with another --checkpoint-dir");
    }
    while let Some((before, rest)) = message.split_once("`with_outliers(")
        && let Some((count, after)) = rest.split_once(")`")
    {
        message = format!("{before}--outliers {count}{after}");
    }
    flags.iter().fold(message, |text, (option, flag)| text.replace(option, flag))
}

/// Shows a progress bar from now on, if standard error is a terminal.
pub(crate) fn show_progress(progress: FileProgress) {
    if !io::stderr().is_terminal() {
        return;
    }
    let bar = BAR.get_or_init(ProgressBar::no_length);
    thread::spawn(move || {
        let style =
            |template| ProgressStyle::with_template(template).expect("the template is valid");
        while !bar.is_finished() {
            bar.set_style(style(match progress.bytes_total() {
                Some(_) => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
                None => "{spinner} {bytes} read",
            }));
            progress.bytes_total().into_iter().for_each(|total| bar.set_length(total));
            bar.set_position(progress.bytes_read());
            thread::sleep(Duration::from_millis(100));
        }
    });
}

pub(crate) fn clear_progress() {
    BAR.get().into_iter().for_each(ProgressBar::finish_and_clear);
}

fn above_bar<R>(write: impl FnOnce() -> R) -> R {
    match BAR.get() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Unlike `eprintln!`, this does not panic when standard error is closed.
pub(crate) fn say(line: impl std::fmt::Display) {
    // Messages quote the input, which a terminal must not obey.
    let mut text = String::new();
    for c in format!("{line}\n").chars() {
        if c.is_control() && c != '\n' { text.extend(c.escape_debug()) } else { text.push(c) }
    }
    let _ = above_bar(|| io::stderr().write_all(text.as_bytes()));
}

/// Ends the process because of what its arguments ask for.
pub(crate) fn refuse(problem: impl std::fmt::Display) -> ! {
    say(format_args!("error: {problem}"));
    std::process::exit(2)
}

/// Standard output, kept clear of the progress bar where both share a terminal.
pub fn stdout() -> impl Write + Send + 'static {
    struct Rows {
        is_terminal: bool,
    }

    impl Write for Rows {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let write = || io::stdout().write_all(bytes).map(|()| bytes.len());
            if self.is_terminal { above_bar(write) } else { write() }
        }

        fn flush(&mut self) -> io::Result<()> {
            io::stdout().flush()
        }
    }
    Rows { is_terminal: io::stdout().is_terminal() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_flags() {
        let said = "`with_outliers(5)` or `with_outliers(12)`, with a lag of 2h (`with_idleness`)";
        assert_eq!(
            in_terms_of_flags(&said),
            "--outliers 5 or --outliers 12, with --lag 2h (--idle)"
        );
    }
}
