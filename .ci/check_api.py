#!/usr/bin/env python3
"""Compares the public API and the apps' flags with their listings in api/.

usage: check_api.py [--write] DOCS APPS

DOCS is the folder in which rustdoc wrote `highwater` with all features. APPS holds the example apps,
built with all features too. --write records what is there now. What has changed or gone since
the listings in api/released must be named in CHANGELOG.md, where its upgrade step is.

Rustdoc's pages are read because its JSON is unstable, and leaves out what a crate re-exports.
"""

import argparse
import difflib
import html
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
APPS = ("sessionize", "trades", "unpaid_orders", "word_count")
# Any type has the blanket ones, and an alias would list those of the type that it names.
SKIPPED_SECTIONS = (
    "blanket-implementations",
    "synthetic-implementors",
    "deref-methods",
)
UNPROMISED = r"!Send|!Sync|(Freeze|Unpin|UnwindSafe|StructuralPartialEq) for "


def text_of(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup)
    return html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div")))


def one_line(rust: str) -> str:
    """The same however rustdoc wrapped it."""
    line = re.sub(r",? \)", ")", " ".join(rust.split()).replace("( ", "("))
    line = line.replace(",;", ";").replace("]pub", "] pub").rstrip(",")
    line = line.replace("Error + Sync + Send", "Error + Send + Sync")
    return re.sub(r"(?<!type BoxError = )Box<dyn Error \+ Send \+ Sync>", "BoxError", line)


def declaration(page: str) -> Iterator[str]:
    """A line for the item, and one for each of its fields, variants or trait items."""
    for markup in re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL):
        rust = re.sub(r" *//.*|\n +/\* private fields \*/", "", text_of(markup))
        head, _, body = rust.replace("{ ... }", "{ provided }").partition("{\n")
        yield one_line(head)
        members = re.split(r"\n(?= {4}\w)", body.removesuffix("}"))
        yield from ("    " + one_line(member) for member in members if member)


def implementations(page: str) -> Iterator[str]:
    _, *sections = re.split(r'<h2 id="([\w-]+)" class="section-header"', page)
    for section, body in zip(sections[::2], sections[1::2], strict=True):
        if section.startswith(SKIPPED_SECTIONS):
            continue
        blocks: dict[str, list[str]] = {}
        members: list[str] = []
        for level, markup in re.findall(r'<h(\d) class="code-header">(.*?)</h\1>', body, re.DOTALL):
            line = one_line(text_of(markup))
            if level == "3":
                members = blocks.setdefault(line, [])
            elif section == "implementations" or line.startswith("type "):
                members.append("    " + line)
        for header, members in sorted(blocks.items()):
            if not re.search(UNPROMISED, header):
                yield header
                yield from sorted(members)


def public_api(docs: Path) -> Iterator[str]:
    features = tomllib.loads((ROOT / "crates/highwater/Cargo.toml").read_text())["features"]
    yield f"default features: {', '.join(features.pop('default'))}"
    yield f"features: {', '.join(features)}"
    for link, name in re.findall(
        r'<li><a href="([^"]+)">([^<]+)</a>', (docs / "all.html").read_text()
    ):
        if link.startswith("#"):
            continue
        page = (docs / link).read_text()
        yield f"highwater::{name}"
        yield from ("    " + line for line in (*declaration(page), *implementations(page)))


def flags(apps: Path) -> Iterator[str]:
    for app in APPS:
        usage = subprocess.run(
            [apps / app, "-h"], capture_output=True, text=True, check=True
        ).stdout
        yield app
        for entry in re.split(r"\n(?= {2,6}[-\[<])", usage)[1:]:
            name = re.split(r" {2,}|\n", entry.strip())[0]
            notes = re.findall(r"\[(?:default|possible values): [^\]]*\]", " ".join(entry.split()))
            yield "    " + " ".join([name, *notes])


def entries(listing: Path) -> Iterator[tuple[str, str]]:
    """Each line, with the item that it belongs to. Flags are the same in every app."""
    item = ""
    for line in listing.read_text().splitlines():
        item = item if line.startswith(" ") else line
        yield item, line.strip()


def unexplained_breaks() -> Iterator[str]:
    """The released lines that are no longer listed, unless the changelog names what they declare."""
    changelog = (ROOT / "CHANGELOG.md").read_text()
    for name in ("highwater.txt", "apps.txt"):
        listed = set(entries(ROOT / "api" / name))
        for item, line in entries(ROOT / "api" / "released" / name):
            if line.startswith("features: "):
                now = (ROOT / "api" / name).read_text().splitlines()[1]
                if set(re.findall(r"[\w-]+", line)) <= set(re.findall(r"[\w-]+", now)):
                    continue
            declared = re.search(r"--[\w-]+|(?<=fn )\w+", line)
            word = declared[0] if declared else re.split(r"::|: ", item)[-1]
            if (item, line) not in listed and not re.search(rf"`[^`]*{word}\b", changelog):
                yield f"{item}: {line}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("docs", type=Path)
    parser.add_argument("apps", type=Path)
    arguments = parser.parse_args()

    changed = False
    for name, lines in (
        ("highwater.txt", public_api(arguments.docs)),
        ("apps.txt", flags(arguments.apps)),
    ):
        listing, found = ROOT / "api" / name, [line + "\n" for line in lines]
        if arguments.write:
            listing.write_text("".join(found))
        recorded = listing.read_text().splitlines(keepends=True)
        sys.stdout.writelines(difflib.unified_diff(recorded, found, f"api/{name}", "now"))
        changed |= recorded != found
    if changed:
        print("\nTo record this, run again with --write. A break needs a step in CHANGELOG.md.")
    unexplained = list(unexplained_breaks())
    for line in unexplained:
        print(f"CHANGELOG.md does not name this released line, which has changed or gone: {line}")
    return int(changed or bool(unexplained))


if __name__ == "__main__":
    sys.exit(main())
