"""Measures the time from the record that closes a window to its results."""

import os
from bisect import bisect_left
from itertools import accumulate, product
from statistics import median

from .process import Failure, Json, Runner, log

ENGINES = ["highwater", "jet"]
RECORDS_PER_SECOND = 1_000_000
PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "p99.99": 99.99, "max": 100}


def percentiles(delays: list[list[int]]) -> Json:
    """The nearest-rank percentiles of pairs of a delay and its number of results."""
    if not delays:
        raise Failure("no window closed after the warm-up; raise --seconds")
    delays = sorted(delays)
    ranks = list(accumulate(count for _, count in delays))
    micros = {
        name: delays[bisect_left(ranks, ranks[-1] * percent / 100)][0]
        for name, percent in PERCENTILES.items()
    }
    return {"samples": ranks[-1], "micros": micros}


def summary(runs: list[Json]) -> Json:
    """The median of each figure."""
    micros = {name: median(run["micros"][name] for run in runs) for name in PERCENTILES}
    others = {name: median(run[name] for run in runs) for name in ("samples", "cores")}
    return {"micros": micros, **others, "runs": runs}


def measure(
    commands: dict[str, list[str]],
    runner: Runner,
    worker_counts: list[int],
    turns: int,
    seconds: float,
    warm_up: float,
) -> Json:
    skipped = round(warm_up * RECORDS_PER_SECOND)
    records = skipped + round(seconds * RECORDS_PER_SECOND)
    # Jet's advice is to leave the collector a core, so fewer workers do not get fewer CPUs.
    cpus = min(max(worker_counts), len(os.sched_getaffinity(0)))
    runs: dict[tuple[int, str], list[Json]] = {job: [] for job in product(worker_counts, commands)}
    errors: dict[tuple[int, str], str] = {}
    wanted = None
    for _, (workers, engine) in product(range(turns), runs):
        log(f"latency of {engine}, {workers} worker(s), {warm_up + seconds:g} s")
        try:
            run = runner.run(
                [*commands[engine], "--warm-up", str(skipped)],
                ("latency", records, workers),
                ["results", "counted", "sum", "delays"],
                cpus,
            )
            if run["counted"] != records:
                raise Failure(f"its windows hold {run['counted']} of {records} records")
            got = (run["results"], run["sum"])
            if got != (wanted := wanted or got):
                raise Failure(f"results and sum are {got}, the first run's are {wanted}")
            runs[workers, engine].append(percentiles(run.pop("delays")) | run)
        except Failure as error:
            errors[workers, engine] = str(error)
            log(f"{engine}: {error}")
    rows = [
        {"engine": engine, "workers": workers, "error": errors.get((workers, engine))}
        | (summary(own) if own else {})
        for (workers, engine), own in runs.items()
    ]
    return {"seconds": seconds, "warm_up": warm_up, "cpus": cpus, "latency": True, "rows": rows}
