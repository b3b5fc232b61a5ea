"""Runs clang-tidy in parallel on GCC's compile databases, skipping files already found clean."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
DROPPED_FLAGS = re.compile(r"-Werror|-O.|-Winvalid-pch|-fopenmp|-fopt-info.*|-fvect-cost-model=.*")


@dataclass(frozen=True)
class Unit:
    """One source file and the command that clang should parse it with."""

    source: Path
    build: Path
    arguments: tuple[str, ...]
    uses_torch: bool


def clang_arguments(command: str) -> tuple[str, ...]:
    """Drops the output file, GCC's precompiled header and the flags that clang lacks."""
    kept = []
    words = iter(shlex.split(command))
    for word in words:
        if word == "-o":
            next(words)
        elif word == "-include":
            header = next(words)
            if Path(header).name != "cmake_pch.hxx":
                kept += [word, header]
        elif not DROPPED_FLAGS.fullmatch(word):
            kept.append(word)
    return (*kept, "-Wno-unknown-warning-option")


def read_units(builds: list[Path]) -> dict[Path, Unit]:
    """Finds each hand-written source's command in the first build that gives it to GCC.

    For the CUDA sources that is the CPU build, which compiles them as C++ for the tests' emulator.
    Sources that are compiled a few at a time are checked so too, through the file that joins them.
    """
    units: dict[Path, Unit] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"]).resolve()
            command = entry["command"]
            is_cpp = source.suffix in (".cpp", ".cxx") or " -x c++ " in command
            is_ours = source.parent.name == "Unity" or not source.is_relative_to(build)
            if is_cpp and is_ours and source.exists():
                unit = Unit(source, build, clang_arguments(command), "cmake_pch" in command)
                units.setdefault(source, unit)
    return units


def precompile_torch(build: Path, clang: Path, folder: Path) -> Path:
    """Clang's own version of the build's precompiled header, which is most of a file's parsing."""
    entries = json.loads((build / "compile_commands.json").read_text())
    (entry,) = (entry for entry in entries if entry["file"].endswith("cmake_pch.hxx.cxx"))
    compiler, *flags = clang_arguments(entry["command"])
    target = Path(compiler).name.removesuffix("-g++")
    prefix = Path(compiler).parents[1]
    flags = [
        entry["file"].removesuffix(".cxx") if word == entry["file"] else word for word in flags
    ]
    flags += [
        f"--target={target}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix / target}/sysroot",
    ]
    result = folder / f"{build.name}.pch"
    subprocess.run([clang, *flags, "-w", "-fpch-instantiate-templates", "-o", result], check=True)
    return result


@functools.cache
def include_folders(unit: Unit) -> list[Path]:
    """The folders that the checkout or the build writes; the rest belong to the environment."""
    folders = [Path(word.removeprefix("-I")) for word in unit.arguments[1:]]
    return [
        folder
        for folder in folders
        if folder.is_relative_to(ROOT) and not folder.is_relative_to(ROOT / ".env")
        if folder.is_dir()
    ]


@functools.cache
def project_files(unit: Unit) -> frozenset[Path]:
    """The source and our headers that it includes, under any preprocessor condition."""
    found = {unit.source}
    # A library's header may include a generated one, such as the stand-ins for Gloo's.
    for folder in include_folders(unit):
        if folder.is_relative_to(unit.build):
            found.update(folder.rglob("*.h"))
    pending = list(found)
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text(errors="replace")):
            for folder in (file.parent, *include_folders(unit)):
                header = (folder / name).resolve()
                if header not in found and header.is_file():
                    found.add(header)
                    pending.append(header)
    return frozenset(found)


def select_units(files: list[Path], units: dict[Path, Unit]) -> tuple[list[Unit], list[Path]]:
    """Returns units that cover the files, and the files that no unit covers."""
    chosen = [units[file] for file in files if file in units]
    uncovered = []
    for file in files:
        if any(file in project_files(unit) for unit in chosen):
            continue
        users = [unit for unit in units.values() if file in project_files(unit)]
        if users:
            chosen.append(min(users, key=lambda unit: len(project_files(unit))))
        else:
            uncovered.append(file)
    return chosen, uncovered


