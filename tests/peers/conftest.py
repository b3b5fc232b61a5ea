"""Fixtures that several files share. Tests must not write to what these return."""

from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("support")

from support import binary, write_image_folders  # noqa: E402

# The tensors here are too small to gain from threads.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def program() -> Path:
    return binary("qat-train")


@pytest.fixture(scope="session")
def images(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Six classes that are easy to learn, with 48 training and 30 validation images."""
    return write_image_folders(tmp_path_factory.mktemp("images"))
