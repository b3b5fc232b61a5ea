"""What a person sees: a bar on a terminal, plain lines elsewhere, and a closing table."""

import contextlib
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

from support import (
    Run,
    make_recipe,
    qat_train,
    read_metrics,
    train,
    write_image_folders,
    write_recipe,
)

ERASE_LINE = "\r\x1b[K"


def on_terminal(program: Path, images: Path, folder: Path, columns: int, kind: str) -> str:
    phases = [{"kind": "float", "steps": 3}]
    recipe = write_recipe(folder / "recipe.yaml", make_recipe(images, phases=phases))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    command: list[Path | str] = [program, recipe, "--output", folder / "run"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": kind}) as child:
        os.close(terminal)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert child.returncode == 0, shown
    return shown.decode().replace("\r\n", "\n")


def test_a_terminal_gets_a_bar_that_leaves_no_trace(
    program: Path, images: Path, tmp_path: Path
) -> None:
    shown = on_terminal(program, images, tmp_path, 100, "xterm")
    assert re.search(r"float epoch 1 \[=+ +\] 1/3  loss \d+\.\d+  \d+ images/s  \d\w+ left", shown)
    left_on_screen = "\n".join(line.split(ERASE_LINE)[-1] for line in shown.split("\n"))
    assert "images/s" not in left_on_screen
    assert "top-1" in left_on_screen

    log = (tmp_path / "run" / "train.log").read_text()
    assert "\x1b" not in log
    assert len(re.findall(r"step \d +loss", log)) == 3


def test_the_bar_never_wraps(program: Path, images: Path, tmp_path: Path) -> None:
    pieces = on_terminal(program, images, tmp_path, 30, "xterm").split(ERASE_LINE)
    bars = [piece for piece in pieces if piece and "\n" not in piece]
    assert bars
    assert max(map(len, bars)) < 30


def test_a_dumb_terminal_gets_plain_lines(program: Path, images: Path, tmp_path: Path) -> None:
    shown = on_terminal(program, images, tmp_path, 100, "dumb")
    assert not re.search("[\r\x1b]", shown)
    assert len(re.findall(r"step \d +loss", shown)) == 3


def test_a_pipe_gets_the_lines_of_the_log(run: Run) -> None:
    assert run.stdout == ""
    assert "\x1b" not in run.stderr
    steps = re.findall(r"step (\d) +loss .* images/s  \1/8  \d\w+ left\n", run.stderr)
    assert steps == list("12345678")
    logged = (run.output / "train.log").read_text().splitlines()
    assert [line.partition(" ")[2] for line in logged] == run.stderr.splitlines()


def test_calibration_and_validation_give_the_time_left(images, tmp_path):
    recipe = make_recipe(images, data={"eval_batch_size": 8}, phases=[{"kind": "ptq"}])
    log = train(tmp_path, recipe).stderr
    assert re.search(r"^calibrating: 1/2  \d\w+ left$", log, re.MULTILINE)
    for model in ("float", "simulated", "int8"):
        assert re.search(rf"^validating {model}: 3/4 .* \d\w+ left$", log, re.MULTILINE)


def test_the_closing_table_has_each_models_score_and_size(run: Run) -> None:
    rows = [line.split(maxsplit=5) for line in run.stderr.split("\n\n")[-2].splitlines()[1:]]
    assert [row[0] for row in rows] == ["float", "simulated", "int8"]
    for model, top1, top5, size, unit, file in rows:
        logged = read_metrics(run.output, model=model)[-1]
        assert (top1, top5) == (f"{logged['top1']:.2f}%", f"{logged['top5']:.2f}%")
        assert (size, unit) == (f"{Path(file).stat().st_size / 1e6:.1f}", "MB")


def test_no_name_drives_the_terminal_or_forges_a_line(tmp_path: Path) -> None:
    escapes = "\x1b]0;title\x07\x9b2J\x7f\r\nerror: forged"
    root = write_image_folders(tmp_path / f"a{escapes}", [f"b{escapes}", "кот"], train=4, val=2)
    (root / "val" / f"b{escapes}" / f"c{escapes}.png").write_text("no image")
    recipe = make_recipe(root, data={"batch_size": 4}, phases=[{"kind": "qat", "steps": 1}])
    given = write_recipe(tmp_path / "given.yaml", recipe)
    output = tmp_path / f"d{escapes}"
    training = [given, "--device", "cpu", "--output", output]
    printed = ""
    for arguments, code in [
        (["check-data", root], 2),
        (["check-data", root, "--json"], 2),
        ([*training, "--dry-run"], 0),
        (training, 2),
        ([*training, "--nproc", 2], 2),
        ([*training, "--set", "data.bad_images=skip"], 0),
        (["eval", output / "int8.onnx", "--data", root, "--device", "cpu"], 2),
        ([f"--{escapes}"], 2),
    ]:
        result = qat_train(*arguments, code=code)
        shown = result.stdout + result.stderr
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]|\nerror: forged", shown), shown
        printed += shown
    assert "кот" in printed
    log = (output / "train.log").read_text()
    assert "]0;title" in log
    assert all(line.isprintable() and line[0].isdigit() for line in log.split("\n")[:-1])
