import os
import re
import runpy
import sys
from pathlib import Path

import pytest

import registry_core as rc
from manual import follow
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["docs/datasets.md", "docs/batches.md"])
def test_the_examples_run(page, tmp_path, cache):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    follow(page, tmp_path, os.environ | {"PATH": path})

    assert [*tmp_path.rglob("manifest.json"), *cache.rglob("manifest.json")]


def test_the_catalogue_is_what_the_registry_says():
    generated = runpy.run_path(str(ROOT / "scripts/catalogue.py"))["catalogue"]()

    written = (ROOT / "docs/catalogue.md").read_text(encoding="utf-8")
    assert written == generated, "Run: python scripts/catalogue.py > docs/catalogue.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_exists_and_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES).lower()

    for name in rc.__all__:
        assert getattr(rc, name) is not None
        assert name.strip("_").lower() in manual, name
