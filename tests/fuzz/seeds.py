"""Writes the files that the fuzzers start from: python seeds.py FOLDER fills FOLDER/NAME."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def recipes() -> Iterator[bytes]:
    for path in sorted((REPOSITORY / "configs").glob("*.yaml")):
        yield path.read_bytes()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "recipe": recipes,
}


def main(root: Path) -> None:
    for name, seeds in SEEDS.items():
        (root / name).mkdir(parents=True)
        for number, seed in enumerate(seeds()):
            (root / name / f"{number:02}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
