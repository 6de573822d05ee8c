"""Files at URLs, from real HTTP and S3 servers."""

import base64
import contextlib
import gzip
import itertools
import json
import os
import random
import shutil
import sys
import time
import traceback
from pathlib import Path

import attrs
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import registry_core as rc
from registry_core.io import parts
from servers import s3_server, serve_folder
from small_datasets import write_lm1b
from support import snapshot

TEXTS = [f"sentence {n} {random.Random(n).randbytes(20).hex()}" for n in range(3000)]
PLAIN = "".join(f"{text}\n" for text in TEXTS).encode()
NAMES = ["a.txt", "a.txt.gz", "a.jsonl", "a.json", "a.parquet", "a.zip", "a.tar.gz", "a.zip/a.txt"]


@pytest.fixture(autouse=True)
def online(monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 50_000)


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)


@pytest.fixture
def site(tmp_path):
    folder, records = tmp_path / "site", [{"text": text} for text in TEXTS]
    folder.mkdir()
    (folder / "a.txt").write_bytes(PLAIN)
    (folder / "a.txt.gz").write_bytes(gzip.compress(PLAIN))
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "a.json").write_text(json.dumps(records))
    pq.write_table(pa.Table.from_pylist(records), folder / "a.parquet", row_group_size=500)
    for kind in ("zip", "gztar"):
        shutil.make_archive(folder / "a", kind, folder, "a.txt")
    return folder


@pytest.fixture
def serve(site):
    with contextlib.ExitStack() as stack:
        yield lambda folder=site, **options: stack.enter_context(serve_folder(folder, **options))


@pytest.fixture(scope="module")
def s3():
    pytest.importorskip("s3fs")
    with s3_server() as found:
        yield found


def texts(split="train", **options):
    return [row["text"] for row in rc.problem("text", **options).examples(split)]


def prepare(out=None, workers=1, **options):
    return rc.prepare(rc.problem("text", **options), "byte", out=out, workers=workers)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "manner",
    [{}, {"ranges": False, "etags": False}, {"heads": False}, {"encodes": True, "ranges": False}],
    ids=["ranges", "plain", "GET only", "encoded"],
)
def test_a_url_gives_the_same_examples_as_its_file(serve, name, manner):
    assert texts(path=f"{serve(**manner).url}/{name}?a=[*]") == TEXTS


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet"])
def test_a_file_is_cut_where_the_server_has_ranges_and_is_never_copied(serve, cache, name):
    cut, whole = (rc.problem("text", path=f"{serve(ranges=r).url}/{name}") for r in (True, False))

    assert (len(cut.parts("train")) > 2, len(whole.parts("train"))) == (True, 1)
    assert cut.count("train") == len(TEXTS)
    assert not snapshot(cache)


def test_a_worker_fetches_little_more_than_its_own_range(serve, site, monkeypatch):
    (site / "big.txt").write_bytes(PLAIN * 50)
    monkeypatch.setattr(parts, "LEAST_PART_BYTES", 2**20)
    server = serve()

    assert rc.problem("text", path=f"{server.url}/big.txt").count("train") == 50 * len(TEXTS)
    assert server.sent < 1.2 * 50 * len(PLAIN)


def test_a_web_folder_and_a_glob_are_read_from_the_servers_index(serve, site):
    (site / "d").mkdir()
    for name in ("train.txt", "test.txt", "README"):
        (site / "d" / name).write_text(name)
    url = serve().url

    assert texts("all", path=f"{url}/d") == ["train.txt", "test.txt"]
    assert texts(train=f"{url}/d/t*.txt") == ["test.txt", "train.txt"]
    with pytest.raises(rc.DataError, match=r"gone\.txt does not exist"):
        texts(path=f"{url}/gone.txt")


def test_a_rerun_asks_only_for_versions_and_a_changed_file_rebuilds(serve, site):
    server = serve()
    first = prepare(path=f"{server.url}/a.txt?token=1")
    server.requests.clear()

    assert prepare(path=f"{server.url}/a.txt?token=2").path == first.path
    assert {method for method, *_ in server.requests} == {"HEAD"}
    (site / "a.txt").write_bytes(PLAIN.upper())
    assert prepare(path=f"{server.url}/a.txt").path != first.path


