"""Real servers on the loopback address, for tests and benchmarks of remote files."""

import contextlib
import gzip
import hashlib
import logging
import os
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    def do_GET(self):
        server, file = self.server, Path(self.translate_path(self.path))
        server.requests.append((self.command, self.path, self.headers.get("Range")))
        server.headers.append(str(self.headers))
        if server.token and server.token not in f"{self.path} {self.headers}":
            return self.send_error(403)
        if self.command == "HEAD" and not server.heads:
            return self.send_error(403)
        if self.path in server.redirects:
            self.send_response(302)
            self.send_header("Location", server.redirects[self.path])
            return self.end_headers()
        if not file.is_file():
            return super().do_GET() if self.command == "GET" else super().do_HEAD()
        data = file.read_bytes()
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}"'} if server.etags else {}
        headers["Last-Modified"] = self.date_time_string(file.stat().st_mtime)
        if server.encodes:
            data, headers["Content-Encoding"] = gzip.compress(data), "gzip"
        asked = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if server.ranges:
            headers["Accept-Ranges"] = "bytes"
        if asked:
            start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
            data, headers["Content-Range"] = data[start:end], f"bytes {start}-{end - 1}/{len(data)}"
        self.send_response(206 if asked else 200)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            data = server.sends(data)
            server.sent += len(data)
            self.wfile.write(data)
        return None

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serve_folder(folder, *, ranges=True, etags=True, heads=True, encodes=False, token=""):
    """An HTTP server at `.url`. Set `.sends` to a function that cuts a body short."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    vars(server).update(ranges=ranges, etags=etags, heads=heads, encodes=encodes, token=token)
    server.folder, server.url = str(folder), f"http://127.0.0.1:{server.server_port}"
    server.requests, server.sent, server.sends = [], 0, lambda data: data
    server.headers, server.redirects = [], {}
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextlib.contextmanager
def s3_server():
    """An S3 server with the bucket `corpora`: a client, and `storage_options` that reach it."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    options = {"endpoint_url": url, "key": "dummy-key", "secret": "dummy-secret"}
    environment = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    try:
        with mock.patch.dict(os.environ, environment):
            keys = {"aws_access_key_id": options["key"], "aws_secret_access_key": options["secret"]}
            client = boto3.client("s3", endpoint_url=url, **keys)
            client.create_bucket(Bucket="corpora")
            yield client, options
    finally:
        server.stop()
