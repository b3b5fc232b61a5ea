"""`weights: hf:OWNER/NAME`, against a hub on loopback and beside huggingface_hub's own client."""

import dataclasses
import io
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
import safetensors.torch
import timm
import torch
import yaml
from local_hub import REPOSITORY, Fault, LocalHub, Reply, error
from peers import as_in_transformers
from support import (
    CLASSES,
    TIMEOUT_S,
    binary,
    make_recipe,
    qat_train,
    read_tensors,
    refusal,
    run_program,
    train,
    write_recipe,
)

WEIGHTS = {"fc.weight": torch.arange(300_000.0)}
FILE = safetensors.torch.save(WEIGHTS)
NAME = f"hf:{REPOSITORY}"
CONFIG: dict[str, Any] = {
    "architecture": "mobilenetv2_100",
    "pretrained_cfg": {
        "input_size": [3, 48, 48],
        "crop_pct": 0.95,
        "interpolation": "bicubic",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.2, 0.3, 0.4],
    },
}
BUSY = error(503, Retry_After="0")


@pytest.fixture
def hub(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[LocalHub]:
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with LocalHub({"model.safetensors": FILE}).running() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url + "/")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        yield running


@pytest.fixture
def model_hub(hub: LocalHub, weights: Callable[[str], Path]) -> LocalHub:
    hub.files["model.safetensors"] = weights("mobilenet_v2").read_bytes()
    hub.files["config.json"] = json.dumps(CONFIG).encode()
    return hub


def fetch(folder: Path, name: str = NAME, code: int = 0) -> str:
    """Standard error. On success, what arrived must be WEIGHTS."""
    result = run_program("qat-read-weights", name, folder / "read", code=code)
    if code == 0:
        torch.testing.assert_close(read_tensors(folder / "read"), WEIGHTS, rtol=0, atol=0)
    return result.stderr


def test_a_hub_model_names_its_architecture(model_hub, images, tmp_path):
    recipe = {"model": {"weights": NAME, "head": "keep"}, "data": {"root": images}}
    path = write_recipe(tmp_path / "short.yaml", recipe)
    resolved = yaml.safe_load(qat_train(path, "--dry-run").stdout)
    assert (resolved["model"]["name"], resolved["data"]["image_size"]) == ("mobilenet_v2", 48)
    assert resolved["output"] == "runs/name"
    train(tmp_path, recipe, "--set", "runtime.report_images=0")
    assert (
        "this run was complete"
        in train(tmp_path, recipe, "--set", "runtime.report_images=0").stderr
    )


def hub_recipe(folder: Path, images: Path, **data: object) -> Path:
    recipe = make_recipe(images, model={"weights": NAME})
    del recipe["data"]["image_size"]
    recipe["data"] |= data
    return write_recipe(folder / "recipe.yaml", recipe)


def dry_run(folder: Path, images: Path, **data: object) -> tuple[dict[str, Any], str]:
    result = qat_train(hub_recipe(folder, images, **data), "--dry-run")
    return yaml.safe_load(result.stdout)["data"], result.stderr


def listing(cache: Path) -> dict[Path, Path | bytes]:
    files = (path for path in cache.glob("models--*/**/*") if not path.is_dir())
    return {
        path.relative_to(cache): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in files
    }


def cut(sent_bytes: int) -> Fault:
    return lambda reply: dataclasses.replace(reply, sent_bytes=sent_bytes)


def held_until(released: threading.Event, asked: threading.Event | None = None) -> Fault:
    def hold(reply: Reply) -> Reply:
        if asked:
            asked.set()
        released.wait(TIMEOUT_S)
        return reply

    return hold


def corrupt(reply: Reply) -> Reply:
    return dataclasses.replace(reply, body=reply.body[:-1] + b"\xff")


def test_the_cache_is_the_one_that_huggingface_hub_makes(
    model_hub: LocalHub, images: Path, tmp_path: Path
) -> None:
    assert "9.1 of 9.1 MB" in dry_run(tmp_path, images)[1]
    script = "import sys, huggingface_hub as h\n"
    script += "for f in sys.argv[3:]: h.hf_hub_download(sys.argv[1], f, cache_dir=sys.argv[2])"
    arguments = [REPOSITORY, str(tmp_path / "theirs"), *model_hub.files]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, timeout=TIMEOUT_S)
    assert len(listing(tmp_path / "theirs")) == 5
    assert listing(tmp_path / "home" / "hub") == listing(tmp_path / "theirs")


