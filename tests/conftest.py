"""Fixtures that every test may use."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import registry_core as rc
import toys
from registry_core.cli.main import main
from registry_core.registry.discovery import registered_modules

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell ignores SIGINT for its background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def session_environment(tmp_path_factory):
    """No test reaches a corpus host or the user's cache, whatever its scope."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGISTRY_CORE_CACHE", str(tmp_path_factory.mktemp("session-cache")))
        patch.setenv("REGISTRY_CORE_OFFLINE", "1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.delenv("REGISTRY_CORE_MIRROR", raising=False)
        patch.delenv("REGISTRY_CORE_DISABLE", raising=False)
        yield


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test. Plugins that the test registers are taken back after it."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("REGISTRY_CORE_CACHE", str(folder))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    for module in registered_modules():
        rc.unregister(module)


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora (data/) and of the original systems' outputs (expected/)."""
    folder = os.environ.get("REGISTRY_CORE_TEST_DATA")
    if not folder:
        pytest.skip("REGISTRY_CORE_TEST_DATA does not name the folder of real test data")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def standin(shared, tmp_path_factory):
    """Real held-out LM1B text, laid out as the whole benchmark."""
    folder = tmp_path_factory.mktemp("standin")
    subprocess.run([sys.executable, shared / "make-lm1b-standin", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def t5_cache(tmp_path_factory):
    """A cache that holds the real T5 model."""
    folder = str(tmp_path_factory.mktemp("t5-cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REGISTRY_CORE_OFFLINE")
        patch.setenv("REGISTRY_CORE_CACHE", folder)
        try:
            rc.encoder("t5").encode("")
        except rc.DownloadError as error:
            if "wrong file" in str(error):
                raise
            pytest.skip("huggingface.co cannot be reached")
    return folder


@pytest.fixture
def corpus(tmp_path):
    """A small invented corpus, with the plugins of toys.py registered to read it."""
    rc.register(toys)
    return toys.Corpus.write(tmp_path / "corpus")


@pytest.fixture
def cli():
    """Run `registry-core` in this process; an exception that would be a traceback is raised."""

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run
