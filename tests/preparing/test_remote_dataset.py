"""A prepared dataset at a URL."""

import pickle
import shutil
import sys
import tempfile
from types import SimpleNamespace

import pytest

import registry_core as rc
from registry_core.io.remote import Store
from servers import s3_server, serve_folder
from support import run, texts_of
from toys import Table

ROWS = [[f"owl {n}", f"url {n}"] for n in range(30)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE", raising=False)
    problem = Table({"train": ROWS}, values={"url": "str"}, part_size=10)
    rc.prepare(problem, "word", out=tmp_path / "ids", workers=1)
    with serve_folder(tmp_path) as running:
        yield running


def fetched(server):
    names = [path.rpartition("/")[2] for method, path, _ in server.requests if method == "GET"]
    server.requests.clear()
    return sorted({name.partition(".")[0] for name in names})


def test_each_shard_is_fetched_once_when_it_is_first_read(server, cli):
    data = rc.load(f"{server.url}/ids")
    assert fetched(server) == ["manifest"]

    assert (data["train"][12]["url"], fetched(server)) == ("url 12", ["train-00001"])
    assert texts_of(pickle.loads(pickle.dumps(data)), "train") == [text for text, _ in ROWS]
    fetched(server)

    assert (
        sum(len(b["index"]) for b in rc.load(f"{server.url}/ids")["train"].batches(batch_size=4))
        == 30
    )
    assert fetched(server) == ["manifest"]
    assert "owl 0" in cli("show", f"{server.url}/ids").stdout
    assert "all intact" in cli("verify", f"{server.url}/ids").stdout
    assert "table with word" in cli("cache").stdout.lower()


def test_a_damaged_shard_is_refused_and_not_kept(server, tmp_path):
    shard = next(tmp_path.glob("ids/*/train-00002.text.ids.npy"))
    sound = shard.read_bytes()
    shard.write_bytes(sound[:-1] + b"\7")
    train = rc.load(f"{server.url}/ids")["train"]

    with pytest.raises(rc.DataError, match=r"http.*train-00002\.text\.ids\.npy is damaged"):
        train[25]
    shard.write_bytes(sound)

    assert train[25]["text"][-1] == 1


def test_offline_forbids_it(server, monkeypatch):
    monkeypatch.setenv("REGISTRY_CORE_OFFLINE", "1")

    with pytest.raises(rc.Error, match="REGISTRY_CORE_OFFLINE"):
        rc.load(f"{server.url}/ids")
    assert server.requests == []


# Preparing to a URL


@pytest.fixture(scope="module")
def s3():
    pytest.importorskip("s3fs")
    with s3_server() as found:
        yield found


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    """A URL, and a folder of text to prepare there. Credentials are in the environment."""
    client, options = s3
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    for name, key in [("ENDPOINT_URL", "endpoint_url"), ("ACCESS_KEY_ID", "key")]:
        monkeypatch.setenv(f"AWS_{name}", options[key])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", options["secret"])
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    (text := tmp_path / "text").mkdir()
    for name in ("train", "valid"):
        (text / f"{name}.txt").write_text(f"{name} owl\n{name} moss\n")

    def paths():
        listed = client.list_objects_v2(Bucket="corpora", Prefix=f"{tmp_path.name}/")
        return {each["Key"].partition("/")[2] for each in listed.get("Contents", ())}

    return SimpleNamespace(
        url=f"s3://corpora/{tmp_path.name}", text=text, paths=paths, client=client
    )


@pytest.fixture
def sent(monkeypatch):
    """The names of the files that were uploaded, in order."""
    names, put = [], Store.put
    monkeypatch.setattr(Store, "put", lambda self, file: (put(self, file), names.append(file.name)))
    return names


def prepare_at(bucket, encoder="byte", **options):
    return rc.prepare(
        rc.problem("text", path=bucket.text), encoder, out=bucket.url, workers=1, **options
    )


def on_another_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("REGISTRY_CORE_CACHE", tempfile.mkdtemp(dir=tmp_path))


def test_a_dataset_is_uploaded_manifest_last_and_opens_without_its_text(
    bucket, sent, cli, tmp_path, monkeypatch
):
    result = cli("prepare", "text", "--path", bucket.text, "--out", bucket.url, "--workers", 1)

    assert result.exit_code == 0 and bucket.url in result.output, result.output
    assert sent.index("manifest.json") == len(sent) - 1
    on_another_machine(monkeypatch, tmp_path)
    sent.clear()
    assert len(prepare_at(bucket, None)["train"]) == 2 and not sent
    shutil.rmtree(bucket.text)
    monkeypatch.setenv("REGISTRY_CORE_DISABLE", "registry-core:text")
    data = rc.load(bucket.url)
    assert texts_of(data, "valid") == ["valid owl", "valid moss"]
    assert bucket.paths() == {"manifest.json", *(file.path for file in data.manifest.files())}


KILLED = """
import itertools, os, sys, registry_core as rc
from registry_core.io.remote import Store
from registry_core.preparing import uploading
calls, put, uploading._THREADS = itertools.count(), Store.put, 1
Store.put = lambda *arguments: os._exit(9) if next(calls) == 3 else put(*arguments)
rc.prepare(rc.problem("text", path=sys.argv[1]), "byte", out=sys.argv[2], workers=1, force=True)
"""


@pytest.mark.parametrize("replacing", [False, True])
def test_a_killed_upload_leaves_what_was_there_and_a_rerun_sends_the_rest(bucket, sent, replacing):
    old = replacing and prepare_at(bucket, "word")
    before = bucket.paths()

    assert run(sys.executable, "-c", KILLED, bucket.text, bucket.url).returncode == 9

    assert len(bucket.paths() - before) == 3 and ("manifest.json" in bucket.paths()) == replacing
    assert not old or rc.load(bucket.url).fingerprint == old.fingerprint
    sent.clear()
    data = prepare_at(bucket, force=True)
    assert len(sent) == len(bucket.paths()) - 3 == len(list(data.manifest.files())) + 1 - 3
    assert texts_of(data, "train") == ["train owl", "train moss"]


def test_a_stale_dataset_is_refused_and_an_update_sends_what_changed(
    bucket, sent, tmp_path, monkeypatch
):
    prepare_at(bucket)
    (bucket.text / "train.txt").write_text("fern\n")
    on_another_machine(monkeypatch, tmp_path)
    sent.clear()

    with pytest.raises(rc.ConfigError, match=f"{bucket.url} holds.*--update"):
        prepare_at(bucket)
    prepare_at(bucket, update=True)

    assert not [name for name in sent if name.startswith("valid")]
    on_another_machine(monkeypatch, tmp_path)
    data = rc.load(bucket.url)
    assert texts_of(data, "train") + texts_of(data, "valid") == ["fern", "valid owl", "valid moss"]
    assert bucket.paths() == {"manifest.json", *(file.path for file in data.manifest.files())}


def test_a_split_is_added_and_force_repairs_damage(bucket, tmp_path, monkeypatch):
    prepare_at(bucket, splits=["train"])
    shard = next(key for key in bucket.paths() if key.endswith("text.ids.npy"))
    assert prepare_at(bucket).splits == ("train", "valid")
    bucket.client.put_object(Bucket="corpora", Key=f"{tmp_path.name}/{shard}", Body=b"damaged")
    on_another_machine(monkeypatch, tmp_path)

    prepare_at(bucket, force=True)

    on_another_machine(monkeypatch, tmp_path)
    rc.load(bucket.url).verify()


def test_another_programs_manifest_is_left_alone_and_http_is_refused(bucket, server, tmp_path):
    bucket.client.put_object(Bucket="corpora", Key=f"{tmp_path.name}/manifest.json", Body=b"{}")

    with pytest.raises(rc.DataError, match="manifest"):
        prepare_at(bucket, force=True)
    assert bucket.paths() == {"manifest.json"}
    with pytest.raises(rc.ConfigError, match="HTTP"):
        rc.prepare(rc.problem("text", path=bucket.text), "byte", out=f"{server.url}/new")
