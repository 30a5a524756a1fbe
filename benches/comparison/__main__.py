"""Builds each engine, runs the jobs of WORKLOADS.md on it, and compares speed and results.

Engines take turns, so that a slow spell of the machine falls on all of them. Each run is
confined to as many CPUs as it has workers, because Renoir and Flink start two threads per
worker. Slower engines get fewer records, and every result is checked against `loop` on the
same records. The peak memory of Jet and Flink mostly reflects the heap they are given.

It needs Linux, Python 3.11, Cargo, taskset and GNU time. Jet and Flink also need Maven and a
JDK of version 17 or later, from JAVA_HOME or else PATH.

Exit status: 0 if all results agree, 1 if any differs or a run fails, 2 if set-up fails.
"""

import argparse
import json
import sys
from pathlib import Path

from . import chart, latency, tables
from .arguments import (
    absolute,
    output_file,
    positive_integer,
    positive_number,
    some_of,
    worker_counts,
)
from .engines import NAMES, ROOT, Builder
from .process import Failure, Json, Runner, log
from .throughput import COMMON, RECORDS, Throughput


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--engines", type=some_of(NAMES), default=list(NAMES), help=",".join(NAMES))
    add("--workers", type=worker_counts, default=[2], help="one or more, as in 2,1 (default 2)")
    add("--runs", type=positive_integer, default=3, help="runs for each median (default 3)")
    add("--seed", type=int, default=1, help="seed of the records (default 1)")
    add("--timeout", type=positive_number, default=300, help="seconds for one run (default 300)")
    add("--system-allocator", action="store_true", help="build the Rust engines without mimalloc")
    add("--no-pin", dest="pin", action="store_false", help="let every run use all CPUs")

    add = parser.add_argument_group("throughput").add_argument
    add("--workloads", type=some_of(RECORDS), default=COMMON, help=",".join(RECORDS))
    add("--jvm-runs", type=positive_integer, default=1, help="--runs for Jet, Flink (default 1)")
    add("--scale", type=positive_number, default=1.0, help="multiplies the record counts")
    add("--records", type=positive_integer, help="give every engine this many records instead")
    add("--no-panes", dest="panes", action="store_false", help="stock `sliding` on Flink")

    add = parser.add_argument_group("latency").add_argument
    add("--latency", action="store_true", help="measure highwater's and Jet's latency instead")
    add("--seconds", type=positive_number, default=60, help="time to measure for (default 60)")
    add("--warm-up", type=positive_number, default=10, help="seconds before that (default 10)")
    add(
        "--keys",
        type=int,
        default=0,
        help="keep state for so many keys, with a checkpoint each second",
    )
    add("--jet-spins", action="store_true", help="idle Jet threads spin, and do not sleep 25 µs")

    add = parser.add_argument_group("files").add_argument
    add("--save", type=output_file, metavar="JSON", help="save the figures")
    add("--load", type=Path, metavar="JSON", help="show saved figures, and run nothing")
    add("--chart", type=output_file, metavar="SVG", help="draw the first worker count's shares")
    add(
        "--build-dir",
        type=absolute,
        default=ROOT / "target" / "peers",
        metavar="DIR",
        help="where the peers are built (default target/peers)",
    )
    add("--highwater", type=absolute, metavar="DIR", help="use the programs already built in DIR")

    args = parser.parse_args()
    if args.latency and args.chart:
        parser.error("--chart draws throughput, so it cannot go with --latency")
    if args.latency and not set(args.engines) & set(latency.ENGINES):
        parser.error(f"--latency needs one of --engines {','.join(latency.ENGINES)}")
    return args


def measure(args: argparse.Namespace) -> Json:
    builder = Builder(args.build_dir, args.highwater, "" if args.system_allocator else "mimalloc")
    runner = Runner(args.seed, args.timeout, args.pin)
    if args.latency:
        engines = [engine for engine in args.engines if engine in latency.ENGINES]
        commands = {
            e: [*builder.latency(e, 0 if args.jet_spins else 25), "--keys", str(args.keys)]
            for e in engines
        }
        figures = latency.measure(
            commands, runner, args.workers, args.runs, args.seconds, args.warm_up
        )
        figures["jet_spins"] = args.jet_spins
    else:
        commands = {e: builder.throughput(e) for e in dict.fromkeys(["loop", *args.engines])}
        runs = {e: args.jvm_runs if e in ("jet", "flink") else args.runs for e in commands}
        comparison = Throughput(commands, runner, runs, args.scale, args.records, args.panes)
        figures = comparison.measure(args.workloads, args.workers)
    return {"ok": not any(row["error"] for row in figures["rows"]), "seed": args.seed, **figures}


def load(path: Path) -> Json:
    try:
        figures: Json = json.loads(path.read_text())
        tables.report(figures)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Failure(f"{path} is not a file that --save wrote: {error!r}") from error
    return figures


def main() -> int:
    args = parse_arguments()
    try:
        figures = load(args.load) if args.load else measure(args)
        print(tables.report(figures))
        if args.save:
            args.save.write_text(json.dumps(figures, indent=1) + "\n")
        if args.chart:
            args.chart.write_text(chart.draw(figures))
    except (Failure, OSError) as error:
        log(f"compare: {error}")
        return 2
    return 0 if figures["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())
