"""Parts of an upload that nobody completes or aborts are stored, unseen, for ever."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ferrule.store.bucket import PART
from ferrule.store.objects import configured_bucket
from tests.support.waiting import until


class Uploads(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(self.command)
        if self.command == "PUT":
            self.server.takes_parts.wait(30)
        body = b"<Result><UploadId>up</UploadId><ETag>tag</ETag></Result>"
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", "tag")
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Uploads) as server:
        server.asked, server.takes_parts = [], threading.Event()
        env = {"FERRULE_FILES_URL": "s3://bucket", "AWS_ACCESS_KEY_ID": "me", "AWS_SECRET_ACCESS_KEY": "x"}
        env |= {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        for each in env.items():
            monkeypatch.setenv(*each)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.takes_parts.set()
        server.shutdown()


@pytest.mark.parametrize(("more_to_come", "last_request"), [(True, "DELETE"), (False, "POST")])
async def test_a_cancelled_upload_is_aborted_or_else_completed(s3, more_to_come, last_request):
    async def chunks():
        yield bytes(PART)
        yield bytes(PART)
        if more_to_come:
            await asyncio.Future()

    upload = asyncio.create_task(configured_bucket().put("key", chunks()))
    await until(lambda: s3.asked.count("PUT") == 2)
    upload.cancel()
    s3.takes_parts.set()
    with pytest.raises(asyncio.CancelledError):
        await upload
    assert s3.asked == ["POST", "PUT", "PUT", last_request]
