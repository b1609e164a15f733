#!/usr/bin/env python3
"""Runs clang-tidy in parallel, and skips the files that passed before and have not changed.

A pass is remembered in the user's cache under a hash of the file, the project headers that it
includes, its compiler flags, the .clang-tidy files and the tool's version. The checkout's path is
left out, so every clone shares the results.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "longhaul-ci" / "tidy"
# The flags are g++'s, and so is the last word on compiler warnings.
# From version 21 on it leaves the system headers out, which makes it three times as fast.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]
CUDA_HEADER = ROOT / ".ci" / "cuda_for_tidy.h"
CUDA_FLAGS = ["-x", "cuda", "--cuda-host-only", "-nocudainc", "-nocudalib", "-std=c++17"]
INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">]+)[">])?', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """A source file, with one command for each time that the build compiles it."""

    path: Path
    commands: list[list[str]]


def for_clang(nvcc: list[str]) -> list[str]:
    """The flags with which clang parses a .cu file that nvcc compiles with this command."""
    headers = Path(nvcc[0]).resolve().parent.parent / "include"
    return [*CUDA_FLAGS, f"-I{ROOT}", "-isystem", str(headers), "-include", str(CUDA_HEADER)]


def read_units(build: Path) -> dict[Path, Unit]:
    commands: dict[Path, list[list[str]]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["directory"], entry["file"]).resolve()
        words = shlex.split(entry["command"])
        commands[path].append(for_clang(words) if path.suffix == ".cu" else words)
    return {path: Unit(path, words) for path, words in commands.items()}


def inputs_of(unit: Unit) -> set[Path] | None:
    """The project files that the unit may read, whatever its #ifs. None if a macro names one."""
    folders = [Path(word[2:]) for words in unit.commands for word in words if word[:2] == "-I"]
    found = {unit.path, CUDA_HEADER} if unit.path.suffix == ".cu" else {unit.path}
    unread = [unit.path]
    while unread:
        file = unread.pop()
        for name in INCLUDE.findall(file.read_bytes()):
            if not name:
                return None
            for folder in [file.parent, *folders]:
                header = (folder / os.fsdecode(name)).resolve()
                if header.is_file() and header not in found:
                    found.add(header)
                    unread.append(header)
    folders = [folder for file in found for folder in file.parents if folder.is_relative_to(ROOT)]
    return found | {path for folder in folders if (path := folder / ".clang-tidy").is_file()}


def marker_for(unit: Unit, build: Path, version: str) -> Path | None:
    """The file whose presence says that this very unit has passed."""
    inputs = inputs_of(unit)
    if inputs is None:
        return None

    def portable(text: str) -> str:
        return text.replace(str(build), "<build>").replace(str(ROOT), "<root>")

    flags = [[portable(word) for word in words if word != "-Werror"] for words in unit.commands]
    contents = sorted(
        (portable(str(file)), hashlib.sha256(file.read_bytes()).hexdigest()) for file in inputs
    )
    key = json.dumps([version, TIDY, sorted(flags), contents])
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def tidy_version() -> str:
    banner = subprocess.run([TIDY[0], "--version"], capture_output=True, text=True, check=True)
    # The rest of the banner names the host's processor.
    return "".join(line for line in banner.stdout.splitlines() if "version" in line)


def check(unit: Unit, build: Path, version: str) -> bool:
    marker = marker_for(unit, build, version)
    if marker is not None and marker.exists():
        return True
    flags = ["--", *unit.commands[0]] if unit.path.suffix == ".cu" else ["-p", str(build)]
    result = subprocess.run(
        [*TIDY, str(unit.path), *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    name = os.path.relpath(unit.path, ROOT)
    if result.returncode != 0:
        print(f"FAILED {name}\n{result.stdout}", flush=True)
        return False
    print(f"passed {name}", flush=True)
    # A file that was edited during the run has not been checked as it was hashed.
    if marker is not None and marker == marker_for(unit, build, version):
        CACHE.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: all that the build compiles")
    parser.add_argument("-p", "--build", type=Path, default=ROOT / "build-lint")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    build = args.build.resolve()
    if shutil.which(TIDY[0]) is None:
        parser.error(f"{TIDY[0]} is not installed")
    if not (build / "compile_commands.json").is_file():
        parser.error(f"{build} is not configured; run: cmake --preset lint")

    units = read_units(build)
    paths = [file.resolve() for file in args.files] or sorted(units)
    if strays := [str(path) for path in paths if path not in units]:
        parser.error(f"the build does not compile {', '.join(strays)}")

    version = tidy_version()
    with ThreadPoolExecutor(max(1, args.jobs)) as pool:
        passed = list(pool.map(lambda path: check(units[path], build, version), paths))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files pass")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
