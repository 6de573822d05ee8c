"""Make the pages of the catalogue from the registry, when the site is built."""

import itertools
import textwrap

from markdown.extensions.toc import slugify

from registry_core.registry.catalogue import Listing, default_in_words, details, listings
from registry_core.registry.lookup import all_kinds

HEAD = "Each is as `registry-core info NAME` describes it."


def paragraphs(about: Listing, aliases: list[str]) -> list[str]:
    found = [f"### `{about.name}`", about.description.replace("<", "\\<")]
    if about.options:
        rows = [("Option", "Takes", "Default"), ("---", "---", "---")]
        rows += [(f"`{o['name']}`", o["type"], default_in_words(o)) for o in about.options]
        found.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    members = [name.partition("/")[2] for name in about.names]
    facts = {
        "Names after the slash": ", ".join(members) if len(members) > 1 else "",
        "Also called": ", ".join(f"`{alias}`" for alias in aliases),
        "Checked on its real files": "No." if about.checked == "" else about.checked,
        "Data licence": about.license,
        "Cite": about.citation,
    }
    wrap = textwrap.TextWrapper(100, break_on_hyphens=False, break_long_words=False).fill
    return found + [wrap(f"{label}: {text}") for label, text in facts.items() if text]


def entries(shipped: list[Listing]) -> list[str]:
    page = []
    for listing in (each for each in shipped if not each.alias_of):
        named = details(
            listing.name if "*" in listing.names[0] else listing.name.removesuffix("/*")
        )
        about = next(
            each for each in named if each.kind == listing.kind and each.name == listing.name
        )
        page += paragraphs(about, [each.name for each in shipped if each.alias_of == listing.name])
    return page


def overview(corpora: list[Listing]) -> str:
    rows = [("Name", "Languages", "Size", "What it is"), ("---",) * 4]
    for each in corpora:
        link = f"[`{each.name}`](#{slugify(each.name, '-')})"
        row = (link, " ".join(each.languages), each.size, each.summary.replace("<", "\\<"))
        if not each.alias_of:
            rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def catalogue() -> dict[str, tuple[str, str]]:
    """The title and text of each page, by its path: one for each task, and one for the plugins."""
    plugins = ["# Plugins", HEAD]
    corpora = []
    for kind in all_kinds():
        shipped = [each for each in listings(kind) if each.distribution == "registry-core"]
        corpora += [each for each in shipped if each.task]
        plugins += [f"## {kind.label.capitalize()}s", *entries([s for s in shipped if not s.task])]
    pages = {}
    for task, group in itertools.groupby(sorted(corpora, key=lambda c: c.task), lambda c: c.task):
        title, members = task.capitalize(), list(group)
        text = [f"# {title}", overview(members), "## Corpora", HEAD, *entries(members)]
        pages[f"catalogue/{slugify(task, '-')}.md"] = title, "\n\n".join(text) + "\n"
    return pages | {"catalogue/plugins.md": ("Plugins", "\n\n".join(plugins) + "\n")}
