#!/usr/bin/env python3
"""Runs `enrich` against a mock API and `tokio_service` under posts, and kills both again and again.

usage: check_services.py FOLDER [--rate]

FOLDER has `enrich` and `examples/tokio_service`. With --rate it also measures the calls a second.
"""

import asyncio
import http.client
import json
import random
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, create_subprocess_exec
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from verdicts import report

KILLS = 20


class Api:
    """It takes 10 to 60 ms, and fails one call in a hundred."""

    def __init__(self) -> None:
        self.in_flight = self.most = 0
        self.random = random.Random(1)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                self.in_flight += 1
                self.most = max(self.most, self.in_flight)
                await asyncio.sleep(self.random.uniform(0.01, 0.06))
                self.in_flight -= 1
                status = self.random.choices([200, 503, 429], [198, 1, 1])[0]
                body = json.dumps({"name": unquote(path.split("/")[2])}, indent=1)
                writer.write(
                    f"HTTP/1.1 {status} -\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


async def enrich(program: Path, folder: Path, count: int, kills: int) -> None:
    api, output = Api(), folder / f"rows-{kills}.jsonl"
    server = await asyncio.start_server(api.serve, "127.0.0.1", 0)
    keys = [f"é/?#{number} &" for number in range(count)]
    (folder / "users.jsonl").write_text("".join(json.dumps({"user": key}) + "\n" for key in keys))
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/users/{{key}}"
    flags: Sequence[str | Path] = [
        "--key",
        "user",
        "--url",
        url,
        "--concurrency",
        "50",
        "--output",
        output,
    ]
    command: list[str | Path] = [
        program,
        folder / "users.jsonl",
        *flags,
        *(["--checkpoint-dir", str(folder / "saved")] if kills else []),
    ]
    for _ in range(kills):
        process = await create_subprocess_exec(*command)
        await asyncio.sleep(random.uniform(0.05, 0.9))
        process.kill()
        await process.wait()
    await asyncio.sleep(0.1)
    api.most, started = 0, time.monotonic()
    status = await asyncio.wait_for((await create_subprocess_exec(*command)).wait(), 120)
    share = count / (time.monotonic() - started) / (50 / 0.035)
    server.close()
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    is_exact = status == 0 and rows == [{"key": key, "value": {"name": key}} for key in keys]
    if not kills:
        print(f"enrich reaches {share:.2f} of the rate that 50 calls at a time allow")
    report(
        is_exact and api.most <= 50,
        f"enrich writes each record once, in order, after {kills} kills",
    )


def ask(port: int, path: str, event: dict[str, object] | None = None) -> str | None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        body = event and json.dumps(event)
        connection.request(
            "POST" if event else "GET", path, body or None, {"Content-Type": "application/json"}
        )
        reply = connection.getresponse()
        return reply.read().decode() if reply.status < 300 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


async def tokio_service(program: Path, folder: Path) -> None:
    acknowledged = [0] * 4

    def post(port: int, user: int, until: int) -> None:
        while acknowledged[user] < until:
            event: dict[str, object] = {
                "id": str(acknowledged[user]),
                "user": f"u {user}",
                "amount": 3,
            }
            if ask(port, "/events", event) is None:
                return
            acknowledged[user] += 1

    for kills_left in range(KILLS, -1, -1):
        process = await create_subprocess_exec(
            program, "--port", "0", "--checkpoint-dir", folder / "totals", stderr=PIPE
        )
        try:
            assert process.stderr
            port = int((await asyncio.wait_for(process.stderr.readline(), 30)).split(b":")[-1])
            until = 10**9 if kills_left else max(acknowledged) + 1
            posts = asyncio.gather(
                *(asyncio.to_thread(post, port, user, until) for user in range(4))
            )
            await (asyncio.sleep(random.uniform(0.05, 0.4)) if kills_left else posts)
            if not kills_left:
                totals = [json.loads(ask(port, f"/users/u%20{user}") or "0") for user in range(4)]
                await asyncio.sleep(1.5)
                pages = f"{ask(port, '/')}{ask(port, '/metrics')}"
        finally:
            process.kill()
            await process.wait()
        await posts
    is_exact = until > 1 and totals == [{"events": until, "total": 3 * until}] * 4
    has_pages = "<html" in pages and "highwater_job_running 1" in pages
    report(
        is_exact and has_pages, f"tokio_service counts {4 * until} events once after {KILLS} kills"
    )


async def main(programs: Path, measures: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if measures:
            await enrich(programs / "enrich", folder, 30_000, 0)
        await enrich(programs / "enrich", folder, 15_000, KILLS)
        await tokio_service(programs / "examples/tokio_service", folder)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), "--rate" in sys.argv))
