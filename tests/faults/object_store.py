"""As much of S3 as s3fs needs, over a folder, with the habits in which object stores differ."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


class ObjectStore(ThreadingHTTPServer):
    """Each subfolder of `folder` is a bucket."""

    create_only = "honoured"  # or "rejected", "ignored"
    lists_claims = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.lock = folder, threading.Lock()
        self.contested = set()  # keys that another client is in the middle of creating


def _error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>Refused.</Message></Error>".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        self.key, self.query = unquote(url.path).strip("/"), dict(parse_qsl(url.query))
        self.content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        action = {"PUT": self.put, "DELETE": self.delete}.get(self.command, self.get)
        with self.server.lock:
            status, body = action(self.server.folder / self.key)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def get(self, file):
        if "list-type" in self.query:
            return 200, self.listing(file).encode()
        return (200, file.read_bytes()) if file.is_file() else _error(404, "NoSuchKey")

    def listing(self, bucket):
        prefix, entries = self.query.get("prefix", ""), set()
        for file in (bucket / prefix.rpartition("/")[0]).rglob("*"):
            key = file.relative_to(bucket).as_posix()
            hidden = "/claims/" in key and not self.server.lists_claims
            if hidden or not file.is_file() or not key.startswith(prefix):
                continue
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and self.query.get("delimiter"):
                folder = f"<Prefix>{escape(prefix + name)}/</Prefix>"
                entries.add(f"<CommonPrefixes>{folder}</CommonPrefixes>")
            else:
                size = f"<Size>{file.stat().st_size}</Size>"
                entries.add(f"<Contents><Key>{escape(key)}</Key>{size}</Contents>")
        count = f"<KeyCount>{len(entries)}</KeyCount>"
        return f"<ListBucketResult>{count}{''.join(sorted(entries))}</ListBucketResult>"

    def put(self, file):
        if "If-None-Match" in self.headers and self.server.create_only != "ignored":
            if self.server.create_only == "rejected":
                return _error(501, "NotImplemented")
            if self.key in self.server.contested:
                return _error(409, "ConditionalRequestConflict")
            if file.exists():
                return _error(412, "PreconditionFailed")
        file.parent.mkdir(parents=True, exist_ok=True)
        if source := self.headers.get("x-amz-copy-source"):
            file.write_bytes((self.server.folder / unquote(source).strip("/")).read_bytes())
            return 200, b"<CopyObjectResult></CopyObjectResult>"
        file.write_bytes(self.content)
        return 200, b""

    def delete(self, file):
        with suppress(FileNotFoundError):
            file.unlink()
        return 204, b""
