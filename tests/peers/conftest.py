"""Fixtures that several files share. Tests must not write to what these return."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("peers", "support")

from peers import pretrained_stand_in  # noqa: E402
from support import (  # noqa: E402
    FINISHED_SIZE,
    Run,
    all_phases,
    binary,
    make_recipe,
    train,
    write_image_folders,
    write_tensors,
)
from uneven_model import Subject  # noqa: E402

# The tensors here are too small to gain from threads.
torch.set_num_threads(1)
# Tests run side by side, where idle threads that spin would hold each other up.
os.environ["OMP_WAIT_POLICY"] = "passive"
# No test may reach the real model hub.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def program() -> Path:
    return binary("qat-train")


@pytest.fixture(scope="session")
def images(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Six classes that are easy to learn, with 48 training and 30 validation images."""
    return write_image_folders(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def weights(images: Path, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Gives an architecture's weights that classify `images` at FINISHED_SIZE."""

    @functools.cache
    def of(name: str) -> Path:
        tensors = pretrained_stand_in(name, images / "train", FINISHED_SIZE)
        return write_tensors(tmp_path_factory.mktemp("weights") / f"{name}.safetensors", tensors)

    return of


@pytest.fixture(scope="session")
def finished(
    images: Path, weights: Callable[[str], Path], tmp_path_factory: pytest.TempPathFactory
) -> Callable[[str], Run]:
    """Gives an architecture's run from `weights` through all four phases, of two steps each."""

    @functools.cache
    def of(name: str) -> Run:
        recipe = make_recipe(
            images,
            model={"name": name, "weights": weights(name)},
            data={"image_size": FINISHED_SIZE, "batch_size": 12, "crop_scale": [0.7, 1]},
            phases=all_phases(lr=1e-5),
            runtime={"report_images": 2},
        )
        return train(tmp_path_factory.mktemp(name), recipe)

    return of


@pytest.fixture(scope="session")
def run(finished: Callable[[str], Run]) -> Run:
    return finished("mobilenet_v2")


@pytest.fixture(scope="session")
def uneven(tmp_path_factory: pytest.TempPathFactory) -> Subject:
    return Subject(tmp_path_factory.mktemp("uneven"))
