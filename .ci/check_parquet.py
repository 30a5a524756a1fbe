#!/usr/bin/env python3
"""Checks that `sessionize` reads the Parquet of DuckDB and pyarrow, and that both read its own.

usage: check_parquet.py SESSIONIZE
"""

import json
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import duckdb
from verdicts import report

# It has no type annotations.
arrow = import_module("pyarrow.parquet")

EVENTS = """SELECT (hash(n) % 50)::INT AS user, TIMESTAMP '2027-01-16' + to_seconds(hash(-n) % 900000)
    AS at, [n] AS unused FROM range(20000) AS numbers(n)"""
SESSIONS = 'SELECT key, epoch(start), epoch("end"), events FROM {} ORDER BY ALL'


def main(sessionize: str) -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(source: str, *flags: str) -> str:
            command = [
                str(Path(sessionize).resolve()),
                source,
                "--key",
                "user",
                "--time",
                "at",
                *flags,
            ]
            return subprocess.check_output(
                command, cwd=folder, text=True, stderr=subprocess.DEVNULL
            )

        database.sql(EVENTS).write_csv(f"{folder}/events.csv")
        expected = run("events.csv")
        (folder / "rows.jsonl").write_text(expected)
        database.execute(f"COPY ({EVENTS}) TO '{folder}/duck.parquet' (ROW_GROUP_SIZE 2048)")
        report(run("duck.parquet") == expected != "", "it reads DuckDB's file")
        table = arrow.read_table(folder / "duck.parquet")
        for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
            (folder / codec).mkdir()
            options = {"compression": codec, "use_deprecated_int96_timestamps": codec == "gzip"}
            arrow.write_table(table, folder / codec / "a.parquet", row_group_size=999, **options)
            report(run(codec) == expected, f"it reads pyarrow's directory, compressed with {codec}")

        rows = database.sql(SESSIONS.format(f"read_json('{folder}/rows.jsonl')")).fetchall()
        run("events.csv", "--output", "one.parquet")
        run("events.csv", "--output", "many.parquet", "--checkpoint-dir", "saved")
        for output, files in [("one.parquet", ""), ("many.parquet", "/*.parquet")]:
            theirs = database.sql(SESSIONS.format(f"read_parquet('{folder}/{output}{files}')"))
            report(theirs.fetchall() == rows, f"DuckDB reads {output}")
            counts = arrow.read_table(folder / output)["events"].to_pylist()
            report(
                sorted(counts) == sorted(json.loads(it)["events"] for it in expected.splitlines()),
                f"pyarrow reads {output}",
            )


if __name__ == "__main__":
    main(sys.argv[1])
