"""The README's commands, the package, the help's examples and the completion script."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from glibc_versions import newest_glibc
from PIL import Image
from support import (
    BUILD,
    CLASSES,
    FINISHED_SIZE,
    REPOSITORY,
    TIMEOUT_S,
    binary,
    qat_train,
    read_metrics,
    write_split,
)

README = (REPOSITORY / "README.md").read_text()
SHORT_DEMO = [
    "--device=cpu",
    "--set=phases=[{kind: float, steps: 2}, {kind: qat, steps: 2}]",
    "--set=quantization.calibration_images=32",
    "--set=runtime.report_images=1",
]
SYSTEM_PATH = "/usr/bin:/bin"


def blocks(language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", README, re.MULTILINE | re.DOTALL)
    return [text for kind, text in fenced if kind == language]


def shell(line, cwd, env=None):
    result = subprocess.run(
        ["bash", "-euc", line],
        cwd=cwd,
        env=env,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        check=False,
    )
    assert result.returncode == 0, f"{line}\n{result.stderr[-3000:]}"
    return result


def cache_hub_model(home, name, weights_file):
    folder = home / ".cache/huggingface/hub" / f"models--{name.replace('/', '--')}"
    snapshot = folder / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(snapshot.name)
    shutil.copy(weights_file, snapshot / "model.safetensors")
    size = {"input_size": [3, FINISHED_SIZE, FINISHED_SIZE]}
    config = {"architecture": "resnet18", "pretrained_cfg": size}
    (snapshot / "config.json").write_text(json.dumps(config))


def without_figures(text):
    """And without the sentences that follow from them."""
    text = re.sub(r"^(It had|It was|Too small|Next:) .*", "", text, flags=re.MULTILINE)
    return re.sub(r"\s+", " ", re.sub(r"[\d.]*\d|'\w+'|gained|cost", "N", text)).strip()


def test_the_readmes_commands(weights, tmp_path):
    (recipe,) = blocks("yaml")
    (tmp_path / "recipe.yaml").write_text(recipe)
    write_split(tmp_path / "photos", CLASSES[:4], 10)
    Image.open(tmp_path / "photos/cat/000.png").save(tmp_path / "new-photo.jpg")
    hub_name = yaml.safe_load(recipe)["model"]["weights"].removeprefix("hf:")
    cache_hub_model(tmp_path, hub_name, weights("resnet18"))
    user = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/.local/bin:{SYSTEM_PATH}"}
    user |= {name: os.environ[name] for name in ("HF_HUB_OFFLINE", "OMP_WAIT_POLICY")}

    for line in "".join(blocks("sh")).splitlines():
        command = line.partition("#")[0].strip()
        if command == "./run test":
            assert command in (REPOSITORY / ".ci/run").read_text()
        elif command == "./run demo":
            options = shlex.join(["--cpu", *SHORT_DEMO, f"--output={tmp_path}/runs/demo"])
            shell(f"{command} {options}", REPOSITORY)
            assert read_metrics(tmp_path / "runs/demo", model="int8")
        elif command.startswith("./run install "):
            shell(command.replace(" ~", f" --cpu {shlex.quote(str(tmp_path))}"), REPOSITORY)
        elif command.startswith("qat-train predict "):
            assert shell(command, tmp_path, user).stdout.split("\t")[1] == "cat"
        else:
            printed = without_figures(shell(command, tmp_path, user).stderr)
            assert printed.endswith(without_figures(blocks("")[0]))
    output = tmp_path / yaml.safe_load(recipe)["output"]
    assert read_metrics(output, model="int8")[-1]["top1"] > 80
    assert (output / "report.html").exists()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    cache = (BUILD / "CMakeCache.txt").read_text()
    cpack = re.search(r"^CMAKE_CPACK_COMMAND:INTERNAL=(.*)$", cache, re.MULTILINE)[1]
    pack = [cpack, "--config", BUILD / "CPackConfig.cmake", "-DCPACK_ARCHIVE_COMPRESSION_LEVEL=1"]
    shell(f"{shlex.join(map(str, pack))} && rm -r _CPack_Packages && tar xf *.tar.gz", folder)
    (tree,) = (path for path in folder.iterdir() if path.is_dir())
    yield tree.rename(folder / "moved here")
    shutil.rmtree(folder)


def test_the_package_trains_the_demo_with_nothing_of_the_checkout(unpacked, tmp_path):
    program = unpacked / "bin/qat-train"
    env = {"PATH": SYSTEM_PATH, "OMP_WAIT_POLICY": "passive"}
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loader")}
    shell(shlex.join([str(program), "demo", *SHORT_DEMO]), tmp_path, env | trace)
    assert read_metrics(tmp_path / "runs/demo", model="int8")[-1]["images"] == 1000
    assert (tmp_path / "runs/demo/report.html").exists()

    traced = "".join(path.read_text() for path in tmp_path.glob("loader.*"))
    loaded = {Path(name).resolve() for name in re.findall(r"calling init: (/.*)", traced)}
    outside = {path for path in loaded if not path.is_relative_to(unpacked)}
    assert {path.parts[1] for path in outside} <= {"lib", "lib64", "usr"}
    assert any(path.name.startswith("libtorch_cpu") for path in loaded - outside)

    help_text = shell(shlex.join([str(program), "--help"]), tmp_path, env).stdout
    recipes = Path(re.search(r"Recipes to start from: (.*)", help_text)[1])
    assert recipes.is_relative_to(unpacked)
    assert {path.name for path in recipes.iterdir()} == {
        path.name for path in (REPOSITORY / "configs").iterdir()
    }
    assert "libtorch " in (unpacked / "share/doc/qat-train/licences/README.txt").read_text()


def test_the_package_needs_no_glibc_above_2_28(unpacked):
    assert newest_glibc(unpacked) <= (2, 28)


@pytest.mark.parametrize(
    ("driver", "capabilities", "chosen"),
    [
        ("580.65.06", "9.0 9.0", "cuda"),
        ("590.1", "12.0 6.1", "cuda"),
        ("575.57.08", "9.0", "cuda12"),
        ("580.65.06", "8.0 7.0", "cuda12"),
        ("535.1", "[N/A]", "cuda12"),
        ("Failed to initialize NVML", "", "cuda"),
        ("470.256.02", "", "needs 525 or later"),
        ("580.65.06", "6.1", "older than a V100"),
    ],
)
def test_the_build_suits_the_driver_and_the_gpus(driver, capabilities, chosen, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"""#!/bin/sh
        case $1 in
          --list-gpus) echo 'GPU 0: NVIDIA' ;;
          *=driver_version) echo '{driver}' ;;
          *=compute_cap) echo '{capabilities}' | tr ' ' '\\n' ;;
        esac""")
    (tmp_path / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{SYSTEM_PATH}", "QAT_ENV_DIR": "not absolute"}
    if chosen.startswith("cuda"):
        scripts = f"root={tmp_path}; . scripts/environment.sh; . scripts/build.sh; set -o pipefail"
        assert shell(f"{scripts}; default_flavor", REPOSITORY, env).stdout.strip() == chosen
        return
    for flag in ("", "--cuda"):
        (line,) = shell(f"! ./run build {flag}", REPOSITORY, env).stderr.splitlines()
        assert chosen in line


def test_no_library_comes_from_the_working_folder(unpacked, tmp_path):
    (tmp_path / "libjpeg.so.8").write_text("not a library")
    for program in (binary("qat-train"), unpacked / "bin/qat-train"):
        assert shell(shlex.join([str(program), "--version"]), tmp_path).stdout.startswith("qat")


def test_the_version_is_the_projects():
    declared = re.search(r"qat-train VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())
    assert qat_train("--version").stdout == f"qat-train {declared[1]}\n"


def completions(unpacked, *words, cwd):
    script = unpacked / "share/bash-completion/completions/qat-train"
    line = (
        f"source {shlex.quote(str(script))}; COMP_WORDS=(qat-train {shlex.join(words)});"
        f'COMP_CWORD={len(words)}; set +e; _qat_train; echo "${{COMPREPLY[*]}}"'
    )
    return shell(line, cwd).stdout.split()


def test_completion_knows_subcommands_options_and_keys(unpacked, tmp_path):
    assert completions(unpacked, "e", cwd=tmp_path) == ["eval", "export"]
    options = completions(unpacked, "eval", "m.onnx", "--l", cwd=tmp_path)
    assert options == ["--labels", "--label-column", "--logits"]
    assert completions(unpacked, "r.yaml", "--dr", cwd=tmp_path) == ["--dry-run"]
    assert completions(unpacked, "r.yaml", "--set", "data.ro", cwd=tmp_path) == ["data.root="]
    assert completions(unpacked, "doctor", "--device", "", cwd=tmp_path) == ["cpu", "cuda"]
    (tmp_path / "exact.yaml").touch()
    assert completions(unpacked, "ex", cwd=tmp_path) == []


def test_each_subcommands_example_runs(unpacked, tmp_path):
    env = os.environ | {"PATH": f"{binary('qat-train').parent}:{SYSTEM_PATH}"}
    subcommands = completions(unpacked, "", cwd=tmp_path)
    assert subcommands[0] == "demo"
    for name in subcommands:
        example = qat_train(name, "--help").stdout.partition("Example:")[2].strip()
        assert f"qat-train {name}" in example
        shell(f"{example} {shlex.join(SHORT_DEMO)}" if name == "demo" else example, tmp_path, env)