def test_preprocessing_is_timms_unless_the_recipe_sets_it(
    model_hub: LocalHub, images: Path, tmp_path: Path
) -> None:
    def timm_resize(size: int) -> int:
        steps: Any = timm.data.transforms_factory.create_transform(size, crop_pct=0.95)
        return int(steps.transforms[0].size)

    data, _ = dry_run(tmp_path, images)
    assert (data["image_size"], data["resize_size"]) == (48, timm_resize(48))
    for key in ("interpolation", "mean", "std"):
        assert data[key] == CONFIG["pretrained_cfg"][key]
    data, _ = dry_run(tmp_path, images, image_size=32, mean=0.1)
    assert (data["image_size"], data["resize_size"]) == (32, timm_resize(32))
    assert (data["mean"], data["std"]) == ([0.1] * 3, CONFIG["pretrained_cfg"]["std"])
    assert len(model_hub.storage_requests) == 1


def test_the_crop_mode_is_timms(model_hub: LocalHub, images: Path, tmp_path: Path) -> None:
    model_hub.files["config.json"] = json.dumps({"crop_mode": "squash"}).encode()
    assert dry_run(tmp_path, images)[0]["crop_mode"] == "squash"
    assert dry_run(tmp_path, images, crop_mode="border")[0]["crop_mode"] == "border"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"architecture": "tf_mobilenetv3_large_100"}, "not built in"),
        ({"std": [0, 1, 1]}, "data.std is [0, 1, 1]"),
        ({"input_size": "large"}, "not a valid config"),
        (json.loads("[" * 40 + "]" * 40), "nested more than 32 deep"),
    ],
)
def test_an_unfit_config_is_named(
    config: object, words: str, hub: LocalHub, images: Path, tmp_path: Path
) -> None:
    hub.files = {"model.safetensors": b"", "config.json": json.dumps(config).encode()}
    message = refusal(hub_recipe(tmp_path, images), "--dry-run")
    for part in ("recipe.yaml:3: model.weights: ", "config.json: ", words):
        assert part in message


