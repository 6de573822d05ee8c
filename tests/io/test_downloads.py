import gzip
import hashlib
import random
import sys
import threading
import time
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import registry_core as rc
from support import run

BODY = gzip.compress(random.Random(0).randbytes(300_000))
SHA256 = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Answers each request as the next word of the server's script says; the last one repeats."""

    def do_GET(self):
        script, requests = self.server.script, self.server.requests
        mood = script[min(len(requests), len(script) - 1)]
        asked = self.headers.get("Range")
        requests.append((self.path, asked))
        if isinstance(mood, int):
            self.send_error(mood)
            return
        start = int(asked[6:-1]) if asked and mood not in ("no range", "page") else 0
        body = {"page": b"<!DOCTYPE html><p>Sign in", "wrong": BODY[::-1], "long": BODY * 9}
        body = body.get(mood, BODY)[start:]
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(BODY) - 1}/{len(BODY)}")
        if mood == "labelled gzip":
            self.send_header("Content-Encoding", "gzip")
        if mood != "drop unannounced":
            self.send_header("Content-Length", len(body))
        self.end_headers()
        time.sleep({"stall": 1, "slow": 0.5}.get(mood, 0))
        self.wfile.write(body[:50_000] if mood.startswith("drop") else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.delenv("REGISTRY_CORE_OFFLINE")
    servers = []

    def start(*script):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script, server.requests, server.handle_error = script, [], lambda *_: None
        server.root = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.root}/corpus.gz"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def download(*urls, **options):
    return rc.Download(urls, **{"sha256": SHA256, "size": len(BODY), "backoff": 0.01} | options)


@pytest.mark.parametrize(
    "script",
    [
        ["good"],
        ["labelled gzip"],
        [503, 503, "good"],
        ["drop", "no range"],
        ["drop", "wrong", "good"],
        ["drop unannounced", "good"],
    ],
    ids=str,
)
def test_a_file_arrives_whole_and_is_fetched_once(serve, script):
    server = serve(*script)

    paths = [download(server.url).fetch() for _ in range(2)]

    assert paths[0] == paths[1]
    assert paths[0].read_bytes() == BODY
    assert len(server.requests) == len(script)


def test_a_download_that_keeps_dropping_goes_on_from_where_it_stopped(serve):
    server = serve("drop")

    assert download(server.url).fetch().read_bytes() == BODY
    assert [asked for _, asked in server.requests[:3]] == [None, "bytes=50000-", "bytes=100000-"]


def test_a_later_run_resumes_what_an_earlier_one_left(serve):
    server = serve("drop", 404, "good")
    with pytest.raises(rc.DownloadError):
        download(server.url).fetch()
    assert not download(server.url).path.exists()

    assert download(server.url).fetch().read_bytes() == BODY
    assert server.requests[-1][1] == "bytes=50000-"


@pytest.mark.parametrize(("mood", "cause"), [("stall", "timed out"), (503, "503")])
def test_retries_are_bounded(serve, mood, cause):
    server = serve(mood)

    with pytest.raises(rc.DownloadError, match=cause):
        download(server.url, timeout=0.2, retries=2).fetch()
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("mood", "cause"), [("page", "web page"), ("wrong", "SHA-256"), ("long", "bytes, not")]
)
def test_the_wrong_file_is_refused_and_not_cached(serve, cache, mood, cause):
    server = serve(mood, "good")

    with pytest.raises(rc.DownloadError, match=cause):
        download(server.url).fetch()
    assert not list(cache.rglob("corpus*"))
    assert download(server.url).fetch().read_bytes() == BODY


def test_a_file_with_no_known_hash_is_checked_by_its_shape(serve):
    def check(path):
        if not path.read_bytes().startswith(b"\x1f\x8b"):
            raise rc.DataError("it is not gzip")

    fetched = rc.Download([serve("wrong").url, serve("good").url], check=check).fetch()

    assert fetched.read_bytes() == BODY


def test_a_dead_address_says_what_to_fetch_and_where_to_put_it(serve):
    server = serve(404)
    wanted = download(server.url)

    with pytest.raises(rc.DownloadError) as caught:
        wanted.fetch()

    assert f"Fetch {server.url} by hand and put it at {wanted.path}" in str(caught.value)
    wanted.path.write_bytes(BODY)
    assert wanted.fetch() == wanted.path
    assert len(server.requests) == 1


def test_a_cached_file_that_was_damaged_is_fetched_again(serve):
    wanted = download(serve("good").url)
    wanted.fetch().write_bytes(BODY[::-1])

    assert wanted.fetch().read_bytes() == BODY


def test_the_mirror_replaces_the_addresses_and_offline_forbids_both(serve, monkeypatch):
    origin, mirror = serve("good"), serve("good")
    monkeypatch.setenv("REGISTRY_CORE_MIRROR", f"{mirror.root}/copies/")
    with monkeypatch.context() as patch:
        patch.setenv("REGISTRY_CORE_OFFLINE", "1")
        with pytest.raises(rc.DownloadError, match="REGISTRY_CORE_OFFLINE"):
            download(origin.url).fetch()

    download(origin.url).fetch()

    assert (origin.requests, mirror.requests) == ([], [("/copies/corpus.gz", None)])


