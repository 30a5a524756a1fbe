#!/usr/bin/env python3
"""Checks the apps as clusters of real processes on 127.0.0.1, on Linux.

usage: check_cluster.py FOLDER [CHECK...]

The folder holds the apps, built with the feature `cluster`. A debug build will do.
"""

import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from check_crashes import FLAGS, MOST_RECORDS, START, Job, Outcome, unbroken, wait_until
from check_limits import events
from local_cluster import DEADLINE_SECONDS, Cluster, Command
from verdicts import report, require

# For starting and ending on a busy machine. It is under the default timeouts, so they cannot pass
# for the ones that a check sets.
SLACK_SECONDS = 6


class Bench:
    """The apps, and inputs that the checks share."""

    def __init__(self, apps: Path, folder: Path) -> None:
        self.apps, self.folder, self.app = apps, folder, str(apps / "sessionize")
        self.inputs = folder / "inputs"
        self.steady = self.inputs / "steady.csv"

    @cached_property
    def expected(self) -> Outcome:
        """Makes the inputs. In `steady`, one session stays open from the start to the end."""
        self.inputs.mkdir()
        times = range(START + 300, START + MOST_RECORDS // 3, 300)
        # A restart checks some of the bytes it has read. The padding keeps it off the first record.
        pad = "x" * 8192
        first = f"t,k,{pad}\n{START},steady,{pad}\n"
        self.steady.write_text(first + "".join(f"{at},steady,\n" for at in times))
        return unbroken(self.app, self.inputs, 1)[0]

    def job(self, name: str, every: str | None) -> Job:
        return Job(self.app, self.inputs, self.folder / name, every)

    def endless(self) -> Command:
        """Prints one row, and then waits with one session open."""
        path = self.folder / "live.csv"
        path.write_text("t,k\n" + events([0, 4000]))
        return [self.app, *FLAGS, "--follow", path]


def get_going(cluster: Cluster) -> None:
    cluster.start_rest()
    wait_until(lambda: cluster.printed(0) or cluster.processes[0].poll(), "the first row")
    require(bool(cluster.printed(0)), f"the job should start: {cluster.said(0)}")


def call(cluster: Cluster) -> socket.socket | None:
    """A connection to process 0, if it listens."""
    with suppress(ConnectionRefusedError):
        address = ("127.0.0.1", cluster.ports[0])
        return cluster.enter_context(socket.create_connection(address, SLACK_SECONDS))
    return None


def require_error(cluster: Cluster, who: Iterable[int], *words: str, after: float = 0) -> None:
    """These processes fail with all these words, once a timeout of `after` seconds is over."""
    deadline = time.monotonic() + after + SLACK_SECONDS
    for index in who:
        status, said = cluster.status(index, deadline), cluster.said(index)
        error = said.partition("error: ")[2]
        is_right = status > 0 and all(word in error for word in words)
        require(is_right, f"process {index} should fail with {words}, not {status}: {said}")


def require_as_alone(cluster: Cluster) -> None:
    totals = cluster.finish()
    alone = subprocess.run(
        cluster.command, capture_output=True, timeout=DEADLINE_SECONDS, check=True
    )
    require(cluster.printed(0) == alone.stdout != b"", f"{cluster.command}: the rows differ")
    require(totals == alone.stderr.decode().splitlines()[-1], f"{cluster.command}: {totals}")


def same_bytes(bench: Bench) -> None:
    expected = bench.expected
    for size, workers in ((2, 2), (3, 1)):
        job = bench.job(f"same-{size}", None)
        command = [*job.command, "--workers", str(workers)]
        elsewhere = bench.job(f"elsewhere-{size}", None)
        page = elsewhere.output.with_name("page.html")
        with Cluster(size, command) as cluster:
            # Its files are in another folder, to show that it makes none.
            cluster.start(1, [*elsewhere.command, "--report", page])
            job.outcome(cluster.finish()).require_same_as(expected)
        made = list(page.parent.iterdir())
        require(not made, f"process 1 should make no file: {made}")
        print(f"ok: {size} processes give the rows, rejects and totals of one")


def small_inputs(bench: Bench) -> None:
    for app in ("sessionize", "word_count", "unpaid_orders"):
        with Cluster(3, [bench.apps / app]) as cluster:
            require_as_alone(cluster)
    print("ok: each app's sample is read once")

    for path in ("-", "/dev/fd/0"):
        with Cluster(2, [bench.app, *FLAGS, "--format", "csv", path]) as cluster:
            cluster.start_rest()
            require_error(cluster, [0, 1], "cannot share standard input")
    print("ok: standard input is refused")


def kill_and_rescale(bench: Bench) -> None:
    expected, job = bench.expected, bench.job("killed", "10ms")
    with Cluster(3, job.command) as cluster:
        cluster.start_rest()
        job.wait_for_size(cluster.processes[0], len(expected.rows) / 4, DEADLINE_SECONDS)
        cluster.processes[1].kill()
        require_error(cluster, [0, 2], f"{cluster.name(1)} is gone")
    rows = job.rows()
    is_part = expected.rows.startswith(rows) and 0 < len(rows) < len(expected.rows)
    report(is_part and b"steady" not in rows, "one of three is killed, and the others name it")

    # The first record is behind the checkpoint. Once it is erased, only a saved window has it.
    whole = bench.steady.read_text()
    bench.steady.write_text(whole.replace("steady", "erased", 1))
    with Cluster(2, job.command) as cluster:
        job.outcome(cluster.finish()).require_same_as(expected)
        said = cluster.said(0)
    bench.steady.write_text(whole)
    require("stopped" not in said, f"a job that has finished should not say otherwise: {said}")
    report("resumed from" in said, "two restore its open windows, and end as an unbroken run does")


def interrupts(bench: Bench) -> None:
    with Cluster(2, bench.endless()) as cluster:
        alone = cluster.start(0)
        wait_until(lambda: call(cluster), "process 0 to listen")
        alone.send_signal(signal.SIGINT)
        status = cluster.status(0, time.monotonic() + SLACK_SECONDS)
        report(status == 130, "Ctrl-C ends a process that waits for its peer")

    with Cluster(2, bench.endless()) as cluster:
        get_going(cluster)
        cluster.processes[1].send_signal(signal.SIGINT)
        cluster.finish()
        report(len(cluster.printed(0).splitlines()) == 2, "Ctrl-C in process 1 drains the job")

    expected, job = bench.expected, bench.job("stopped", "10ms")
    with Cluster(2, job.command) as cluster:
        cluster.start_rest()
        job.wait_for_size(cluster.processes[0], 1, DEADLINE_SECONDS)
        cluster.processes[1].terminate()
        cluster.finish()
        said = cluster.said(0)
    require("stopped at checkpoint" in said, f"process 0 should say that it stopped: {said}")
    require(job.size() < len(expected.rows), "the job should stop before its end")
    job.finish_as(expected, 2)
    report(job.has_resumed(), "SIGTERM stops two at a checkpoint, and one carries on")


def figures(cluster: Cluster, file: str, name: str) -> list[int]:
    """A figure from /proc for each process."""
    texts = [Path(f"/proc/{it.pid}/{file}").read_text() for it in cluster.processes.values()]
    found = [re.search(rf"{name}:\s*(\d+)", text) for text in texts]
    require(all(found), f"all processes should be running: {cluster.said(0)}")
    return [int(match[1]) for match in found if match]


def stalled_sink(bench: Bench) -> None:
    text, paths = "t,k\n" + events(range(2_000_000)), [bench.folder / f"{n}.csv" for n in range(3)]
    # Process 0's file ends at once, or alignment would stop the others even without credits.
    for path, contents in zip(paths, ["t,k\n" + events([0]), text, text], strict=True):
        path.write_text(contents)
    # With this gap every second ends a session.
    flags = ["--key", "k", "--time", "t", "--gap", "90s", "--lag", "60s"]
    flags += ["--workers", "1", "--peer-timeout", "2s"]
    with Cluster(3, [bench.app, *flags, *paths]) as cluster:
        rows = cluster.start(0, piped=True).stdout
        assert rows
        cluster.start_rest()
        require(bool(rows.readline()), f"the job should start: {cluster.said(0)}")

        def has_stopped_reading() -> bool:
            before = figures(cluster, "io", "rchar")
            time.sleep(1)
            return figures(cluster, "io", "rchar") == before

        wait_until(has_stopped_reading, "the sources to stop")
        # Each has also read its executable, to tell its build. Some kernels count sockets too.
        read = max(figures(cluster, "io", "rchar")) - Path(bench.app).stat().st_size
        report(read < len(text) / 2, f"a stalled sink stops reading at {read / len(text):.0%}")
        before = figures(cluster, "status", "VmRSS")
        time.sleep(3)
        after = figures(cluster, "status", "VmRSS")
        is_flat = all(now <= then + 512 for then, now in zip(before, after, strict=True))
        report(is_flat, f"no memory grows: {before} kB, and 3 s later {after} kB")

        require(len(rows.read(2**22)) == 2**22, f"rows should flow again: {cluster.said(0)}")
        rows.close()
        require_error(cluster, [1, 2], cluster.name(0))
        status = cluster.status(0, time.monotonic() + SLACK_SECONDS)
        report(status == 0, "a stall outlasts the peer timeout, and a closed pipe ends the job")


def refusals(bench: Bench) -> None:
    command = bench.endless()
    with Cluster(2, command) as cluster:
        cluster.start(0, secret="")
        require_error(cluster, [0], "set HIGHWATER_CLUSTER_SECRET")
        cluster.start(0, [*command, "--start-timeout", "2s"])
        cluster.start(1, secret="another")
        require_error(cluster, [1], cluster.name(0), "different secret")
        require_error(cluster, [0], cluster.name(1), "different secret", after=2)
    print("ok: a missing or wrong secret is refused")

    rebuilt = Path(shutil.copy(bench.app, bench.folder))
    with rebuilt.open("ab") as file:
        file.write(b"\0")
    others: list[tuple[Command, list[str]]] = [
        ([rebuilt, *command[1:]], ["different build"]),
        (["11m" if it == "10m" else it for it in command], ["different pipeline", "--gap"]),
        ([*command, "--outliers", "5"], ["different pipeline", "--outliers"]),
        ([*command, "--zone", "UTC"], ["different pipeline", '--zone "UTC"', "--zone unset"]),
        ([*command, command[-1]], ["different pipeline", "the inputs"]),
        ([*command, "--rejects", bench.folder / "rejects"], ["different pipeline", "--rejects"]),
    ]
    for other, words in others:
        with Cluster(2, command) as cluster:
            cluster.start(0)
            cluster.start(1, other)
            for index in (0, 1):
                require_error(cluster, [index], cluster.name(1 - index), *words)
    print("ok: a different build or pipeline is refused by name")

    with Cluster(2, [Path(bench.app).resolve(), *FLAGS, "--follow", "*.csv"]) as cluster:
        for index in (0, 1):
            own = bench.folder / f"machine-{index}"
            own.mkdir()
            for name in ("a.csv", "b.csv"):
                (own / name).write_text("t,k\n" + events([0]))
            cluster.start(index, ["env", "--chdir", own, *cluster.command])
        require_error(cluster, [0, 1], "one file system that all share")
    print("ok: copies of followed files are refused")


def lost_peers(bench: Bench) -> None:
    for missing, rest in ((0, [1, 2]), (2, [0, 1])):
        with Cluster(3, [*bench.endless(), "--start-timeout", "1s"]) as cluster:
            for index in rest:
                cluster.start(index)
            require_error(cluster, rest, "waited 1s", cluster.name(missing), after=1)
        with Cluster(3, [*bench.endless(), "--peer-timeout", "1s"]) as cluster:
            get_going(cluster)
            cluster.processes[missing].send_signal(signal.SIGSTOP)
            require_error(cluster, rest, f"{cluster.name(missing)} is gone", "silent", after=1)
            cluster.processes[missing].send_signal(signal.SIGCONT)
            require_error(cluster, [missing], "is gone")
            require(len(cluster.printed(0).splitlines()) == 1, "no open window should fire")
        print(f"ok: process {missing} is named when it is missing, and when it is frozen")


def strangers(bench: Bench) -> None:
    with Cluster(2, [bench.app]) as cluster:
        cluster.start(0)
        wait_until(lambda: call(cluster), "process 0 to listen")
        noise = random.Random(1).randbytes(100_000)
        junk = [b"", b"\0", b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 200, noise]
        for number in range(100):
            stranger = call(cluster)
            assert stranger, f"process 0 should go on listening: {cluster.said(0)}"
            with suppress(ConnectionError):
                # Some first open as a process would. Some hang up, and the rest stay.
                opening = stranger.recv(16) + (1).to_bytes(8, "little") if number % 3 == 0 else b""
                stranger.sendall(opening + junk[number % len(junk)])
            if number % 4 == 0:
                stranger.close()
        cluster.start(1, secret="another")
        require_error(cluster, [1], "different secret")
        cluster.start(1)
        require_as_alone(cluster)
    print("ok: stray connections, junk and a caller with another secret disturb nothing")


CHECKS = [
    same_bytes,
    small_inputs,
    kill_and_rescale,
    interrupts,
    stalled_sink,
    refusals,
    lost_peers,
    strangers,
]


def main(apps: str, *wanted: str) -> None:
    checks = {check.__name__: check for check in CHECKS}
    require(set(wanted) <= set(checks), f"the checks are {', '.join(checks)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(apps), Path(scratch))
        for name in wanted or checks:
            checks[name](bench)


if __name__ == "__main__":
    main(*sys.argv[1:])
