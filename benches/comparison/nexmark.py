"""Runs Nexmark's queries on highwater, Flink and DuckDB in turns, at 2 workers, and prints a table.

SUITE is a folder with the programs `generate`, `check`, `reference` and `flink/run`, and with
`reference.sql`.

highwater's rows are first checked on a smaller input. The Python that runs this needs DuckDB.
"""

import argparse
import json
import math
import statistics
import sys
from pathlib import Path

from . import chart
from .arguments import absolute, output_file, positive_integer
from .engines import ROOT, Builder, call
from .process import Failure, log
from .tables import number, table

QUERIES = [f"q{index}" for index in range(23)]
# Flink cannot run it as a stream.
NOT_ON_FLINK = "q6"
# Flink sends updates of these results, where highwater sends only the last.
UPDATING = {"q4", "q9", "q15", "q16", "q17", "q18", "q19"}

# A sum of hashes has DuckDB compute every column, and keep none.
DUCKDB = """
import json, runpy, sys, time, duckdb
suite, query, folder = sys.argv[1:]
reference = runpy.run_path(f"{suite}/reference")
common, queries = reference["read_sql"]()
database = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
database.execute("SET enable_progress_bar = false")
for table in reference["TABLES"]:
    names = open(f"{folder}/{table}.csv").readline().strip().split(",")
    columns = {name: "BIGINT" if name in reference["INTEGERS"] else "TEXT" for name in names}
    database.read_csv(f"{folder}/{table}.csv", header=True, auto_detect=False, columns=columns).create_view(table)
wall, cpu = time.perf_counter(), time.process_time()
database.execute(common)
database.execute(f"SELECT bit_xor(hash(*COLUMNS(*))) FROM ({queries[query].strip().removesuffix(';')})").fetchall()
print(json.dumps({"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}))
"""

# Each query's runs, by engine.
Figures = dict[str, dict[str, list[dict[str, float]]]]


def generate(suite: Path, events: int) -> Path:
    folder = ROOT / "target" / "nexmark" / str(events)
    if not folder.exists():
        call(sys.executable, suite / "generate", str(events), "0", folder.with_suffix(".draft"))
        folder.with_suffix(".draft").rename(folder)
    return folder


def measure(args: argparse.Namespace, figures: Figures) -> None:
    program = Builder(ROOT / "target" / "peers", args.highwater, allocator="").nexmark()[0]
    if args.runs:
        check = [sys.executable, args.suite / "check", f"'{program}'"]
        log(call(*check, generate(args.suite, 50_000), *args.queries).strip())
    folder = generate(args.suite, args.events)
    commands = {
        "highwater": [program, "--measure", "--workers", "2"],
        "DuckDB": [sys.executable, "-c", DUCKDB, args.suite],
        "Flink": [args.suite / "flink" / "run"],
    }
    for query in args.queries:
        log(query)
        flink_runs = 0 if query == NOT_ON_FLINK else args.flink_runs
        for turn in range(max(args.runs, flink_runs)):
            for engine, command in commands.items():
                if turn < (flink_runs if engine == "Flink" else args.runs):
                    run = json.loads(call(*command, query, folder).splitlines()[-1])
                    figures.setdefault(query, {}).setdefault(engine, []).append(run)
        if args.save:
            args.save.write_text(json.dumps(figures))


def median(figures: Figures, query: str, engine: str, field: str = "cpu_seconds") -> float | None:
    runs = figures[query].get(engine)
    return statistics.median(run[field] for run in runs) if runs else None


def ratios(figures: Figures, engine: str, field: str = "cpu_seconds") -> dict[str, float]:
    return {
        query: theirs / ours
        for query in figures
        if (theirs := median(figures, query, engine, field))
        and (ours := median(figures, query, "highwater", field))
    }


def report(figures: Figures) -> str:
    engines = ["highwater", "Flink", "DuckDB"]
    lines = [
        [query, *(number(median(figures, query, it), 2) for it in engines)] for query in figures
    ]
    text = table("CPU seconds", [["query", *engines], *lines])
    for engine in engines[1:]:
        for field in ["cpu_seconds", "seconds"]:
            if found := ratios(figures, engine, field):
                mean, worst = (
                    statistics.geometric_mean(found.values()),
                    min(found, key=found.__getitem__),
                )
                text += f"\n{engine}'s {field} over highwater's: geometric mean {mean:.2f}, least {found[worst]:.2f} ({worst})"
    if same := [it for query, it in ratios(figures, "Flink").items() if query not in UPDATING]:
        mean = statistics.geometric_mean(same)
        text += f"\nFlink's cpu_seconds without the queries that it updates: {mean:.2f}"
    return text


def draw(figures: Figures) -> str:
    over = ratios(figures, "Flink")
    if not over:
        raise Failure("--chart needs runs of Flink")
    scale, parts = 150 / math.ceil(max(over.values())), []
    for index, (query, ratio) in enumerate(over.items()):
        x, top = 14 + 36 * index, 200 - scale * ratio
        parts += [
            f'<rect x="{x}" y="{top:.1f}" width="28" height="{200 - top:.1f}" fill="{chart.OURS}"/>',
            chart.text(x + 14, round(top - 4), f"{ratio:.0f}", 'text-anchor="middle"'),
            chart.text(x + 14, 216, query, 'text-anchor="middle"'),
        ]
    return chart.svg(
        "Nexmark: highwater's events for each CPU second, as a multiple of Flink's",
        (28 + 36 * len(over), 226),
        parts,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare-nexmark", description=__doc__)
    add = parser.add_argument
    add("suite", type=absolute, metavar="SUITE")
    add("--queries", type=lambda text: text.split(","), default=QUERIES, help="as in q0,q5 (all)")
    add("--events", type=positive_integer, default=5_000_000, help="(5000000)")
    add("--runs", type=int, default=5, help="runs for each median (5)")
    add(
        "--flink-runs",
        type=int,
        default=5,
        help="the same for Flink; each takes about 20 minutes (5)",
    )
    add("--highwater", type=absolute, metavar="DIR", help="use the program already built in DIR")
    add("--load", type=Path, metavar="JSON", help="add to saved runs")
    add("--save", type=output_file, metavar="JSON", help="save the runs")
    add("--chart", type=output_file, metavar="SVG", help="draw the ratios to Flink")
    args = parser.parse_args()
    try:
        figures: Figures = json.loads(args.load.read_text()) if args.load else {}
        measure(args, figures)
        print(report(figures))
        if args.chart:
            args.chart.write_text(draw(figures))
    except (Failure, OSError) as error:
        sys.exit(f"compare-nexmark: {error}")


if __name__ == "__main__":
    main()
