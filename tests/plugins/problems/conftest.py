import pytest

from servers import serve_folder


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty folder that downloads come from."""
    (folder := tmp_path / "mirror").mkdir()
    with serve_folder(folder) as server:
        monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
        monkeypatch.setenv("REGISTRY_CORE_MIRROR", server.url)
        yield folder


@pytest.fixture
def save(tmp_path):
    def write(name, data):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write
