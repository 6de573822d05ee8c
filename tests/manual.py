"""Follow a page of the manual as a reader would."""

import re
import sys

from support import ROOT, run

_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(page, folder, environment, python=sys.executable):
    """Save the page's titled blocks, and run its commands and its Python. Returns their output."""
    output, program = "", ""
    for language, title, code in _BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if title:
            (folder / title).write_text(code, encoding="utf-8")
        elif language == "python":
            program += code  # Later blocks use the names of earlier ones.
            output += succeed(python, "-c", program, cwd=folder, env=environment)
        elif language == "sh" and not code.startswith("make "):
            output += succeed("bash", "-ec", code, cwd=folder, env=environment)
    return output


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, f"{arguments}\n{result.stdout}\n{result.stderr}"
    return result.stdout
