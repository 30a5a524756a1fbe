"""Builds each engine, and knows the command that starts it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .process import Failure, log

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benches" / "peers"
NAMES = {
    "loop": "hand-written loop",
    "highwater": "highwater",
    "timely": "timely",
    "renoir": "Renoir",
    "jet": "Jet",
    "flink": "Flink",
}

THROUGHPUT_JVM = ["-XX:+UseParallelGC", "-Xms2g", "-Xmx4g", "-XX:+UseTransparentHugePages"]
LATENCY_JVM = ["-XX:+UseZGC", "-Xms4g", "-Xmx4g", "-XX:+AlwaysPreTouch"]
# Without this access to the JDK's internals, Hazelcast warns that it will be slower.
HAZELCAST_JVM = [
    "--add-modules=java.se",
    "--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--add-opens=java.management/sun.management=ALL-UNNAMED",
    "--add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED",
]


def call(*command: str | Path, cwd: Path = ROOT) -> str:
    """Runs a build step and returns its standard output."""
    try:
        done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    except OSError as error:
        raise Failure(f"{error}; install it, or leave its engine out of --engines") from error
    if done.returncode != 0:
        raise Failure(f"{command[0]} failed with exit status {done.returncode}\n{done.stdout}")
    return done.stdout


def cargo_build(folder: Path, binary: str, *options: str | Path, profile: str = "bench") -> str:
    """Returns the path of the program."""
    build = [
        "cargo",
        "build",
        f"--profile={profile}",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    messages = map(json.loads, call(*build, "--bin", binary, *options, cwd=folder).splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def jdk_tool(name: str) -> str:
    home = os.environ.get("JAVA_HOME")
    return str(Path(home, "bin", name)) if home else name


@dataclass(frozen=True)
class Builder:
    """Builds what is missing or stale: the peers in `folder`, highwater where Cargo puts it."""

    folder: Path
    prebuilt_highwater: Path | None
    allocator: str = "mimalloc"

    def throughput(self, engine: str) -> list[str]:
        match engine:
            case "highwater":
                return self._highwater("workload")
            case "jet":
                return [*self._java(engine), *HAZELCAST_JVM, *THROUGHPUT_JVM, "JetBench"]
            case "flink":
                return [*self._java(engine), *THROUGHPUT_JVM, "FlinkBench"]
            case _:
                return self._peer(engine, "renoir,timely")

    def latency(self, engine: str, jet_sleep: int) -> list[str]:
        if engine == "highwater":
            return self._highwater("latency")
        sleep = [
            f"-Dhazelcast.jet.idle.cooperative.{bound}.microseconds={jet_sleep}"
            for bound in ("min", "max")
        ]
        return [*self._java(engine), *HAZELCAST_JVM, *LATENCY_JVM, *sleep, "JetLatency"]

    def large_state(self, engine: str) -> list[str]:
        if engine == "flink":
            return [*self._java(engine), *THROUGHPUT_JVM, "FlinkState"]
        return self._highwater("large_state")

    def cluster(self, engine: str) -> list[str]:
        if engine == "highwater":
            return self._highwater("workload", "cluster")
        return self._peer(engine, engine)

    def nexmark(self) -> list[str]:
        return self._highwater("nexmark", profile="release")

    def _peer(self, engine: str, features: str) -> list[str]:
        chosen = ["--no-default-features", f"--features={self.allocator},{features}"]
        return [cargo_build(PEERS, engine, "--target-dir", self.folder, *chosen)]

    def _highwater(self, binary: str, features: str = "", profile: str = "bench") -> list[str]:
        if self.prebuilt_highwater:
            return [str(self.prebuilt_highwater / binary)]
        return [
            cargo_build(
                ROOT,
                binary,
                "--package=highwater-benches",
                f"--features={self.allocator},{features}",
                profile=profile,
            )
        ]

    def _java(self, engine: str) -> list[str]:
        pom, home = PEERS / engine / "pom.xml", self.folder / engine
        jars, classes, fetched = home / "jars", home / "classes", home / "fetched.xml"
        if not (fetched.exists() and fetched.read_bytes() == pom.read_bytes()):
            log(f"fetching the jars of {engine}")
            for stale in jars.glob("*.jar"):
                stale.unlink()
            fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
            call("mvn", "--batch-mode", "--quiet", "--file", pom, *fetch)
            fetched.write_bytes(pom.read_bytes())
        sources = [*PEERS.glob("java/*.java"), *PEERS.glob(f"{engine}/*.java")]
        call(jdk_tool("javac"), "-proc:none", "-cp", jars / "*", "-d", classes, *sources)
        path = f"{classes}{os.pathsep}{jars / '*'}"
        return [jdk_tool("java"), "-Djava.net.preferIPv4Stack=true", "-cp", path]