def test_a_file_with_no_etag_is_hashed_on_every_run_with_a_notice(serve, site, caplog):
    url = f"{serve(etags=False).url}/a.txt"
    first, second = prepare(path=url), prepare(path=url)
    (site / "a.txt").write_bytes(PLAIN.upper())

    assert first.path == second.path != prepare(path=url).path
    assert "no checksum or ETag" in caplog.text


def test_an_archive_with_a_date_but_no_etag_is_not_fetched_again_and_again(serve, site):
    os.utime(site / "a.zip", (0, 10**9))
    server = serve(ranges=False, etags=False)

    assert len(prepare(path=f"{server.url}/a.zip")["train"]) == len(TEXTS)
    assert server.sent == 2 * (site / "a.zip").stat().st_size  # To hash it, and to unpack it.


@pytest.mark.parametrize("etags", [True, False])
def test_a_file_that_changes_during_a_run_is_an_error(serve, site, tmp_path, etags):
    server, calls = serve(etags=etags), itertools.count()

    def change_once_begun(data):
        if next(calls) == 3:
            (site / "a.txt").write_bytes(PLAIN.upper())
        return data

    server.sends = change_once_begun
    with pytest.raises(rc.DataError, match="changed"):
        prepare(tmp_path / "out", path=f"{server.url}/a.txt")
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.parquet"])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_connection_is_retried_and_never_shortens(serve, no_waiting, name, ranges):
    server, calls = serve(ranges=ranges), itertools.count()

    server.sends = lambda data: data if next(calls) % 3 == 2 else data[: len(data) // 3]
    assert texts(path=f"{server.url}/{name}") == TEXTS
    server.sends = lambda data: data[: 0 if ranges else 5000]
    with pytest.raises(rc.DownloadError, match=name):
        texts(path=f"{server.url}/{name}")


def test_offline_forbids_every_request(serve, monkeypatch):
    server = serve()
    monkeypatch.setenv("REGISTRY_CORE_OFFLINE", "1")

    with pytest.raises(rc.DownloadError, match="REGISTRY_CORE_OFFLINE"):
        texts(path=f"{server.url}/a.txt")
    assert not server.requests


def test_a_missing_driver_is_named(s3, monkeypatch):
    from fsspec.registry import _registry

    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(_registry, "s3", raising=False)

    with pytest.raises(rc.ConfigError, match="Install s3fs"):
        texts(path="s3://corpora/a.txt", storage_options=s3[1])
    with pytest.raises(rc.ConfigError, match=r"driver.*moss"):
        texts(path="moss://corpora/a.txt")


def test_a_local_name_that_exists_is_no_url(tmp_path, monkeypatch):
    (tmp_path / "moss:/x").mkdir(parents=True)
    (tmp_path / "moss:/x/a.txt").write_text("local")
    monkeypatch.chdir(tmp_path)

    assert texts(path="moss://x/a.txt") == texts(path=(tmp_path / "moss:/x").as_uri()) == ["local"]


@pytest.mark.parametrize("way", ["query", "header"])
def test_credentials_reach_no_message_and_no_file(serve, site, tmp_path, caplog, way):
    server = serve(token="hunter2", etags=False)
    (site / "bad.txt").write_bytes(b"\xe9")
    caplog.set_level("INFO", "registry_core")

    def problem(name):
        if way == "query":
            return rc.problem("text", path=f"{server.url}/{name}?sig=hunter2")
        options = {"headers": {"Authorization": "Bearer hunter2"}}
        return rc.problem("text", path=f"{server.url}/{name}", storage_options=options)

    rc.prepare(problem("a.txt"), "byte", out=tmp_path / "out", workers=1)
    shown = [repr(problem("a.txt")), str(rc.describe(problem("a.txt"))), caplog.text]
    for name in ("bad.txt", "gone.txt", "a.zip/gone.txt"):
        with pytest.raises(rc.Error) as caught:
            problem(name).count("train")
        shown += [line for line in traceback.format_exception(caught.value) if "File " not in line]

    assert "hunter2" not in "".join(shown) + str(snapshot(tmp_path / "out"))


def test_a_strangers_problem_takes_a_url_through_a_source_field(serve, site):
    @attrs.frozen
    class Mine(rc.Problem):
        path: rc.io.Source
        splits = ("train",)

        def read(self, part):
            return rc.io.read_records(self.path, ["text"])

    problem = Mine(rc.io.Source(f"{serve().url}/a.jsonl"))

    assert problem.files("train") == [problem.path]
    assert Mine(rc.io.Source(site / "a.zip")).files("train") == [site / "a.zip"]
    assert len(rc.prepare(problem, "byte", workers=1)["train"]) == len(TEXTS)


def test_published_corpora_take_a_url(serve, tmp_path):
    folder = write_lm1b(tmp_path)
    for side in ("de", "en"):
        (folder / f"train.tags.de-en.{side}").write_text(f"<url>u</url>\n{side}\n")
    url = serve(folder).url

    talks = rc.problem("iwslt2016/de-en", path=url).examples("train")

    assert list(talks) == [{"source": "de", "target": "en"}]
    assert rc.problem("lm1b/char", path=url).count("valid") == 2


# S3


def upload(s3, prefix, files):
    for name, data in files.items():
        s3[0].put_object(Bucket="corpora", Key=f"{prefix}/{name}", Body=data)
    return f"s3://corpora/{prefix}"


def test_objects_give_the_same_examples_as_their_files(s3, site):
    url = upload(s3, "formats", snapshot(site))

    for name in NAMES:
        assert texts(path=f"{url}/{name}", storage_options=s3[1]) == TEXTS
    assert texts(path={"url": f"{url}/a.txt", "storage_options": s3[1]}) == TEXTS


def test_a_prefix_is_a_folder_and_takes_globs(s3):
    names = ["train/1.txt", "train/2.txt", "test.txt", ".hidden", "ids/manifest.json"]
    url = upload(s3, "folder", {name: name for name in [*names, f"ids/{'0f' * 16}/a.npy"]})
    options = {"storage_options": s3[1]}

    assert texts("all", path=url, **options) == names[:3]
    assert texts(train=f"{url}/train/?.txt", **options) == names[:2]
    assert texts(train=f"{url}/tr*", **options) == names[:2]
    assert texts(train=f"{url}/**/*.txt", **options) == sorted(names[:3])
    assert texts(train=f"{url}/**/train", **options) == names[:2]
    with pytest.raises(rc.DataError, match="matches no file"):
        texts(train=f"{url}/*.csv", **options)
    with pytest.raises(rc.DataError, match="gone does not exist"):
        texts(train=f"{url}/gone", **options)


def test_workers_stream_objects_and_a_changed_one_rebuilds(s3, site, tmp_path):
    options = {"path": upload(s3, "run", {"a.txt": PLAIN}), "storage_options": s3[1]}

    remote = prepare(tmp_path / "out", workers=2, **options)

    assert remote["train"].digest == prepare(path=site / "a.txt")["train"].digest
    assert "dummy" not in str(snapshot(tmp_path / "out"))
    assert prepare(tmp_path / "out", **options).fingerprint == remote.fingerprint
    upload(s3, "run", {"a.txt": PLAIN.upper()})
    with pytest.raises(rc.ConfigError, match="have changed"):
        prepare(tmp_path / "out", **options)


def test_an_object_that_changes_after_it_was_listed_is_an_error(s3):
    problem = rc.problem("text", path=upload(s3, "busy", {"a.txt": PLAIN}), storage_options=s3[1])
    part = problem.parts("train")[1]
    upload(s3, "busy", {"a.txt": PLAIN.upper()})

    with pytest.raises(rc.DataError, match="changed"):
        list(problem.read(part))


def test_credentials_may_come_from_the_environment(s3, monkeypatch):
    url = upload(s3, "environment", {"a.txt": "moss"})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3[1]["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3[1]["secret"])

    assert texts(path=url, storage_options={"endpoint_url": s3[1]["endpoint_url"]}) == ["moss"]


def test_a_config_keeps_its_credentials_out_of_the_run(s3, serve, cli, tmp_path):
    keys = ", ".join(f'{key} = "{value}"' for key, value in s3[1].items())
    urls = [upload(s3, "config", {"a.txt": "moss"}), f"{serve(token='dummy').url}/a.txt?t=dummy"]
    (tmp_path / "idle.py").write_text("def main(run):\n    pass\n")
    (tmp_path / "exp.toml").write_text(
        f'[problem]\nname = "text"\ntrain = {json.dumps(urls)}\nstorage_options = {{{keys}}}\n'
        '[encoder]\nname = "byte"\n[run]\ntarget = "idle.py:main"\nout = "run"\nworkers = 1\n'
    )

    result = cli("run", tmp_path / "exp.toml")

    assert "s3://corpora/config" in (tmp_path / "run/resolved.toml").read_text()
    assert "dummy" not in result.output + str(snapshot(tmp_path / "run"))


def test_any_other_driver_of_fsspec_is_read_in_ranges_and_checked(tmp_path):
    import fsspec

    url, store = f"memory://{tmp_path.name}/a.txt", fsspec.filesystem("memory")
    store.pipe_file(url, PLAIN)
    problem = rc.problem("text", path=url)
    first, *others = problem.parts("train")

    assert others and texts(path=url) == TEXTS
    store.pipe_file(url, PLAIN * 2)
    with pytest.raises(rc.DataError, match="changed"):
        list(problem.read(first))
    store.rm(url)


def test_a_dropped_connection_to_s3_is_retried(s3, no_waiting, monkeypatch):
    from aiobotocore.response import StreamingBody

    read, calls = StreamingBody.read, itertools.count()

    async def flaky(self, *arguments, **options):
        if next(calls) in (0, 3, 4):
            raise ConnectionResetError
        return await read(self, *arguments, **options)

    url = upload(s3, "flaky", {"a.txt": PLAIN})
    monkeypatch.setattr(StreamingBody, "read", flaky)

    assert texts(path=f"{url}/a.txt", storage_options=s3[1]) == TEXTS
    assert next(calls) > 4


SIGNED = "http://me:SECRET@127.0.0.1:1/a.txt?token=SECRET"


@pytest.mark.parametrize(
    "path",
    [
        [SIGNED, 3],
        {"url": SIGNED, "storage_option": {"key": "SECRET"}},
        [{"url": SIGNED, "storage_options": {"key": "SECRET"}}, 3],
    ],
)
def test_a_refused_option_is_shown_without_credentials(path):
    with pytest.raises(rc.ConfigError) as refusal:
        rc.problem("text", path=path)
    assert "SECRET" not in str(refusal.value)


def test_no_error_shows_credentials():
    assert str(rc.DataError(f"Bad {SIGNED}: why?a=b")) == "Bad http://127.0.0.1:1/a.txt: why?a=b"


def test_a_url_is_never_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rc.ConfigError, match=r"not a URL \(s3://"):
        rc.prepare(rc.problem("rows", train=["a"]), "byte", out=Path("s3://bucket/x"))
    assert not Path("s3:").exists()


def test_one_prepare_lists_a_folder_once_and_the_next_sees_a_new_file(serve, tmp_path):
    (folder := tmp_path / "remote/text").mkdir(parents=True)
    (folder / "1.txt").write_text("owl\n")
    server = serve(folder.parent)
    problem = rc.problem("text", train=f"{server.url}/text/")
    rc.io.find_sources(f"{server.url}/text/")
    one_listing = [request for request in server.requests if request[1] == "/text/"]
    assert problem.splits == ("train",)
    server.requests.clear()

    assert len(rc.prepare(problem, "byte", workers=1)["train"]) == 1

    listings = [request for request in server.requests if request[:2] == ("GET", "/text/")]
    assert listings == [request for request in one_listing if request[0] == "GET"] != []
    (folder / "2.txt").write_text("moss\n")
    assert len(rc.prepare(problem, "byte", workers=1)["train"]) == 2


def test_a_key_may_hold_a_question_mark(s3):
    names = ["page?id=1.txt", "page?id=2.txt", "plain.txt", "why?.txt"]
    url = upload(s3, "crawl", {name: name for name in names})

    assert texts(path=url, storage_options=s3[1]) == names
    assert texts(path=f"{url}/{names[1]}", storage_options=s3[1]) == names[1:2]


@pytest.mark.parametrize(
    "data", [PLAIN, random.Random(0).randbytes(2**20 + 9).hex("\n", 40)], ids=len
)
def test_an_object_with_a_content_encoding_is_decoded(s3, monkeypatch, data):
    monkeypatch.setattr("registry_core.io.remote.LARGEST_REQUEST", 2**19)  # It takes several.
    data = data.encode() if isinstance(data, str) else data
    key, body = f"coded-{len(data)}/a.txt", gzip.compress(data)
    s3[0].put_object(Bucket="corpora", Key=key, Body=body, ContentEncoding="gzip")

    for path in (key, key.removesuffix("/a.txt")):
        found = texts(path=f"s3://corpora/{path}", storage_options=s3[1])
        assert found == data.decode().splitlines()


@pytest.mark.parametrize("name", ["author", "key", "sl", "monkey", "Policy", "se"])
def test_a_query_that_chooses_the_file_is_part_of_its_version(serve, name):
    url = f"{serve().url}/a.txt?{name}="

    assert rc.io.Source(url + "eco").version() != rc.io.Source(url + "poe").version()


@pytest.mark.parametrize(
    "query",
    ["X-Amz-Date={0}&X-Amz-Signature={0}", "sv=1&se={0}&sig={0}", "Expires={0}&Signature={0}"],
)
def test_a_new_signature_is_no_new_version(serve, query):
    first, second = (
        rc.io.Source(f"{url}/a.txt?{query.format(n)}") for url in [serve().url] for n in "12"
    )

    assert first.version() == second.version()


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password from-netrc\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


@pytest.mark.parametrize("name", ["a.txt", "moved.txt"])
def test_the_users_own_credentials_win_over_netrc(serve, netrc, name):
    server = serve(token="Bearer mine")
    server.redirects["/moved.txt"] = "/a.txt"
    options = {"headers": {"authorization": "Bearer mine"}}
    assert texts(path=f"{server.url}/{name}", storage_options=options) == TEXTS

    server.token = base64.b64encode(b"me:in-url").decode()
    assert texts(path=f"{server.url.replace('//', '//me:in-url@')}/{name}") == TEXTS
    server.token = base64.b64encode(b"me:from-netrc").decode()
    assert texts(path=f"{server.url}/{name}") == TEXTS


@pytest.mark.parametrize("name", ["a.txt", "d/"])
def test_the_users_headers_go_to_their_own_origin_alone(serve, site, name):
    home, other = serve(token="hunter2"), serve()
    (site / "d").mkdir()
    (site / "d/a.txt").write_bytes(PLAIN)
    home.redirects |= {path: other.url + path for path in ("/a.txt", "/d/", "/d/a.txt")}
    options = {"headers": {"X-Api-Key": "hunter2"}}

    assert texts(path=f"{home.url}/{name}", storage_options=options) == TEXTS
    assert other.headers and "hunter2" not in "".join(other.headers)


@pytest.mark.parametrize("cut", [slice(None, -20), slice(5, None)], ids=["end", "start"])
@pytest.mark.parametrize("name", ["a.txt", "a.zip"])
def test_a_damaged_content_encoding_is_an_error_that_names_the_file(serve, monkeypatch, name, cut):
    url, compress = f"{serve(encodes=True, ranges=False).url}/{name}", gzip.compress
    monkeypatch.setattr(gzip, "compress", lambda data: compress(data)[cut])

    for read in (lambda: texts(path=url), rc.io.Source(url).fetch):
        with pytest.raises(rc.DataError, match=f"{name}.*damaged"):
            read()
