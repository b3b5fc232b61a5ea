"""The manual says what the program says."""

from pathlib import Path

from support import qat_train

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_recipe_page_has_every_key() -> None:
    assert qat_train("--help-recipe").stdout.strip() in (DOCS / "recipe.md").read_text()
