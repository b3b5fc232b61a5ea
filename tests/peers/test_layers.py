"""The linter of the order of includes, on small trees of its own."""

import subprocess
import sys

import pytest
from support import REPOSITORY


@pytest.fixture
def faults(tmp_path):
    """Gives what the linter says of one file with these includes."""

    def of(file, *includes):
        for path in (tmp_path / "core/run/trainer.h", tmp_path / file):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (tmp_path / file).write_text("".join(f"#include {name}\n" for name in includes))
        command = [sys.executable, REPOSITORY / "scripts/layers.py", file]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
        return result.stdout.splitlines()

    return of


def test_a_folder_includes_itself_libraries_and_those_above(faults):
    libraries = ("<ATen/core/Tensor.h>", '"onnx.pb.h"')
    assert faults("core/io/onnx/a.cpp", '"core/io/b.h"', '"data/image.h"', *libraries) == []
    assert faults("data/loader/a.h", '"data/index/b.h"', '"core/base/error.h"') == []
    assert faults("tests/a.cpp", '"cmd/launch.h"') == []


@pytest.mark.parametrize(
    "include", ['"core/run/trainer.h"', "<core/run/trainer.h>", '"../../run/trainer.h"']
)
def test_an_include_from_below_fails_however_it_is_spelt(include, faults):
    (line,) = faults("core/kernels/cuda/a.cu", "<vector>", include)
    assert line.startswith(
        "core/kernels/cuda/a.cu:2: includes core/run/trainer.h, but core/run is below core/kernels"
    )


@pytest.mark.parametrize(
    ("file", "header", "reason"),
    [
        ("core/ptq/a.h", "data/image.h", "data is below core/ptq"),
        ("core/report/a.h", "cmd/launch.h", "cmd is below core/report"),
        ("cmd/a.h", "tests/support/program.h", "tests is below cmd"),
        ("data/a.h", "core/graph/graph.h", "data may include only core/base"),
        ("cmd/a.h", "core/runner/b.h", "core/runner/b.h, which is in no folder of the layout"),
    ],
)
def test_other_wrong_includes_fail(file, header, reason, faults):
    (line,) = faults(file, f'"{header}"')
    assert reason in line


@pytest.mark.parametrize("file", ["core/extras/a.h", "core/a.h", "tools/a.cpp"])
def test_an_unknown_folder_fails(file, faults):
    (line,) = faults(file)
    assert line.startswith(f"{file}: is in no folder of the layout")
