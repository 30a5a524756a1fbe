#!/usr/bin/env python3
"""Checks the links and code blocks of every Markdown file, and runs the short examples.

usage: check_docs.py EXAMPLES

Rust blocks run as doctests, so their pages must be listed for that. Shell blocks must parse, and name
only programs and flags that exist. EXAMPLES is the folder in which Cargo has built them.
"""

import configparser
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from verdicts import report

BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)|^\[[^\]]+\]: (\S+)$", re.MULTILINE)


def tracked(pattern: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", pattern]
    return [Path(name) for name in subprocess.check_output(command, text=True).splitlines()]


def joined(pattern: str) -> str:
    return "".join(path.read_text() for path in tracked(pattern))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for link in map("".join, LINK.findall(prose)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if "://" not in link and (not target.exists() or anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"
    for label in re.findall(r"\]\[([^\]]+)\]", prose):
        if f"\n[{label}]: " not in prose:
            yield f"the link [{label}] is not defined"


def unknown_names(script: str) -> Iterator[str]:
    manifests, flags = joined("*Cargo.toml"), joined("api/apps.txt")
    for name in re.findall(r"--(?:example|bin) (\w+)", script):
        if f'name = "{name}"' not in manifests:
            yield name
    for path in re.findall(r"(?<![\w/])(?:\.ci|benches)/[\w.-]+", script):
        if not Path(path).exists():
            yield path
    for line in script.replace("\\\n", "").splitlines():
        if app := re.search(
            r"(?:^|/|--example )(?:sessionize|word_count|unpaid_orders|trades) (?!--example)(.*)",
            line,
        ):
            yield from (flag for flag in re.findall(r"--[a-z-]+", app[1]) if flag not in flags)


def broken_blocks(page: Path) -> Iterator[str]:
    for language, code in BLOCK.findall(page.read_text()):
        match language:
            case "rust" if f'{page}"' not in joined("*/src/manual.rs"):
                yield "its Rust blocks are not run; list it in a manual.rs"
            case "sh":
                if subprocess.run(["bash", "-n"], input=code, text=True, check=False).returncode:
                    yield "a shell block does not parse"
                yield from (f"a shell block names {name}" for name in unknown_names(code))
            case "toml":
                tomllib.loads(code)
            case "ini":
                configparser.ConfigParser().read_string(code)
            case "":
                yield "a block does not name its language"


def main(examples: Path) -> None:
    pages = tracked("*.md")
    faults = [
        f"\n{page}: {fault}"
        for page in pages
        for fault in [*broken_links(page), *broken_blocks(page)]
    ]
    report(not faults, f"the links and blocks of {len(pages)} pages{''.join(faults)}")
    index = Path("examples/README.md").read_text()
    for source in tracked("examples/basics/*.rs"):
        last = subprocess.check_output(examples / source.stem, text=True).splitlines()[-1]
        is_listed = any(
            f"[{source.stem}]" in line and f"`{last}`" in line for line in index.splitlines()
        )
        report(is_listed, f"{source.stem} prints what the index says")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
