#!/usr/bin/env python3
"""Kills sessionize at random moments, and checks that it ends as an unbroken run does.

usage: check_crashes.py SESSIONIZE [SEED]

The seed decides the input, the worker counts and when each kill comes. The input is sized to the
speed of the binary, so a debug build will do.
"""

import gzip
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from verdicts import report, require

KILLS = 50
AMPLE, SCARCE = "1GiB", "512KiB"
DEADLINE_SECONDS = 120
UNBROKEN_SECONDS = 2.0
MOST_RECORDS = 6_000_000
START = 1_700_000_000
FLAGS = ["--key", "k", "--time", "t", "--gap", "10m", "--lag", "60s"]
FILES = ["a.csv", "b.csv.gz", "c.jsonl", "short.jsonl.gz"]


def wait_until(is_so: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not is_so():
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.005)


def generate(folder: Path, records: int, seed: int) -> None:
    """Keys come and go, so sessions are open at every moment. One file ends early."""
    rng = random.Random(seed)
    folder.mkdir(exist_ok=True)
    for name in FILES:
        is_csv = ".csv" in name
        lines = ["t,k\n"] if is_csv else []
        for n in range(records // (20 if "short" in name else 3)):
            luck = rng.random()
            at = START + n - (500 if luck < 0.002 else int(30 * luck))
            key = f"user-{n // 8 + int(200 * rng.random())}"
            if luck > 0.998:
                lines.append(f"unreadable,{key}\n")
            else:
                lines.append(f"{at},{key}\n" if is_csv else f'{{"t":{at},"k":"{key}"}}\n')
        text = "".join(lines).encode()
        (folder / name).write_bytes(gzip.compress(text, 1) if name.endswith(".gz") else text)


@dataclass
class Outcome:
    rows: bytes
    # Their order depends on how the threads interleave.
    rejects: Counter[bytes]
    totals: str

    def require_same_as(self, expected: "Outcome") -> None:
        require(self.totals == expected.totals, f"{self.totals}, not {expected.totals}")
        require(self.rows == expected.rows, "the output should be that of an unbroken run")
        require(self.rejects == expected.rejects, "the rejects should be those of an unbroken run")


class Job:
    """One command, with its own output and checkpoints, to be run any number of times."""

    def __init__(self, app: str, inputs: Path, folder: Path, every: str | None) -> None:
        folder.mkdir()
        self.output, self.rejects = folder / "output.jsonl", folder / "rejects.jsonl"
        self.checkpoints, self.log = folder / "checkpoints", folder / "stderr"
        self.command: list[str | Path] = [app, *FLAGS, inputs]
        self.command += ["--output", self.output, "--rejects", self.rejects]
        if every:
            self.command += ["--checkpoint-dir", self.checkpoints, "--checkpoint-every", every]

    @contextmanager
    def running(self, workers: int) -> Iterator[subprocess.Popen[bytes]]:
        """Kills the process at the end of the block, if it is still there."""
        with self.log.open("wb") as log:
            process = subprocess.Popen([*self.command, "--workers", str(workers)], stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def said(self) -> str:
        return self.log.read_text()

    def has_resumed(self) -> bool:
        return "resumed from" in self.said()

    def rows(self) -> bytes:
        return self.output.read_bytes() if self.output.exists() else b""

    def size(self) -> int:
        return self.output.stat().st_size if self.output.exists() else 0

    def wait_for_size(self, process: subprocess.Popen[bytes], size: float, limit: float) -> None:
        deadline = time.monotonic() + limit
        while self.size() < size and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)

    def outcome(self, totals: str) -> Outcome:
        return Outcome(self.rows(), Counter(self.rejects.read_bytes().splitlines()), totals)

    def finish(self, workers: int) -> Outcome:
        with self.running(workers) as process:
            require(process.wait(DEADLINE_SECONDS) == 0, f"the run should succeed: {self.said()}")
        return self.outcome(self.said().splitlines()[-1])

    def finish_as(self, expected: Outcome, workers: int) -> None:
        self.finish(workers).require_same_as(expected)


def unbroken(app: str, inputs: Path, seed: int) -> tuple[Outcome, float]:
    """Grows the input until a run takes long enough. Returns its outcome and its seconds."""
    records = 30_000
    while True:
        generate(inputs, records, seed)
        began = time.monotonic()
        outcome = Job(app, inputs, inputs.with_name(f"unbroken-{records}"), None).finish(2)
        seconds = time.monotonic() - began
        if seconds > UNBROKEN_SECONDS / 2 or records == MOST_RECORDS:
            report(not re.search(r"\b0 ", outcome.totals), f"unbroken: {outcome.totals}")
            return outcome, seconds
        records = min(int(records * UNBROKEN_SECONDS / seconds), MOST_RECORDS)


def kills(
    app: str, inputs: Path, expected: Outcome, seconds: float, rng: random.Random, memory: str
) -> None:
    """A job that reaches its end before the kills are used up is followed by another."""
    killed = restored = jobs = spilled = 0
    while killed < KILLS:
        jobs += 1
        require(jobs <= KILLS, "the runs should last long enough to be killed")
        job = Job(app, inputs, inputs.with_name(f"killed-{memory}-{jobs}"), "10ms")
        job.command += ["--memory", memory]
        while killed < KILLS:
            before = job.size()
            with job.running(rng.randint(1, 8)) as process:
                # Some kills come while it starts and restores. The rest let it commit first.
                if rng.random() < 0.7:
                    job.wait_for_size(process, before + 1, DEADLINE_SECONDS)
                time.sleep(rng.uniform(0, seconds / 30))
                if job.size() > before > 0:
                    # Its sink can write before its main thread has had a turn.
                    wait_until(job.has_resumed, "it to say that it resumed")
            if process.returncode == 0:
                break
            require(process.returncode == -signal.SIGKILL, f"it failed by itself: {job.said()}")
            killed += 1
            rows = job.rows()
            require(expected.rows.startswith(rows), "the output should hold only final rows")
            require(len(rows) >= before, "committed rows should stay")
            # Rows are committed after their checkpoint, and sessions are open until the last row.
            # That the next run does start from there shows in the output never shrinking.
            restored += 0 < len(rows) < len(expected.rows)
        spilled += any(job.checkpoints.glob("segment-*"))
        job.finish_as(expected, rng.randint(1, 8))
    report(killed == KILLS, f"{killed} kills in {jobs} jobs in {memory}, with the same bytes")
    report((spilled > 0) == (memory != AMPLE), f"{spilled} of the jobs had state on disk")
    report(5 * restored >= 4 * killed, f"{restored} of the restarts restored open windows")


def signals(app: str, inputs: Path, expected: Outcome) -> None:
    job = Job(app, inputs, inputs.with_name("stopped"), "10ms")
    for workers, number in ((3, signal.SIGTERM), (1, signal.SIGINT)):
        before = job.size()
        with job.running(workers) as process:
            job.wait_for_size(process, before + 1, DEADLINE_SECONDS)
            process.send_signal(number)
            status = process.wait(DEADLINE_SECONDS)
        require(status == 0 and "stopped at checkpoint" in job.said(), f"{status}: {job.said()}")
        is_part = expected.rows.startswith(job.rows()) and job.size() < len(expected.rows)
        report(is_part, f"{number.name} takes a checkpoint and fires no open window")
    job.finish_as(expected, 2)
    report(job.has_resumed(), "a stopped job resumes, and ends as an unbroken one")

    def stamps() -> list[tuple[int, int]]:
        return [(s.st_mtime_ns, s.st_ino) for s in (job.output.stat(), job.rejects.stat())]

    finished = stamps()
    for workers in (5, 1):
        job.finish_as(expected, workers)
    report(stamps() == finished, "a finished job that is run again changes nothing")


def overlaps(app: str, inputs: Path) -> None:
    first, other = inputs / FILES[0], inputs.with_name("other.jsonl")
    before = first.read_bytes()
    cases: list[list[str | Path]] = [
        ["--output", first],
        ["--output", inputs / "new.jsonl"],
        ["--report", inputs / "page.html"],
        ["--output", other, "--rejects", other],
    ]
    for flags in cases:
        command = [app, *FLAGS, inputs, *flags]
        run = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
        require(
            re.search(rb"another place|file of its own", run.stderr) is not None,
            f"{flags} should be refused",
        )
    report(first.read_bytes() == before, "no output may be an input")


def main(app: str, seed: str = "1") -> None:
    print(f"seed {seed}")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch) / "inputs"
        expected, seconds = unbroken(app, inputs, int(seed))
        for memory in (AMPLE, SCARCE):
            kills(app, inputs, expected, seconds, random.Random(int(seed)), memory)
        signals(app, inputs, expected)
        overlaps(app, inputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
