"""Checks that each folder includes only those above it in the layout. Run it from the root."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ORDER = (
    "core/base",
    "core/graph",
    "core/models",
    "core/quant",
    "core/kernels",
    "core/state",
    "core/ops",
    "core/engine",
    "core/selfcheck",
    "core/launch",
    "core/dist",
    "core/step",
    "core/deploy",
    "core/ptq",
    "data",
    "core/io",
    "core/backends",
    "core/sources",
    "core/recipe",
    "core/hub",
    "core/log",
    "core/run",
    "core/report",
    "cmd",
    "tests",
    "docs/callers",
)
# The data pipeline knows no model.
INCLUDES_ONLY = {"data": ("core/base",)}

TOP_FOLDERS = {Path(layer).parts[0] for layer in ORDER}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
UNKNOWN = "is in no folder of the layout. Move it, or add its folder to ORDER in scripts/layers.py"


def layer_of(path: Path) -> str | None:
    return next((layer for layer in ORDER if path.is_relative_to(layer)), None)


def included_files(file: Path) -> Iterator[tuple[int, Path]]:
    """The line and the path from the root of each include that is ours, under any condition."""
    for number, line in enumerate(file.read_text(errors="replace").split("\n"), start=1):
        if match := INCLUDE.match(line):
            beside = file.parent / match[1]
            header = Path(os.path.relpath(beside if beside.is_file() else match[1]))
            if header.parts[0] in TOP_FOLDERS:
                yield number, header


def faults_of(file: Path) -> Iterator[str]:
    layer = layer_of(file)
    if layer is None:
        yield f"{file}: {UNKNOWN}"
        return
    above = ORDER[: ORDER.index(layer)]
    for number, header in included_files(file):
        other = layer_of(header)
        place = f"{file}:{number}: includes {header}"
        if other is None:
            yield f"{place}, which {UNKNOWN}"
        elif other not in (layer, *above):
            yield (
                f"{place}, but {other} is below {layer} in the layout. "
                f"Move what both need to {layer} or above, or pass it in"
            )
        elif other not in (layer, *INCLUDES_ONLY.get(layer, above)):
            yield f"{place}, but {layer} may include only {', '.join(INCLUDES_ONLY[layer])}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="C++ and CUDA files")
    files = [Path(os.path.relpath(file)) for file in parser.parse_args().files]
    faults = [fault for file in files for fault in faults_of(file)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
