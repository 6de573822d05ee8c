"""Follow a page of the manual as a reader would.

A block with title="name" is saved as that file. Blocks of `python` run in one process, in order
with the blocks of `sh`. `<!-- not run: WHY -->` on the line above a block leaves it out.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(
    r'^(?:<!-- not run: ([^\n]+) -->\n)?```(\w*)(?: title="([^\n]+)")?\n(.*?)^```', re.M | re.S
)
_FOLLOW = """
import pathlib as _pathlib, subprocess as _subprocess
for _language, _title, _line, _code in {steps!r}:
    if _title:
        _pathlib.Path(_title).write_text(_code, encoding="utf-8")
    elif _language == "sh":
        _subprocess.run(["bash", "-ec", _code], check=True)
    elif _language == "python":
        exec(compile("\\n" * _line + _code, {page!r}, "exec"))
"""


class Block(NamedTuple):
    why_not_run: str | None
    language: str
    title: str | None
    code: str
    line: int


def blocks_of(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return [Block(*m.groups(), text.count("\n", 0, m.start(4))) for m in _BLOCK.finditer(text)]


def follow(page, folder, environment=None, python=sys.executable, stand_ins=None):
    """Follow the page in `folder`, and return what it prints.

    `stand_ins` maps text of the examples, such as a host's address, to what runs in its place.
    """
    blocks = [block for block in blocks_of(page) if not block.why_not_run]
    for old, new in (stand_ins or {}).items():
        assert any(old in block.code for block in blocks), f"{page} no longer has {old}"
        blocks = [block._replace(code=block.code.replace(old, new)) for block in blocks]
    steps = [(block.language, block.title, block.line, block.code) for block in blocks]
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"OMP_NUM_THREADS": "1"} | (environment or os.environ | {"PATH": path})
    command = [python, "-u", "-c", _FOLLOW.format(steps=steps, page=str(ROOT / page))]
    # Files and a process group, since an example may leave a server running.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        reader = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, stderr=errors, process_group=0
        )
        try:
            reader.wait(600)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(reader.pid, signal.SIGKILL)
        output.seek(0), errors.seek(0)
        printed = output.read()
        assert reader.returncode == 0, f"{printed}\n{errors.read()}"
    return printed


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, f"{arguments}\n{result.stdout}\n{result.stderr}"
    return result.stdout