def test_two_ranks_train_from_one_download_and_resume_offline(
    model_hub: LocalHub, images: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    recipe = make_recipe(
        images, model={"weights": NAME, "head": "keep"}, phases=[{"kind": "float", "steps": 1}]
    )
    run = train(tmp_path, recipe, "--nproc", 2)
    assert len(model_hub.storage_requests) == 1
    written = yaml.safe_load((run.output / "recipe.yaml").read_text())
    assert (written["model"]["weights"], written["data"]["interpolation"]) == (NAME, "bicubic")
    model_hub.hub_requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "this run was complete" in train(tmp_path, recipe).stderr
    assert not model_hub.hub_requests


def test_a_second_process_waits_for_the_first(hub: LocalHub, tmp_path: Path) -> None:
    asked, released = threading.Event(), threading.Event()

    hub.storage_faults.append(held_until(released, asked))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(fetch, tmp_path)
        assert asked.wait(TIMEOUT_S)
        command = [str(binary("qat-read-weights")), NAME, str(tmp_path / "second")]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as second:
            assert second.stderr
            line = second.stderr.readline()
            released.set()
            assert second.wait() == 0
        first.result()
    assert "waiting for another process" in line
    assert len(hub.storage_requests) == 1


def test_a_newer_commit_and_a_damaged_copy_are_fetched_again(
    model_hub: LocalHub, images: Path, tmp_path: Path
) -> None:
    dry_run(tmp_path, images)
    model_hub.files["config.json"] = json.dumps({"input_size": [3, 56, 56]}).encode()
    assert dry_run(tmp_path, images)[0]["resize_size"] == 64
    assert len(model_hub.storage_requests) == 1
    (copy,) = tmp_path.glob(f"home/hub/*/snapshots/{model_hub.commit}/model.safetensors")
    copy.write_bytes(copy.read_bytes()[:-1] + b"\x01")
    dry_run(tmp_path, images)
    assert copy.read_bytes() == model_hub.files["model.safetensors"]


def test_the_cache_stands_in_for_a_hub_that_is_down(
    model_hub: LocalHub, images: Path, tmp_path: Path
) -> None:
    first, _ = dry_run(tmp_path, images)
    model_hub.hub_faults.extend([BUSY] * 20)
    second, log = dry_run(tmp_path, images)
    assert second == first
    assert "warning: using the cached" in log


@pytest.mark.parametrize(
    "fault",
    [error(401), error(403, X_Error_Code="GatedRepo"), error(404), error(429, Retry_After="200")],
)
def test_the_cache_stands_in_for_a_hub_that_refuses(fault, model_hub, images, tmp_path):
    first, _ = dry_run(tmp_path, images)
    model_hub.hub_faults.extend([fault] * 20)
    second, log = dry_run(tmp_path, images)
    assert second == first
    assert "warning: using the cached" in log


def test_an_expired_token_blocks_only_what_is_not_cached(model_hub, images, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "expired")
    model_hub.hub_faults.append(error(401))
    assert "token has not expired" in refusal(hub_recipe(tmp_path, images))
    taught = {"share": 0.5, "teacher": {"weights": NAME, "head": "keep"}}
    recipe = make_recipe(images, model={"weights": NAME, "head": "keep"}, distillation=taught)
    recipe["phases"][0]["lr"] = 1e-5
    train(tmp_path, recipe)
    model_hub.hub_faults.extend([error(401)] * 20)
    assert "resuming after" in train(tmp_path, recipe, "--set=phases.3.steps=4").stderr


def test_a_rate_limit_is_waited_out(hub, tmp_path):
    hub.hub_faults.append(error(429, RateLimit='"api";r=7;t=200, "resolvers"; r=0; t=1'))
    assert "Trying again in 2 s" in fetch(tmp_path)


def test_a_pull_request_is_cached_as_huggingface_hub_does_it(hub, tmp_path):
    fetch(tmp_path, f"{NAME}@refs/pr/3")
    script = f"import huggingface_hub as h; h.hf_hub_download({REPOSITORY!r}, 'model.safetensors',"
    script += " revision='refs/pr/3', local_files_only=True)"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=TIMEOUT_S)


def test_only_the_hubs_own_404_is_recorded_or_believed(model_hub, images, tmp_path):
    def absent():
        return [path.name for path in tmp_path.glob("home/hub/*/.no_exist/*/*")]

    plain = error(404, X_Repo_Commit=model_hub.commit)
    run_program("qat-read-weights", NAME, tmp_path / "read")
    model_hub.hub_faults.extend([lambda reply: reply, plain])
    assert "config.json: the server does not" in refusal(hub_recipe(tmp_path, images), "--dry-run")
    assert absent() == []
    assert dry_run(tmp_path, images)[0]["image_size"] == 48
    fetch(tmp_path, f"{NAME}/other.bin", code=2)
    assert absent() == ["other.bin"]


