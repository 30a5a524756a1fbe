"""Runs the jobs on large state of WORKLOADS.md: in memory, within a budget, and on Flink."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .engines import ROOT, Builder, call
from .process import Failure, log

KEY_AND_VALUE = 116
UNLIMITED = 1 << 40
MIB = 1 << 20
# The records after the first of each key, as a multiple of the keys: for highwater, and for Flink.
JOBS: dict[str, tuple[float, float | None]] = {
    "hot_set": (4, 0.4),
    "uniform": (1, 0.2),
    "tumbling": (3, None),
    "sessions": (3, None),
}


@dataclass(frozen=True)
class Setup:
    keys: int
    folder: Path

    @property
    def state(self) -> int:
        return self.keys * KEY_AND_VALUE

    def run(self, command: list[str], job: str, share: float, memory: int) -> dict[str, Any]:
        log(f"{job}: {Path(command[0]).name} in {memory // MIB} MiB")
        numbers = map(str, [self.keys, int(self.keys * share), memory])
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            figures: dict[str, Any] = json.loads(call(*command, job, *numbers, folder))
        return figures


def micros(figures: dict[str, Any]) -> float:
    return float(1e6 * figures["cpu_seconds"] / figures["records"])


def compare(setup: Setup, job: str, ours: list[str], flink: list[str] | None) -> str:
    (share, flinks_share), budget = JOBS[job], setup.state // 10
    whole, cut = (setup.run(ours, job, share, memory) for memory in (UNLIMITED, budget))
    if whole["checksum"] != cut["checksum"]:
        raise Failure(f"the budget has changed the results of {job}")
    theirs = "|"
    if flink and flinks_share:
        peer = setup.run(flink, job, flinks_share, budget)
        if peer["checksum"] != setup.run(ours, job, flinks_share, UNLIMITED)["checksum"]:
            raise Failure(f"Flink's results of {job} differ")
        theirs = f"{micros(peer):.1f} | {micros(peer) / micros(cut):.1f}"
    return (
        f"| `{job}` | {micros(whole):.2f} | {micros(cut):.2f} | {micros(whole) / micros(cut):.2f} "
        f"| {theirs} | {cut['peak_memory'] / MIB:.0f} | {cut['peak_disk'] / setup.state:.1f} |"
    )


def checkpoints(setup: Setup, ours: list[str]) -> str:
    found = setup.run(ours, "checkpoints", 0, setup.state // 10)
    changed, new, pauses = found["changed_bytes"], found["new_bytes"], found["pause_micros"]
    same, other = found["restore_seconds"]
    return "\n".join(
        [
            f"new bytes over changed bytes: median {statistics.median(new) / changed:.2f}",
            f"all writes over changed bytes: {found['all_written'] / len(new) / changed:.1f}",
            f"longest wait of a record: median {statistics.median(pauses) / 1e3:.1f} ms",
            f"the same in the worst checkpoint: {max(pauses) / 1e3:.1f} ms",
            f"to the first result: {same:.2f} s, and {other:.2f} s at another number of workers",
            f"disk over state: {found['peak_disk'] / setup.state:.1f}",
            f"peak memory: {found['peak_memory'] / MIB:.0f} MiB",
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/compare-state", description=__doc__)
    add = parser.add_argument
    add("--keys", type=int, default=10_000_000, help="default 10,000,000")
    add("--dir", type=Path, default=Path("/var/tmp"), help="for the state (default /var/tmp)")
    add("--no-flink", action="store_true", help="leave Flink out")
    add("--build-dir", type=Path, default=ROOT / "target" / "peers", help="for Flink's build")
    add("--highwater", type=Path, metavar="DIR", help="use the programs that are built there")
    args = parser.parse_args()
    builder, setup = Builder(args.build_dir, args.highwater), Setup(args.keys, args.dir)
    try:
        ours = builder.large_state("highwater")
        flink = None if args.no_flink else builder.large_state("flink")
        rows = [compare(setup, job, ours, flink) for job in JOBS]
        rest = checkpoints(setup, ours)
    except Failure as error:
        log(f"compare-state: {error}")
        return 1
    print(f"{setup.state // MIB} MiB of state, in {setup.state // 10 // MIB} MiB; CPU µs a record")
    print("| Job | In memory | In the budget | Share | Flink | Times Flink | MiB | Disk |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|", *rows, rest, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
