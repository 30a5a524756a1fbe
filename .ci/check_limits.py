#!/usr/bin/env python3
"""Checks what sessionize does with large, numerous and live input, as a real process on Linux.

usage: check_limits.py SESSIONIZE
"""

import filecmp
import json
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from verdicts import report, require

DEADLINE_SECONDS = 120
START = 1_700_000_000
FLAGS = ["--key", "k", "--time", "t", "--lag", "60s", "--workers", "2"]


def events(seconds: Iterable[int]) -> str:
    """Each key lasts 5,000 seconds, so the number of open sessions stays the same."""
    return "".join(f"{START + n},{n // 5000}-{n % 100}\n" for n in seconds)


def peak_kb(app: str, *arguments: str | Path, totals: str) -> int:
    """The peak resident memory of a run that may open 256 files."""
    with tempfile.NamedTemporaryFile("r") as peak:
        run = subprocess.run(
            ["/usr/bin/time", "-f", "%M", "-o", peak.name, app, *FLAGS, *arguments],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        require(run.stderr.endswith(f"{totals}\n"), f"expected {totals}: {run.stderr[-500:]}")
        return int(peak.read().split()[-1])


def clean(records: int) -> str:
    return f"{records} records, 0 late, 0 unreadable"


def long_input(app: str, folder: Path) -> None:
    peaks = []
    for records in (500_000, 5_000_000):
        path = folder / "long.csv"
        path.write_text("t,k\n" + events(range(records)))
        peaks.append(peak_kb(app, path, totals=clean(records)))
    report(peaks[1] <= 1.5 * peaks[0], f"{peaks[0]} kB, and {peaks[1]} kB for ten times the input")


def many_keys(app: str, folder: Path) -> None:
    """Two million sessions are open at once."""
    path, keys, peaks = folder / "keys.csv", 2_000_000, []
    path.write_text("t,k\n" + "".join(f"{START + n // keys},{n % keys}\n" for n in range(2 * keys)))
    for memory in ("16GiB", "32MiB"):
        flags: list[str | Path] = ["--memory", memory, "--spill-dir", folder]
        peaks.append(
            peak_kb(app, path, *flags, "--output", folder / memory, totals=clean(2 * keys))
        )
    require(filecmp.cmp(folder / "16GiB", folder / "32MiB", False), "the rows should be the same")
    require(len(list(folder.iterdir())) == 3, "its private directory should be gone")
    report(peaks[1] <= (40 + 64) * 1024 < peaks[0], f"{peaks[0]} kB, and {peaks[1]} kB in 32 MiB")


def long_line(app: str, folder: Path) -> None:
    path = folder / "line.csv"
    with path.open("w") as file:
        file.write("t,k\n" + events([0]))
        for _ in range(2048):
            file.write("x" * 2**20)
        file.write("\n" + events([1]))
    peak = peak_kb(app, path, totals="3 records, 0 late, 1 unreadable")
    report(peak < 500_000, f"a line of 2 GB is refused in {peak} kB")


def many_files(app: str, folder: Path) -> None:
    """Both runs have the same records, since a longer run is likelier to fill its channels."""
    peaks, end = [], 2000 * 86_400
    for files in (200, 2000):
        logs, length = folder / f"{files}-files", end // files
        logs.mkdir()
        for start in range(0, end, length):
            (logs / f"{start}.csv").write_text("t,k\n" + events(range(start, start + length, 20)))
        peaks.append(median(peak_kb(app, logs, totals=clean(end // 20)) for _ in range(3)))
    each = (peaks[1] - peaks[0]) / 1800
    report(each <= 4, f"2,000 daily files take {each:.1f} kB each, with 256 descriptors")


def interrupt(app: str, folder: Path) -> None:
    path = folder / "live.csv"
    path.write_text("t,k\n" + events([0, 4000]))
    command: list[str | Path] = [app, *FLAGS, "--follow", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        deadline = threading.Timer(DEADLINE_SECONDS, process.kill)
        deadline.start()
        assert process.stdout
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rows = [json.loads(line) for line in [first, *process.stdout]]
        status = process.wait()
        deadline.cancel()
    report((len(rows), status) == (2, 0), f"Ctrl-C writes the open session: {len(rows)} rows")


if __name__ == "__main__":
    for check in (long_input, many_keys, long_line, many_files, interrupt):
        with tempfile.TemporaryDirectory() as scratch:
            check(sys.argv[1], Path(scratch))