def test_offline_never_guesses_the_preprocessing(
    model_hub: LocalHub, images: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    run_program("qat-read-weights", NAME, tmp_path / "read")
    model_hub.hub_requests.clear()
    monkeypatch.setenv("TRANSFORMERS_OFFLINE", "Yes")
    assert "config.json is not in the cache" in refusal(hub_recipe(tmp_path, images), "--dry-run")
    dry_run(tmp_path, images, image_size=32, resize_size=32, interpolation="bicubic", mean=0, std=1)
    assert "HF_HUB_OFFLINE" in fetch(tmp_path, "hf:owner/other", code=2)
    assert not model_hub.hub_requests


def test_broken_transfers_carry_on_where_they_stopped(hub: LocalHub, tmp_path: Path) -> None:
    hub.hub_faults.extend([BUSY, error(429, Retry_After="0")])
    hub.storage_faults.extend([cut(1000)] * 7)
    assert fetch(tmp_path).count("Trying again") == 9
    assert [request.start for request in hub.storage_requests] == list(range(0, 8000, 1000))


@pytest.mark.parametrize(
    "faults",
    [
        [corrupt],
        [cut(1000), lambda _: Reply(200, body=FILE)],
        [cut(1000), error(416, Retry_After="0")],
        [error(403, Retry_After="0")],
        [lambda reply: Reply(200, body=reply.body + b"more")],
        [lambda reply: Reply(200, body=reply.body[:500])],
    ],
    ids=["corrupt", "range_ignored", "range_refused", "link_expired", "too_long", "too_short"],
)
def test_a_bad_transfer_is_made_good(faults: list[Fault], hub: LocalHub, tmp_path: Path) -> None:
    hub.storage_faults.extend(faults)
    assert "Trying again" in fetch(tmp_path)
    assert not list(tmp_path.glob("**/*.incomplete"))


def test_a_stalled_transfer_times_out(
    hub: LocalHub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    released = threading.Event()
    hub.storage_faults.append(held_until(released))
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    try:
        assert "too slow" in fetch(tmp_path)
    finally:
        released.set()


def test_a_later_run_finishes_a_download(hub: LocalHub, tmp_path: Path) -> None:
    hub.storage_faults.extend([cut(5000), *[BUSY] * 5])
    assert "HTTP status 503" in fetch(tmp_path, code=1).splitlines()[-1]
    fetch(tmp_path)
    assert hub.storage_requests[-1].start == 5000


def test_a_file_that_stays_wrong_is_not_kept(hub: LocalHub, tmp_path: Path) -> None:
    hub.storage_faults.extend([corrupt] * 20)
    assert "does not match its checksum" in fetch(tmp_path, code=1).splitlines()[-1]
    assert not listing(tmp_path / "home" / "hub")


@pytest.mark.parametrize(
    "headers",
    [{"X-Linked-Etag": "../../escaped"}, {"X-Repo-Commit": ".."}, {"X-Linked-Size": "many"}],
    ids=["etag", "commit", "size"],
)
def test_a_senseless_answer_writes_nothing(
    headers: dict[str, str], hub: LocalHub, tmp_path: Path
) -> None:
    hub.hub_faults.extend([lambda reply: Reply(reply.status, reply.headers | headers)] * 20)
    assert "lacks the commit, checksum or size" in fetch(tmp_path, code=1)
    assert not list(tmp_path.iterdir())


def test_endless_redirects_end(hub: LocalHub, tmp_path: Path) -> None:
    hub.hub_faults.extend([error(307, Location=f"/{REPOSITORY}/resolve/main/again")] * 100)
    assert "redirects" in fetch(tmp_path, code=1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("hf:owner/other", "set HF_TOKEN if it is private"),
        (f"{NAME}@v2", "no revision 'v2'"),
        (f"{NAME}/best.pth", "has no best.pth"),
        ("hf:name", "hf:OWNER/NAME"),
        (f"{NAME}/../x", "hf:OWNER/NAME"),
        (f"{NAME}@refs/pr/4", "no revision 'refs/pr/4'"),
        (f"{NAME}@refs/../..", "hf:OWNER/NAME"),
        (f"{NAME}@..%2F..%2Fx", "hf:OWNER/NAME"),
        (f"{NAME}@%2Fx", "hf:OWNER/NAME"),
        (f"{NAME}@x%00", "hf:OWNER/NAME"),
    ],
)
def test_a_wrong_name_is_explained(name: str, words: str, hub: LocalHub, tmp_path: Path) -> None:
    assert words in fetch(tmp_path, name, code=2)
    assert len(hub.hub_requests) <= 1


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("HF:owner/renamed", "pytorch_model.bin"),
        (f"hf-hub:{REPOSITORY}", "pytorch_model.bin"),
        (f"hf://{REPOSITORY}", "pytorch_model.bin"),
        (f"{NAME}@v1/runs/best.pth", "runs/best.pth"),
        (f"{NAME}@refs/pr/3", "pytorch_model.bin"),
        (f"{NAME}@refs/pr/3/runs/best.pth", "runs/best.pth"),
        (f"{NAME}@refs%2Fpr%2F3/best.pth", "best.pth"),
        (f"{NAME}@my%2Fbranch", "pytorch_model.bin"),
    ],
)
def test_other_files_and_names(name: str, file: str, hub: LocalHub, tmp_path: Path) -> None:
    content = io.BytesIO()
    torch.save(WEIGHTS, content)
    hub.files = {file: content.getvalue()}
    fetch(tmp_path, name)


