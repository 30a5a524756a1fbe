#!/usr/bin/env python3
"""Compares as-of joins and rolling aggregates with DuckDB's, on shuffled rows and on taxi trips.

usage: check_frames.py FRAMES [TAXI_FILE]
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

RANGE = 900
AS_OF = """SELECT r.id, t.id FROM records r
    ASOF LEFT JOIN versions t ON r.key = t.key AND r.second >= t.second"""
ROLLING = f"""SELECT id, count(*) OVER w, sum(value) OVER w, min(value) OVER w, max(value) OVER w,
    count(DISTINCT value) OVER w FROM records
    WINDOW w AS (PARTITION BY key ORDER BY second RANGE {RANGE} PRECEDING)"""
TRIPS = """SELECT row_number() OVER () AS id, {place}::TEXT AS key,
    epoch({time}::TIMESTAMP)::BIGINT AS second, round(total_amount::DOUBLE * 100)::BIGINT AS value
    FROM read_csv($1, all_varchar = true, null_padding = true)
    WHERE {place} IS NOT NULL AND {time} IS NOT NULL"""


def compare(name: str, frames: str, database: duckdb.DuckDBPyConnection, folder: Path) -> bool:
    # SQL does not say which of two versions with one time counts.
    database.execute("""CREATE OR REPLACE TABLE versions AS SELECT * FROM versions
        QUALIFY id = min(id) OVER (PARTITION BY key, second) ORDER BY hash(id)""")
    records, versions = str(folder / "records.csv"), str(folder / "versions.csv")
    database.table("records").write_csv(records)
    database.table("versions").write_csv(versions)
    agree = True
    for sql, *args in [
        (AS_OF, "as_of", records, versions),
        (ROLLING, "rolling", records, f"{RANGE}"),
    ]:
        lines = subprocess.check_output([frames, *args], text=True).splitlines()
        expected = sorted(database.sql(sql).fetchall())
        is_same = bool(expected) and sorted(tuple(json.loads(it)) for it in lines) == expected
        print(f"{'ok' if is_same else 'DIFFERENT'}: {args[0]} on {name}, {len(expected)} rows")
        agree &= is_same
    return agree


def main(frames: str, taxi: str | None = None) -> int:
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    draw = random.Random(1).randrange
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table in ["records", "versions"]:
            rows = (f"{n},k{draw(20)},{draw(20_000)},{draw(-50, 50)}\n" for n in range(20_000))
            (folder / "rows.csv").write_text("id,key,second,value\n" + "".join(rows))
            database.read_csv(str(folder / "rows.csv")).create(table)
        agree = compare("shuffled rows", frames, database, folder)
        if taxi:
            for table, place, time in [
                ("records", "PULocationID", "lpep_pickup_datetime"),
                ("versions", "DOLocationID", "lpep_dropoff_datetime"),
            ]:
                trips = TRIPS.format(place=place, time=time)
                database.execute(f"CREATE OR REPLACE TABLE {table} AS {trips}", [taxi])
            agree &= compare("taxi trips", frames, database, folder)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