def test_processes_that_want_one_file_fetch_it_once(serve):
    server = serve("slow")
    code = f"import registry_core as rc; print(rc.Download({server.url!r}, {SHA256!r}).fetch())"

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: run(sys.executable, "-c", code), range(3)))

    assert {result.stdout.strip() for result in results} == {str(download(server.url).path)}
    assert len(server.requests) == 1


OLD, NEW = b"a" * 1000, b"b" * 1000


@pytest.fixture
def answer(serve):
    """Serves the given `(status, headers, body)` in turn, and keeps the requests' headers."""

    class Literal(Handler):
        def do_GET(self):
            script, requests = self.server.script, self.server.requests
            status, headers, body = script[min(len(requests), len(script) - 1)]
            requests.append(self.headers)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def start(*script):
        server = serve(*script)
        server.RequestHandlerClass = Literal
        return server

    return start


def unhashed(server, name="a.txt"):
    return rc.Download(f"{server.root}/{name}", backoff=0.01).fetch().read_bytes()


def test_a_download_with_no_hash_resumes_only_the_version_that_it_began(answer):
    cut = (200, {"Content-Length": 1000, "ETag": '"old"'}, OLD[:400])
    rest = {"Content-Range": "bytes 400-999/1000"}
    same = answer(cut, (206, rest | {"ETag": '"old"'}, OLD[400:]))
    # This server pays no heed to If-Range.
    changed = answer(cut, (206, rest | {"ETag": '"new"'}, NEW[400:]), (200, {}, NEW))
    unversioned = answer((200, {"Content-Length": 1000}, OLD[:400]), (200, {}, NEW))

    assert [unhashed(each) for each in (same, changed, unversioned)] == [OLD, NEW, NEW]
    assert same.requests[1]["If-Range"] == '"old"'
    assert "Range" not in unversioned.requests[1]


def test_a_short_range_is_not_the_whole_file(answer):
    def part(start, end):
        return (
            206,
            {"Content-Range": f"bytes {start}-{end - 1}/1000", "ETag": '"1"'},
            OLD[start:end],
        )

    assert unhashed(answer(part(0, 300), part(300, 600), part(600, 1000))) == OLD


@pytest.mark.parametrize(
    ("coding", "pack", "name", "file"),
    [
        ("gzip", gzip.compress, "a.txt", OLD),
        ("deflate", zlib.compress, "a.txt", OLD),
        ("gzip", gzip.compress, "a.gz", BODY),
    ],
    ids=range(3),
)
def test_an_encoding_that_was_not_asked_for_is_undone(answer, coding, pack, name, file):
    server = answer((200, {"Content-Encoding": coding}, pack(file)))
    hashed = rc.Download(f"{server.root}/{name}", hashlib.sha256(file).hexdigest(), len(file))

    assert unhashed(server, name) == hashed.fetch().read_bytes() == file


def test_retry_after_is_obeyed_within_reason(answer, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)

    assert unhashed(answer((429, {"Retry-After": 7}, b""), (200, {}, OLD))) == OLD
    assert waits == [7]
    with pytest.raises(rc.DownloadError, match="asks to wait"):
        unhashed(answer((503, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, b"")))


@pytest.mark.parametrize(
    "mirror",
    ["http://me:hunter2@{}", "http://hunter2@{}/a", "http://{}/?token=hunter2", "me:hunter2@{}"],
)
@pytest.mark.parametrize("mood", [404, "stall"])
def test_no_message_holds_the_mirrors_credentials(serve, monkeypatch, caplog, mirror, mood):
    server = serve(mood)
    monkeypatch.setenv("REGISTRY_CORE_MIRROR", mirror.format(server.root[7:]))
    caplog.set_level("INFO", "registry_core")

    with pytest.raises(rc.DownloadError, match=r"127\.0\.0\.1") as caught:
        download(server.url, timeout=0.05, retries=0).fetch()

    assert "hunter2" not in "".join([*traceback.format_exception(caught.value), caplog.text])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("see https://me:p@ss/w#d@host/a.txt?sig=1&b=2: gone", "see https://host/a.txt: gone"),
        ("with url: /a.txt?sig=1 (Caused", "with url: /a.txt (Caused"),
        ("https://host:8080/a@2x.txt?token", "https://host:8080/a@2x.txt"),
        ("abfs://corpora@account.example/a?sig=1", "abfs://corpora@account.example/a"),
        ("hf://datasets/me/x@main/part-?.txt", "hf://datasets/me/x@main/part-?.txt"),
    ],
)
def test_redact_takes_out_credentials_and_nothing_else(given, shown):
    assert rc.io.redact(given) == shown


def test_the_hubs_rate_limit_is_waited_for(answer, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    spent, left = ((429, {"RateLimit": f'"resolvers";r={r};t=6'}, b"") for r in (0, 90))

    assert unhashed(answer(spent, left, (200, {}, OLD))) == OLD
    assert waits[0] == 6 > waits[1]


def test_a_download_that_was_killed_after_its_last_byte_is_not_fetched_again(answer):
    server = answer((416, {"Content-Range": f"bytes */{len(BODY)}"}, b"Not satisfiable"))
    wanted = download(server.url)
    wanted.path.parent.mkdir(parents=True)
    wanted.path.with_name("corpus.gz.partial").write_bytes(BODY)

    assert wanted.fetch().read_bytes() == BODY
