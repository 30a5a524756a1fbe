#!/usr/bin/env python3
"""Checks the apps as real processes on Linux: their exit codes, their rejects, and old checkpoints.

usage: check_apps.py FOLDER_OF_APPS
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from verdicts import report, require

DEADLINE_SECONDS = 120
START = 1_700_000_000
FIELDS = ["--key", "k", "--time", "t"]
FIXTURES = Path(__file__).resolve().parent.parent / "examples" / "fixtures" / "format-1"
# The first release was stopped partway through `shop.csv`, with these flags and `SAVING`.
RELEASED = {
    "sessionize": ["--key", "customer", "--time", "time"],
    "word_count": ["--text", "type", "--time", "time", "--window", "12h"],
    "unpaid_orders": ["--pay-within", "1m"],
}
SAVING = ["shop.csv", "--checkpoint-dir", "state", "--output", "out.jsonl"]


def shop() -> str:
    """The input of the fixtures. It must not change."""
    lines = ["time,type,order,customer\n"]
    for n in range(300_000):
        lines.append(f"{START + n},order,{n},c{n // 20_000}-{n % 3}\n")
        if n % 9_000:
            lines.append(f"{START + n},payment,{n},c{n // 20_000}-{n % 3}\n")
    return "".join(lines)


def run(app: Path, folder: Path, *flags: str, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [app, *flags],
        cwd=folder,
        input=text,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )


def wait_until(is_so: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not is_so():
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.005)


def released_checkpoints(apps: Path, folder: Path) -> None:
    (folder / "shop.csv").write_text(shop())
    for app, flags in RELEASED.items():
        job = shutil.copytree(FIXTURES / app, folder / app)
        (job / "shop.csv").hardlink_to(folder / "shop.csv")
        whole, resumed = (run(apps / app, job, *flags, *it) for it in (SAVING[:1], SAVING))
        require(resumed.returncode == 0 and "resumed from" in resumed.stderr, resumed.stderr)
        is_same = (job / "out.jsonl").read_text() == whole.stdout != ""
        report(is_same, f"{app} finishes a job of the first release")


def late_in_a_pipe(apps: Path, folder: Path) -> None:
    text = f"t,k\n{START + 100},a\n{START},a\n"
    done = run(apps / "sessionize", folder, "-", *FIELDS, text=text)
    require(done.returncode == 3 and len(done.stdout.splitlines()) == 1, done.stderr)
    report("line 3" in done.stderr, "a pipe keeps the default lag, and a late record exits with 3")


def late_behind_another_file(apps: Path, folder: Path) -> None:
    (folder / "in").mkdir()
    (folder / "in/a.csv").write_text(f"t,k\n{START},a\n{START + 90_000},a\n")
    flags = ["in", *FIELDS, "--follow", "--output", "out.jsonl", "--rejects", "rejects.jsonl"]

    def lines(name: str) -> list[str]:
        return (folder / name).read_text().splitlines() if (folder / name).exists() else []

    with subprocess.Popen([apps / "sessionize", *flags], cwd=folder, stderr=subprocess.PIPE) as app:
        try:
            wait_until(lambda: lines("out.jsonl"), "the first session")
            (folder / "in/b.csv").write_text(f"t,k\n{START + 1},b\n{START + 2},b\n")
            wait_until(lambda: len(lines("rejects.jsonl")) == 2, "the late records")
        finally:
            app.terminate()
        said = app.communicate(timeout=DEADLINE_SECONDS)[1]
    require(app.returncode == 0 and b"4 records, 2 late" in said, said.decode())
    records = [json.loads(line)["record"] for line in lines("rejects.jsonl")]
    report(records == [f"{START + 1},b", f"{START + 2},b"], "records behind other files are saved")


def interrupted(apps: Path, folder: Path) -> None:
    command: list[str | Path] = [apps / "sessionize", "-", *FIELDS]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe) as app:
        assert app.stdin and app.stdout
        app.stdin.write(f"t,k\n{START},a\n{START + 90_000},a\n".encode())
        app.stdin.flush()
        app.stdout.readline()
        app.send_signal(signal.SIGTERM)
        report(app.wait(DEADLINE_SECONDS) == 130, "an interrupted run exits with 130")


def broken_rejects(apps: Path, folder: Path) -> None:
    (folder / "a.csv").write_text(f"t,k\n{START},a\n" + "never,a\n" * 100_000)
    script = '"$0" a.csv --key k --time t --output out.jsonl --rejects >(head -1)'
    done = run(Path("bash"), folder, "-c", script, str(apps / "sessionize"))
    report(done.returncode == 1, "a broken pipe is an error for the rejects")


def refusals_keep_the_output(apps: Path, folder: Path) -> None:
    (folder / "a.csv").write_text(f"t,k\n{START},a\n")
    (folder / "long.jsonl").write_text(f'{{"t":{START}}}\n' * 500_000)
    (folder / "out.jsonl").write_text("earlier\n")
    for flags in (
        ["long.jsonl", *FIELDS, "--checkpoint-dir", "early", "--checkpoint-every", "50ms"],
        ["typo.csv", *FIELDS],
        ["a.csv", "typo.csv", *FIELDS],
        ["a.csv", "--key", "typo", "--time", "t"],
        ["a.csv", "--key", "typo", "--time", "t", "--checkpoint-dir", "state"],
        ["a.csv", "--key", "t", "--time", "k"],
        ["a.csv", "--key", "t", "--time", "k", "--checkpoint-dir", "state"],
    ):
        done = run(apps / "sessionize", folder, *flags, "--output", "out.jsonl")
        is_kept = (folder / "out.jsonl").read_text() == "earlier\n"
        report(done.returncode == 1 and is_kept, f"{' '.join(flags)} leaves the output as it was")


def plain_text_keeps_the_output(apps: Path, folder: Path) -> None:
    (folder / "a.txt").write_bytes(b"\xfa\xfb\n")
    (folder / "out.jsonl").write_text("earlier\n")
    done = run(apps / "word_count", folder, "a.txt", "--output", "out.jsonl")
    is_kept = (folder / "out.jsonl").read_text() == "earlier\n"
    report(done.returncode == 1 and is_kept, "text in another encoding leaves the output as it was")


def long_text(apps: Path, folder: Path) -> None:
    (folder / "long.txt").write_text("a bc def " * (15_000_000 // 9))
    flags = ["-f", "%M", str(apps / "word_count"), "long.txt", "--workers", "2"]
    peak = int(run(Path("/usr/bin/time"), folder, *flags).stderr.split()[-1])
    report(peak < 100_000, f"word_count takes {peak} kB for a line of 15 MB")


if __name__ == "__main__":
    for check in (
        released_checkpoints,
        late_in_a_pipe,
        late_behind_another_file,
        interrupted,
        broken_rejects,
        refusals_keep_the_output,
        plain_text_keeps_the_output,
        long_text,
    ):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(sys.argv[1]).resolve(), Path(scratch))
