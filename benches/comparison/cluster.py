"""Runs jobs of WORKLOADS.md on highwater and on timely, each as several processes on loopback.

The engines take turns. A run lasts from when the processes are connected until the last has
ended, and its results must be those of a single process. Each process is confined to as many
CPUs as it has workers. Bytes are all that highwater's processes sent, over all input records.

It needs Linux, Python 3.11, Cargo, taskset and GNU time.

Exit status: 0 if all results agree, 1 if any differs or anything fails.
"""

import argparse
import socket
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from .arguments import absolute, positive_integer, positive_number, some_of
from .engines import ROOT, Builder
from .process import Failure, Json, Runner, log
from .throughput import COMMON, RECORDS

ENGINES = ["highwater", "timely"]
# timely's `word_count` routes by a hash that each process seeds for itself.
WORKLOADS = [workload for workload in COMMON if workload != "word_count"]
HEADER = (
    "| Workload | highwater, M records/s | timely, M records/s | Ratio | Bytes sent a record |\n"
    "|---|--:|--:|--:|--:|"
)


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in held]


def tally(lines: list[Json]) -> tuple[int, int]:
    """The number of results of all processes, and their checksum."""
    checksum = sum(int(line["checksum"]) for line in lines) % 2**64
    return sum(line["results"] for line in lines), checksum


@dataclass(frozen=True)
class Comparison:
    """What all workloads have in common."""

    commands: dict[str, list[str]]
    runner: Runner
    processes: int
    workers: int
    runs: int

    def row(self, workload: str, records: int) -> str:
        job = (workload, records, self.workers)
        alone = [*self.commands["highwater"], workload]
        wanted = tally([self.runner.run(alone, job, ["results", "checksum"], self.workers)])
        rates: dict[str, list[float]] = {engine: [] for engine in ENGINES}
        sent = []
        for turn in range(self.runs):
            for engine in reversed(ENGINES) if turn % 2 else ENGINES:
                lines = self._run(engine, job)
                if (got := tally(lines)) != wanted:
                    raise Failure(f"{engine} gives {got} on {workload}, one process {wanted}")
                rates[engine].append(records / max(line["seconds"] for line in lines) / 1e6)
                if engine == "highwater":
                    sent.append(sum(line["sent_bytes"] for line in lines) / records)
                log(f"{workload}, run {turn + 1}, {engine}: {rates[engine][-1]:.1f} M records/s")
        ours, theirs = (statistics.median(rates[engine]) for engine in ENGINES)
        figures = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} | {statistics.median(sent):.2f}"
        return f"| `{workload}` | {figures} |"

    def _run(self, engine: str, job: tuple[str, int, int]) -> list[Json]:
        hosts = ",".join(free_addresses(self.processes))
        fields = ["seconds", "results", "checksum"]
        if engine == "highwater":
            fields.append("sent_bytes")

        def member(process: int) -> Json:
            command = [*self.commands[engine], job[0], "--hosts", hosts, "--process", str(process)]
            return self.runner.run(command, job, fields, self.workers, process * self.workers)

        with ThreadPoolExecutor(self.processes) as pool:
            return list(pool.map(member, range(self.processes)))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/compare-cluster",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--workloads",
        type=some_of(WORKLOADS),
        default=["tumbling", "keyed_process"],
        help=f"{','.join(WORKLOADS)} (default tumbling,keyed_process)",
    )
    add("--processes", type=positive_integer, default=2, help="(default 2)")
    add("--workers", type=positive_integer, default=1, help="in each process (default 1)")
    add("--runs", type=positive_integer, default=7, help="runs for each median (default 7)")
    add("--scale", type=positive_number, default=1.0, help="multiplies the record counts")
    add("--seed", type=int, default=1, help="seed of the records (default 1)")
    add("--timeout", type=positive_number, default=300, help="seconds for one run (default 300)")
    add("--no-pin", dest="pin", action="store_false", help="let every process use all CPUs")
    add(
        "--build-dir",
        type=absolute,
        default=ROOT / "target" / "peers",
        metavar="DIR",
        help="where timely's program is built (default target/peers)",
    )
    add("--highwater", type=absolute, metavar="DIR", help="use the program already built in DIR")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    builder = Builder(args.build_dir, args.highwater)
    runner = Runner(args.seed, args.timeout, args.pin)
    try:
        commands = {engine: builder.cluster(engine) for engine in ENGINES}
        comparison = Comparison(commands, runner, args.processes, args.workers, args.runs)
        rows = [
            comparison.row(workload, max(1, round(RECORDS[workload][0] * 1e6 * args.scale)))
            for workload in args.workloads
        ]
    except (Failure, OSError) as error:
        log(f"compare-cluster: {error}")
        return 1
    print(HEADER, *rows, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