def test_a_mirror_gets_hf_token_alone_and_its_storage_gets_none(
    hub: LocalHub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert "made-up" not in fetch(tmp_path)
    assert {request.token for request in hub.hub_requests} == {"Bearer made-up"}
    assert {request.token for request in hub.storage_requests} == {None}


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN"])
def test_a_mirror_never_gets_the_token_of_a_login(
    variable: str, hub: LocalHub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "token").write_text("made-up")
    monkeypatch.setenv(variable, str(tmp_path if variable == "HF_HOME" else tmp_path / "token"))
    fetch(tmp_path)
    assert {request.token for request in hub.hub_requests + hub.storage_requests} == {None}


@pytest.mark.parametrize(("scheme", "code"), [("http://", 1), ("ftp://", 2), ("", 2)])
def test_an_endpoints_password_is_in_no_error(
    scheme: str, code: int, hub: LocalHub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    host = hub.url.removeprefix("http://")
    monkeypatch.setenv("HF_ENDPOINT", f"{scheme}me:sesame@{host}")
    hub.hub_faults.extend([BUSY] * 5)
    printed = fetch(tmp_path, code=code)
    assert f"{scheme}***@{host}" in printed
    assert "sesame" not in printed


def test_a_proxys_password_is_in_no_warning(
    model_hub: LocalHub, images: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    dry_run(tmp_path, images)
    monkeypatch.setenv("http_proxy", model_hub.url.replace("http://", "unknown://me:sesame@"))
    _, printed = dry_run(tmp_path, images)
    assert "warning: using the cached" in printed
    assert "sesame" not in printed


def test_variables_choose_the_cache_in_order(
    hub: LocalHub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("HF_HOME")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    for variable, value, cache in [
        ("HOME", str(tmp_path), ".cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "~/xdg", "xdg/huggingface/hub"),
        ("HF_HOME", "$HOME/hf", "hf/hub"),
        ("HUGGINGFACE_HUB_CACHE", "~/old", "old"),
        ("HF_HUB_CACHE", "~/new", "new"),
    ]:
        monkeypatch.setenv(variable, value)
        assert fetch(tmp_path) == ""
        assert listing(tmp_path / cache)
    monkeypatch.setenv("HF_HUB_CACHE", "~/read/below_a_file")
    assert "Set HF_HUB_CACHE to another folder" in fetch(tmp_path, code=2)


TRANSFORMERS = {
    "model_type": "resnet",
    "layer_type": "basic",
    "depths": [2, 2, 2, 2],
    "hidden_sizes": [64, 128, 256, 512],
    "id2label": {str(number): name for number, name in enumerate(reversed(CLASSES))},
}


def test_a_model_of_transformers_names_its_architecture_and_its_images(
    hub, weights, images, tmp_path
):
    tensors = read_tensors(weights("resnet18"))
    processor = {"size": {"shortest_edge": 56}, "crop_pct": 0.875, "resample": 3}
    processor |= {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    hub.files = {
        "model.safetensors": safetensors.torch.save(
            {as_in_transformers(n): t for n, t in tensors.items()}
        ),
        "config.json": json.dumps(TRANSFORMERS).encode(),
        "preprocessor_config.json": json.dumps(processor).encode(),
    }
    path = write_recipe(tmp_path / "r.yaml", {"model": {"weights": NAME}, "data": {"root": images}})
    result = qat_train(path, "--dry-run", "--set", "data.channels=bgr")
    resolved = yaml.safe_load(result.stdout)
    assert resolved["model"]["name"] == "resnet18"
    found = [
        resolved["data"][key] for key in ("image_size", "resize_size", "interpolation", "mean")
    ]
    assert found == [56, 64, "bicubic", [0.3, 0.4, 0.5]]
    assert "its outputs rearranged" in result.stderr

    hub.files["config.json"] = json.dumps(
        TRANSFORMERS | {"downsample_in_first_stage": True}
    ).encode()
    assert "transformers library that is not built in" in refusal(path, "--dry-run")