def cache_key(unit: Unit) -> str:
    """Covers all that decides the result, but not where the checkout is."""
    settings = [Path(__file__), *sorted((ROOT / "environments").glob("*.txt"))]
    settings += [
        folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(ROOT)
    ]
    parts = [word.replace(str(ROOT), "") for word in unit.arguments]
    for file in (*settings, *sorted(project_files(unit))):
        if file.exists():
            parts += [os.path.relpath(file, ROOT), hashlib.sha256(file.read_bytes()).hexdigest()]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def write_out(unit: Unit, folder: Path) -> tuple[Path, list[str]]:
    """The joined sources as one text, and where each of its lines is from.

    Some checks pass over all that a file includes.
    """
    lines: list[str] = []
    places: list[str] = []
    for source in INCLUDE.findall(unit.source.read_text()):
        own = Path(source).read_text().removesuffix("\n").split("\n")
        lines += own
        places += [f"{source}:{number}" for number in range(1, len(own) + 1)]
    joined = folder / "joined.cpp"
    joined.write_text("\n".join(lines) + "\n")
    return joined, places


def check(unit: Unit, clang_tidy: Path, cache: Path, headers: dict[Path, Path]) -> str | None:
    """Returns clang-tidy's complaints, or None if it has none."""
    key = cache_key(unit)
    precompiled = ["-include-pch", str(headers[unit.build])] if unit.uses_torch else []
    # Within the checkout, where clang-tidy finds its settings.
    with tempfile.TemporaryDirectory(dir=unit.build) as database:
        is_joined = unit.source.parent.name == "Unity"
        source, places = write_out(unit, Path(database)) if is_joined else (unit.source, [])
        arguments = [str(source) if word == str(unit.source) else word for word in unit.arguments]
        entry = {
            "directory": str(unit.build),
            "file": str(source),
            "arguments": [*arguments, *precompiled],
        }
        Path(database, "compile_commands.json").write_text(json.dumps([entry]))
        result = subprocess.run(
            [clang_tidy, "--quiet", "-p", database, source],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
    if result.returncode != 0:
        return re.sub(
            r"^.*/joined\.cpp:(\d+)",
            lambda at: places[int(at[1]) - 1],
            result.stdout,
            flags=re.MULTILINE,
        )
    # An edit made meanwhile leaves it unknown which version was read.
    if cache_key(unit) == key:
        (cache / key).touch()
    return None


def count_failures(units: list[Unit], clang_tidy: Path, cache: Path, jobs: int) -> int:
    failures = 0
    pool = ThreadPoolExecutor(jobs)
    with tempfile.TemporaryDirectory() as folder:
        # Beside clang-tidy is the clang of the same version, as a precompiled header needs.
        clang = min(clang_tidy.parent.glob("clang++-[0-9]*"))
        builds = {unit.build for unit in units if unit.uses_torch}
        headers = {build: precompile_torch(build, clang, Path(folder)) for build in builds}
        try:
            running = {pool.submit(check, unit, clang_tidy, cache, headers): unit for unit in units}
            for count, future in enumerate(as_completed(running), start=1):
                name = os.path.relpath(running[future].source, ROOT)
                print(f"[{count}/{len(units)}] {name}", flush=True)
                if (complaints := future.result()) is not None:
                    print(complaints, flush=True)
                    failures += 1
        finally:
            pool.shutdown(cancel_futures=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", type=Path, required=True)
    parser.add_argument("--build", type=Path, action="append", required=True, help="repeatable")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+", help="a header is checked through a user")
    args = parser.parse_args()

    units = read_units([build.resolve() for build in args.build])
    chosen, uncovered = select_units([file.resolve() for file in args.files], units)
    for file in uncovered:
        print(f"clang-tidy: skipped {os.path.relpath(file, ROOT)}: no built source covers it")

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qat-train", "tidy")
    cache.mkdir(parents=True, exist_ok=True)
    stale = [unit for unit in chosen if not (cache / cache_key(unit)).exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(chosen) - len(stale)} unchanged", flush=True)
    return 1 if count_failures(stale, args.clang_tidy, cache, args.jobs) else 0


if __name__ == "__main__":
    sys.exit(main())
