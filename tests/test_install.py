"""Install the project as users do, into clean environments with the base dependencies alone."""

import json
import math
import os
import re
import shutil
import struct
import sys

import attrs
import pytest

from manual import follow, succeed
from registry_core.registry.lookup import all_kinds
from support import ROOT, run


@attrs.frozen
class Environment:
    folder: object

    @classmethod
    def holding(cls, folder, requirement):
        succeed(sys.executable, "-m", "venv", folder)
        environment = cls(folder)
        environment("pip", "install", requirement)
        return environment

    @property
    def variables(self):
        inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
        return inherited | {"PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def __call__(self, program, *arguments):
        command = [self.folder / "bin" / program, *arguments]
        return succeed(*command, cwd=self.folder, env=self.variables)

    def passes_strict_mypy(self, *sources):
        python = f"--python-executable={self.folder / 'bin/python'}"
        report = run(sys.executable, "-m", "mypy", "--strict", python, *sources, cwd=self.folder)
        return report.stdout.startswith("Success") or pytest.fail(report.stdout)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # The sdist, then its wheel.
    return Environment.holding(folder / "env", next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return Environment.holding(tmp_path_factory.mktemp("git") / "env", f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_commands_work_with_the_base_dependencies(request, tmp_path, source):
    env = request.getfixturevalue(source)
    (tmp_path / "table").write_bytes(struct.pack("<iIq4f", 0, 4, 4, 0.5, 1, 2, 3))

    env("registry-core", "prepare", "pydoc", "--out", tmp_path / "ids", "--workers", 2)
    env("paraconvert", "--b2t", "-i", tmp_path / "table", "-o", tmp_path / "text", "-d", 2)

    assert " ids " in env("registry-core", "show", tmp_path / "ids")
    listed = json.loads(env("registry-core", "list", "--json"))
    assert len(listed) >= 30 and not any(each["error"] for each in listed)
    assert (tmp_path / "text").read_text().startswith("0,4,4\n0.5")
    assert str(env.folder) in env("python", "-c", "import registry_core; print(registry_core)")


@pytest.mark.parametrize(
    ("arguments", "library"),
    [
        ("info ids --plot a.png", "matplotlib"),
        ("export ids --to parquet --out out", "pyarrow"),
        ("prepare pydoc --scheduler tcp://127.0.0.1:1", "dask"),
        ("prepare pydoc --encoder huggingface --set encoder.tokenizer=a/b", "huggingface-hub"),
    ],
)
def test_a_missing_extra_gives_its_install_command(from_wheel, arguments, library):
    from_wheel("registry-core", "prepare", "pydoc", "--out", "ids", "--workers", 1)

    result = run(from_wheel.folder / "bin/registry-core", *arguments.split(), cwd=from_wheel.folder)

    assert f"pip install '{library}" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_readme_can_be_followed(from_wheel, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)

    # registry-core comes from the wheel, and PyTorch from the development environment.
    site = next(from_wheel.folder.glob("lib/*/site-packages"))

    output = follow("README.md", tmp_path, from_wheel.variables | {"PYTHONPATH": str(site)})

    loss = float(re.search(r"^\d+\.\d+$", output, re.MULTILINE)[0])
    assert loss < math.log(1000)  # Guessing among its 2,000 or more ids would be worse.
    assert "# registry-core" in output


def test_the_guide_to_experiments_can_be_followed_with_no_extra(from_wheel, tmp_path):
    python = from_wheel.folder / "bin/python"

    output = follow("docs/guides/sweep.md", tmp_path, from_wheel.variables, python)

    assert len(list(tmp_path.glob("runs/*/results.json"))) == 12
    header, best = (line.split() for line in output.splitlines()[-5:-3])
    assert (best[header.index("params.smoothing")], best[-1]) == ("0.01", "3")


def test_the_checks_need_no_pytest_and_the_tutorial_can_be_followed(from_wheel, tmp_path):
    assert "pytest" not in from_wheel("pip", "list")

    python = from_wheel.folder / "bin/python"
    output = follow("docs/guides/plugin.md", tmp_path, from_wheel.variables, python)

    assert "still waters run deep." in output and "ok    parts can be read" in output
    assert output.count(" passed") == 1 and "Sayings that our lab" in output
    assert from_wheel.passes_strict_mypy(tmp_path / "proverbs.py")


def test_a_new_package_of_each_kind_installs_passes_its_tests_and_is_listed(from_wheel, tmp_path):
    packages = [tmp_path / kind.name for kind in all_kinds()]
    for package in packages:
        from_wheel("registry-core", "new", package.name, "my/json-2", "--out", package)

    from_wheel("pip", "install", *(f"{package}[test]" for package in packages))

    assert from_wheel("pytest", "-v", *packages).count("PASSED") > 6 * len(packages)
    listed = json.loads(from_wheel("registry-core", "list", "--json"))
    assert [each["kind"] for each in listed if each["names"] == ["my/json-2"]] == [
        kind.name for kind in all_kinds()
    ]
    assert from_wheel.passes_strict_mypy(*tmp_path.glob("*/*.py"))


def test_the_example_package_passes_its_tests_and_trains_from_one_config(from_wheel, tmp_path):
    package = ROOT / "examples/pycode"
    from_wheel("pip", "install", "pytest", package)
    from_wheel("pytest", "-p", "no:cacheprovider", "-c", package / "pyproject.toml", package)
    assert from_wheel.passes_strict_mypy(package / "pycode_plugins")

    # Training needs PyTorch, which only the development environment has.
    from_wheel("pip", "install", "--no-deps", "--target", tmp_path / "site", package)
    settings = [f"--set=run.out={tmp_path / 'run'}", "--set=params.hidden_size=32"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "registry_core", "run", package / "pycode.toml", *settings]
    succeed(*command, env=variables)

    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["perplexity"] < results["unigram_perplexity"]
    assert 'pycode-plugins = "0.1.0"' in (tmp_path / "run/resolved.toml").read_text()


def test_the_examples_install_as_a_package_that_declares_a_kind(tmp_path):
    site, examples = tmp_path / "site", ROOT / "examples"
    succeed(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, examples)
    variables = os.environ | {"PYTHONPATH": str(site), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "registry_core"]
    settings = [f"run.out={tmp_path / 'run'}", "model.hidden_size=8", "batches.epochs=1"]

    listed = json.loads(succeed(*command, "list", "models", "--json", env=variables))
    # This config also registers the models by their file, which must not clash.
    options = (f"--set={each}" for each in settings)
    succeed(*command, "run", examples / "pydoc.toml", *options, env=variables)

    assert [each["names"] for each in listed] == [["lstm"], ["transformer"]]
    assert 'registry-examples = "0.1.0"' in (tmp_path / "run/resolved.toml").read_text()
