"""Measures the six workloads, and checks every result against the loop's."""

import statistics
from dataclasses import dataclass, field

from .process import Failure, Json, Runner, log

# Millions of records at scale 1. Engines that a row does not name get the first number.
RECORDS: dict[str, tuple[float, dict[str, float]]] = {
    "tumbling": (200, {"renoir": 60, "jet": 60, "flink": 20}),
    "tumbling_wide": (60, {"renoir": 20, "jet": 10, "flink": 6}),
    "sliding": (200, {"renoir": 60, "jet": 40, "flink": 8}),
    "session": (80, {"renoir": 30, "jet": 5, "flink": 3}),
    "word_count": (5, {"renoir": 2, "jet": 1.5, "flink": 1.5}),
    "keyed_process": (200, {"renoir": 100, "jet": 20, "flink": 16}),
    "timers": (30, {}),
    "interval_join": (30, {}),
    "as_of_join": (40, {}),
    "tumbling_many_keys": (120, {}),
    "session_many_keys": (25, {}),
}
# Every engine has these. Only highwater and the loop have the rest.
COMMON = [workload for workload, (_, others) in RECORDS.items() if others]
# The same for `sliding` without panes, where each record updates 60 windows.
RECORDS_WITHOUT_PANES = {"flink": 0.3}


@dataclass
class Cell:
    """One engine on one workload with one number of workers."""

    workload: str
    workers: int
    engine: str
    records: int
    runs: list[Json] = field(default_factory=list)
    error: str | None = None

    def summary(self) -> Json:
        rates = [self.records / run["seconds"] / 1e6 for run in self.runs]
        return {
            **vars(self),
            "median_mrps": statistics.median(rates) if rates else None,
            "min_mrps": min(rates, default=None),
            "max_mrps": max(rates, default=None),
            "peak_rss_mb": max((run["rss_mb"] for run in self.runs), default=None),
        }


@dataclass
class Throughput:
    """A comparison of the engines in `commands`, of which one is `loop`."""

    commands: dict[str, list[str]]
    runner: Runner
    runs: dict[str, int]
    scale: float
    records: int | None
    panes: bool
    answers: dict[tuple[str, int], tuple[int, str]] = field(default_factory=dict)

    def measure(self, workloads: list[str], worker_counts: list[int]) -> Json:
        rows = [
            row
            for workers in worker_counts
            for workload in workloads
            for row in self._take_turns(workload, workers)
        ]
        means = []
        for workers in worker_counts:
            for engine in self.commands:
                own = [row for row in rows if (row["workers"], row["engine"]) == (workers, engine)]
                shares = [row["share_of_loop"] for row in own]
                mean = statistics.geometric_mean(shares) if all(shares) else None
                means.append({"workers": workers, "engine": engine, "share_of_loop": mean})
        return {"panes": self.panes, "rows": rows, "geometric_means": means}

    def _take_turns(self, workload: str, workers: int) -> list[Json]:
        cells = [Cell(workload, workers, e, self._records(workload, e)) for e in self.commands]
        turns = max(self.runs.values())
        for turn in range(turns):
            log(f"{workload}, {workers} worker(s), run {turn + 1} of {turns}")
            first = turn % len(cells)
            for cell in cells[first:] + cells[:first]:
                if not cell.error and turn < self.runs[cell.engine]:
                    self._add_run(cell)
        rows = [cell.summary() for cell in cells]
        loop = next(row["median_mrps"] for row in rows if row["engine"] == "loop")
        for row in rows:
            row["share_of_loop"] = (
                row["median_mrps"] / loop if row["median_mrps"] and loop else None
            )
        return rows

    def _records(self, workload: str, engine: str) -> int:
        default, smaller = RECORDS[workload]
        if workload == "sliding" and not self.panes:
            smaller = smaller | RECORDS_WITHOUT_PANES
        return self.records or max(1, round(smaller.get(engine, default) * 1e6 * self.scale))

    def _add_run(self, cell: Cell) -> None:
        wanted = self._answer(cell)
        try:
            run = self._run(cell.engine, cell)
            if (got := (run["results"], run["checksum"])) != wanted:
                raise Failure(f"results and checksum are {got}, the loop's are {wanted}")
            if not run["seconds"] > 0:
                raise Failure(f"it claims to have taken {run['seconds']} seconds")
            cell.runs.append(run)
        except Failure as error:
            cell.error, cell.runs = str(error), []
            log(f"{cell.engine}: {error}")

    def _answer(self, cell: Cell) -> tuple[int, str]:
        key = (cell.workload, cell.records)
        if key not in self.answers:
            run = self._run("loop", cell)
            self.answers[key] = (run["results"], run["checksum"])
            if not run["results"]:
                log(f"warning: {cell.workload} has no results to check at {cell.records} records")
        return self.answers[key]

    def _run(self, engine: str, cell: Cell) -> Json:
        panes = ["BENCH_PANES=1"] if self.panes else ["-u", "BENCH_PANES"]
        command = ["env", *panes, *self.commands[engine], cell.workload]
        job = (cell.workload, cell.records, cell.workers)
        return self.runner.run(command, job, ["seconds", "results", "checksum"], cell.workers)
