#!/usr/bin/env python3
"""Checks that each Rust source file says what it is for, and that imports run one way.

usage: check_layers.py [WORKSPACE]

A module stands for everything below it, and modules with one parent must not import each other,
directly or through others. An import counts against the module that defines the item, whichever
re-exports it by name. Test code and links in docs do not count. Method calls are not seen.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

SOURCES = ["crates/*/src/**/*.rs", "examples/**/*.rs", "benches/**/*.rs", "services/**/*.rs"]
ROOTS = ["lib.rs", "main.rs", "bin/*.rs", "benches/*.rs"]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""",
    re.DOTALL | re.VERBOSE,
)
TEST_ONLY = re.compile(r"#\[cfg\((?:doc)?test\)\]")
FILE_MODULE = re.compile(r"\bmod (\w+);")
INLINE_MODULE = re.compile(r"\bmod \w+ \{")
USE_OR_PATH = re.compile(r"\buse\s([^;]+);|(?<![\w:])\w+(?:::\w+)+")

Segments = tuple[str, ...]


@dataclass(eq=False)
class Module:
    name: str
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    # What each `use` names, by the name that it has here.
    imports: dict[str, Segments] = field(default_factory=dict)
    # Every path in the file, with its line.
    paths: list[tuple[Segments, int]] = field(default_factory=list)

    def lineage(self) -> list["Module"]:
        return [*self.parent.lineage(), self] if self.parent else [self]

    def family(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.family()


def blank(text: str) -> str:
    """Keeps the line numbers."""
    return re.sub(r"[^\n]", " ", text)


def end_of_item(code: str, start: int) -> int:
    depth = 0
    for at in range(start, len(code)):
        depth += (code[at] in "([{") - (code[at] in ")]}")
        if depth < 0 or (depth == 0 and code[at] in ";}"):
            return at + (depth == 0)
    return len(code)


def product_code(file: Path) -> str:
    code = COMMENT_OR_LITERAL.sub(lambda found: blank(found[0]), file.read_text())
    while test := TEST_ONLY.search(code):
        start, end = test.start(), end_of_item(code, test.end())
        code = code[:start] + blank(code[start:end]) + code[end:]
    return code


def leaves(tree: str) -> Iterator[tuple[Segments, str]]:
    """The paths in the tree of a `use`, each with the name that it gets."""
    prefixes: list[Segments] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.partition(" as ")
        path = prefixes[-1] + tuple(re.findall(r"\w+|\*", written))
        if mark == "{":
            prefixes.append(path)
        elif written.strip():
            path = path[:-1] if path[-1] == "self" else path
            yield path, alias.strip() or path[-1]
        if mark == "}":
            prefixes.pop()


def read(name: str, file: Path, parent: Module | None = None) -> Module:
    module, code = Module(name, file, parent), product_code(file)
    folder = file.with_suffix("") if parent and file.name != "mod.rs" else file.parent
    for child in FILE_MODULE.findall(code):
        for place in folder / f"{child}.rs", folder / child / "mod.rs":
            if place.exists():
                module.children[child] = read(child, place, module)
    inline = [range(m.end(), end_of_item(code, m.start())) for m in INLINE_MODULE.finditer(code)]
    for found in USE_OR_PATH.finditer(code):
        line = code.count("\n", 0, found.start()) + 1
        for path, alias in leaves(found[1] or found[0]):
            # An inline module counts as part of its file.
            if path[0] == "super" and any(found.start() in body for body in inline):
                path = ("self", *path[1:])
            module.paths.append((path, line))
            if found[1] and alias != path[0]:
                module.imports[alias] = path
    return module


def origins(module: Module, path: Segments) -> set[Module]:
    """The modules that define what `path` means in `module`. It stands in for other crates."""
    match path:
        case ("crate", *rest):
            return origins(module.lineage()[0], tuple(rest))
        case ("super", *rest) if module.parent:
            return origins(module.parent, tuple(rest))
        case ("self", *rest):
            return origins(module, tuple(rest))
        case ("*",):
            return {module, *module.children.values()}
        case (name, *rest) if name in module.children:
            return origins(module.children[name], tuple(rest))
        case (name, *rest) if name in module.imports:
            return origins(module, (*module.imports[name], *rest))
    return {module}


def circles(root: Module) -> Iterator[str]:
    needs: dict[Module, dict[Module, list[str]]] = {module: {} for module in root.family()}
    for module in root.family():
        for path, line in module.paths:
            for origin in origins(module, path):
                for user, used in zip(module.lineage(), origin.lineage(), strict=False):
                    if user is not used:
                        place = f"{module.file}:{line}: {'::'.join(path)}"
                        needs[user].setdefault(used, []).append(place)
                        break
    while True:
        try:
            TopologicalSorter(needs).prepare()
            return
        except CycleError as error:
            circle: list[Module] = error.args[1][::-1]
        lines = [f"imports run in a circle: {' -> '.join(module.name for module in circle)}"]
        for user, used in pairwise(circle):
            lines += [f"  {user.name} -> {used.name}: {place}" for place in needs[user][used][:3]]
        yield "\n".join(lines)
        # Without its thinnest link, the next circle comes to light.
        user, used = min(pairwise(circle), key=lambda link: len(needs[link[0]][link[1]]))
        del needs[user][used]


def main() -> None:
    workspace = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    found = {file for pattern in SOURCES for file in workspace.glob(pattern)}
    files = sorted(file for file in found if "target" not in file.relative_to(workspace).parts)
    if not files:
        sys.exit(f"FAILED: there are no Rust sources in {workspace.resolve()}")
    faults = [
        f"{file}:1: open the file with a `//!` comment that says its one job"
        for file in files
        if not file.read_text().startswith("//!")
    ]
    for file in files:
        if any(file.match(root) for root in ROOTS):
            faults += circles(read("crate", file))
    if faults:
        sys.exit("\n".join(f"FAILED: {fault}" for fault in faults))
    print(f"ok: {len(files)} files say what they are for, and their imports run one way")


if __name__ == "__main__":
    main()
