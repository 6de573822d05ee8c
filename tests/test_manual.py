"""Keep the manual in step with the code. `make docs` checks its links."""

import importlib
import inspect
import re
import runpy

import griffe
import pytest

from manual import PAGES, blocks_of
from support import ROOT

MODULES = ["", ".io", ".losses", ".torch", ".transformers", ".testing"]


@pytest.fixture(scope="module")
def site():
    return runpy.run_path(str(ROOT / "scripts/site_pages.py"))


@pytest.fixture(scope="module")
def listed(site):
    return [site["full_name"](name) for names in site["api_sections"]().values() for name in names]


def test_the_catalogue_has_a_page_for_each_task_and_every_plugin_once():
    pages = dict(runpy.run_path(str(ROOT / "scripts/catalogue.py"))["catalogue"]().values())

    assert "### `ag_news`" in pages["Classification"] and "### `dedup`" in pages["Plugins"]
    assert "".join(pages.values()).count("### `wmt14/*`") == 1


def test_the_api_reference_has_every_public_name_once_and_no_other(listed):
    public = []
    for suffix in MODULES:
        module = importlib.import_module(f"registry_core{suffix}")
        names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
        public += [f"{module.__name__}.{name}" for name in names]

    assert sorted(listed) == sorted(public), "Bring docs/api.md or docs/toolkit.md up to date"


def test_every_public_name_and_member_has_a_docstring(site, listed):
    package, missing = griffe.load("registry_core", search_paths=[ROOT]), []

    for name in listed:
        found = package[name.removeprefix("registry_core.")]
        missing += [] if found.docstring else [name]
        if found.is_class and found.name not in site["OVERRIDES_ONLY"]:
            for member in found.all_members:
                # A check's name says what it checks, and an override needs no text of its own.
                versions = [each.members.get(member) for each in [found, *found.mro()]]
                is_described = any(version and version.docstring for version in versions)
                if not is_described and not member.startswith(("_", "test_")):
                    missing.append(f"{name}.{member}")

    assert missing == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_mentions_only_public_names(page, listed):
    known = {*listed, *(f"registry_core{suffix}" for suffix in MODULES)}

    mentioned = re.findall(r"\brc(\.(?:io\.|losses\.)?\w+)", page.read_text("utf-8"))

    assert {f"registry_core{name}" for name in mentioned} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_text_names_each_file_to_save(page):
    # Outside the site, as on GitHub, a block's title is not shown.
    text = page.read_text("utf-8")

    assert [b.title for b in blocks_of(page) if b.title and f"`{b.title}`" not in text] == []


def test_the_readme_lists_every_page():
    lists = re.findall(r"^(?:\d\. |\| )\[.*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)

    listed = set(re.findall(r"\]\(docs/(.+?)\)", "".join(lists)))

    assert listed == {p.relative_to(ROOT / "docs").as_posix() for p in ROOT.glob("docs/**/*.md")}
