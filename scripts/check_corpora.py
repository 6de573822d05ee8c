"""Check the named corpora against their real hosts. This needs the internet.

    python scripts/check_corpora.py [NAME...]           every address and size
    python scripts/check_corpora.py --counts [NAME...]  also download, and check hashes and counts

With --counts, a corpus of over --most-bytes is skipped. The exit status is 1 if anything is wrong.
"""

import argparse
import sys

import registry_core as rc
from registry_core.registry.catalogue import listings
from registry_core.registry.lookup import kind_named

# A family whose names cannot be listed is checked by one of them.
EXAMPLES = {"flores200/*": "flores200/eng_Latn-deu_Latn"}


def every_name():
    corpora = (each for each in listings(kind_named("problem")) if each.task and not each.alias_of)
    return [EXAMPLES.get(name, name) for each in corpora for name in each.names]


def downloads_of(problem):
    if hasattr(problem, "table"):
        return [problem.table.download(name) for name in problem.table.downloads]
    return [each for each in vars(type(problem)).values() if isinstance(each, rc.Download)]


def check_addresses(problem, sizes):
    """The corpus's size in bytes. `sizes` keeps those of the addresses that were seen."""
    if hasattr(problem, "table") and problem.table.is_on_hub:
        return sum(file.size or 0 for split in problem.splits for file in problem.files(split))
    for download in (downloads := downloads_of(problem)):
        if (url := download.urls[0]) not in sizes:
            sizes[url] = rc.io.Source(url).size
        if None not in (download.size, sizes[url]) and download.size != sizes[url]:
            raise rc.DataError(f"{url} has {sizes[url]:,} bytes, not {download.size:,}.")
    return sum(download.size or 0 for download in downloads) if downloads else None


def check_counts(problem):
    for split in problem.splits:
        found = problem.count(split)
        published = problem.published_counts(split).get("examples")
        if published not in (None, found):
            raise rc.DataError(f"{split} has {found:,} examples, not {published:,}.")


def verdict(name, sizes, most_bytes):
    problem = rc.problem(name)
    if getattr(getattr(problem, "table", None), "needs_path", ""):
        return "skipped: it has no download"
    size = check_addresses(problem, sizes)
    if most_bytes is None or (size or 0) > most_bytes:
        return (
            "skipped: only --counts finds its files" if size is None else "addresses and sizes ok"
        )
    check_counts(problem)
    return "addresses, hashes and counts ok"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--counts", action="store_true")
    parser.add_argument("--most-bytes", type=float, default=2e9)
    given = parser.parse_args(arguments)
    sizes = {}
    status = 0
    for name in given.names or every_name():
        try:
            result = verdict(name, sizes, given.most_bytes if given.counts else None)
        except rc.Error as error:
            result, status = f"WRONG: {error}", 1
        print(f"{name:32}{result}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
