"""MkDocs hooks that add the pages which are not in docs/.

Those are the catalogue, the API reference, and every file of the repository that a page links to,
starting with the README. A link to a missing file is left as it is, for MkDocs to report.
"""

import functools
import json
import posixpath
import re
import runpy
from pathlib import Path

from markdown.extensions.toc import slugify
from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
_API_PAGES = {"api.md": "Python API", "toolkit.md": "Toolkit for plugins"}
# Users get these from other calls, so their constructors are not public.
_NOT_CONSTRUCTED = {"Batches", "Dataset", "Experiment", "Loader", "Mixture", "Split"}
# Their members only override those of transformers, which documents them.
OVERRIDES_ONLY = {"Trainer", "Seq2SeqTrainer"}
_FENCE = re.compile(r"(^(`{3,}).*?^\2$)", re.MULTILINE | re.DOTALL)
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
_PUBLIC_NAME = re.compile(r"(?<!\[)`((?:rc|registry_core)\.[\w.]+)`(?!\])")


def api_sections(page=None):
    """The names under each heading of that page. By default, of both pages of names."""
    texts = ((ROOT / "docs" / name).read_text("utf-8") for name in ([page] if page else _API_PAGES))
    sections = [each for text in texts for each in text.split("\n## ")[1:]]
    return {
        title: _PUBLIC_NAME.findall("".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
        for title, table in (section.split("\n", 1) for section in sections)
    }


def full_name(name):
    return re.sub(r"^rc\.", "registry_core.", name)


@functools.cache
def catalogue():
    return runpy.run_path(str(ROOT / "scripts/catalogue.py"))["catalogue"]()


def on_config(config):
    config.nav.append({"Catalogue": [{title: path} for path, (title, _) in catalogue().items()]})
    for page, heading in _API_PAGES.items():
        pages = [{title: _api_page(title)} for title in api_sections(page)]
        config.nav.append({heading: [{"All names": page}, *pages]})


def on_files(files, config):
    for path, (_, text) in catalogue().items():
        files.append(File.generated(config, path, content=text))
    for title, names in api_sections().items():
        content = "\n\n".join([f"# {title}", *map(_api_entry, names)])
        files.append(File.generated(config, _api_page(title), content=content))

    paths = sorted((ROOT / "docs").rglob("*.md"))
    for path in paths:  # The list grows as links are met.
        text = _with_site_links(_as_markdown(path), path, paths)
        if file := files.get_file_from_path(_page_of(path)):
            file.content_string = text
        else:
            files.append(File.generated(config, _page_of(path), content=text))


def _api_entry(name):
    last = name.rpartition(".")[2]
    options = {
        "heading": name,
        "toc_label": name if name.startswith("rc.") else last,
        "merge_init_into_class": last not in _NOT_CONSTRUCTED,
    }
    if last in OVERRIDES_ONLY:
        options |= {"members": False, "inherited_members": False}
    return f"::: {full_name(name)}\n    options: {json.dumps(options)}"


def _api_page(title):
    return f"api/{slugify(title, '-')}.md"


def _page_of(path):
    name = path.relative_to(ROOT).as_posix()
    if name == "README.md":
        return "index.md"
    if name.startswith("docs/"):
        return name.removeprefix("docs/")
    return f"repository/{name.removesuffix('.md')}.md"


def _as_markdown(path):
    if path.suffix == ".md":
        return path.read_text("utf-8")
    title = f"---\nsearch: {{exclude: true}}\n---\n# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_file():
        return f"{title}````{path.suffix[1:]}\n{path.read_text('utf-8')}````\n"
    sources = [each for each in path.rglob("*") if each.suffix in (".md", ".py", ".toml")]
    names = sorted(each.relative_to(path).as_posix() for each in sources)
    # These are what installing and running the examples leave behind.
    names = [name for name in names if not re.search(r"(^|/)(\.|runs/|build/)", name)]
    return title + "".join(f"- [`{name}`]({path.name}/{name})\n" for name in names)


def _with_site_links(text, path, paths):
    """`text` with links to the site's pages. Files that it links to are added to `paths`."""
    public = {name for names in api_sections().values() for name in names}

    def to_page(link):
        target = (path.parent / link[0]).resolve()
        if not target.exists() or not target.is_relative_to(ROOT):
            return link[0]
        if target not in paths and not target.is_relative_to(ROOT / "docs"):
            paths.append(target)
        return posixpath.relpath(_page_of(target), posixpath.dirname(_page_of(path)) or ".")

    def to_reference(code):
        return f"[{code[0]}][{full_name(code[1])}]" if code[1] in public else code[0]

    pieces = _FENCE.split(text)  # Prose, a block of code, its fence, prose, and so on.
    del pieces[2::3]
    pieces[::2] = [_PUBLIC_NAME.sub(to_reference, _LINK.sub(to_page, p)) for p in pieces[::2]]
    return "".join(pieces)
