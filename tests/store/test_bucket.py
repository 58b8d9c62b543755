"""Files and large values in an object store."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import ferrule
from ferrule.core.errors import Lost, NotFound, Unavailable
from ferrule.runtime import doctor
from ferrule.runtime.background import fruitless_resumes
from ferrule.store import bucket as buckets
from ferrule.store.objects import configured_bucket
from ferrule.store.quotas import Quota, TooLarge
from tests.support.payroll import ONCE_EACH, SLIP, ledger, month, waiting
from tests.support.seaweed import SECRET_KEY

MIB = 1 << 20
cluster = pytest.mark.cluster


async def pieces(data):
    for at in range(0, len(data), MIB):
        yield data[at : at + MIB]


def in_database(runtime):
    return runtime.journal.db.read("SELECT coalesce(sum(length(data)), 0) FROM blobs")[0][0]


@cluster
@pytest.mark.parametrize("size", [0, 5, 8 * MIB, 21 * MIB + 1])
async def test_a_file_is_streamed_in_and_out_and_deleted(bucket, runtime, size):
    store, data = runtime.journal.files("default"), os.urandom(size)
    file = await store.keep(await store.stage(pieces(data), Quota()), "id", "a", "text/plain")
    assert bucket() == [size] and not (runtime.home / "files").exists()
    chunks = [chunk async for chunk in store.read(file)]
    assert b"".join(chunks) == data and all(len(chunk) <= MIB for chunk in chunks)
    assert b"".join([chunk async for chunk in store.read(file, 3, 9 * MIB)]) == data[3 : 3 + 9 * MIB]
    await store.delete("id")
    assert bucket() == []


@cluster
async def test_an_upload_that_outgrows_its_limit_says_so_and_leaves_nothing(bucket, runtime):
    store = runtime.journal.files("default")
    with pytest.raises(TooLarge):
        await store.stage(pieces(bytes(20 * MIB)), Quota(file_bytes=18 * MIB))
    assert bucket() == [] and runtime.journal.db.read("SELECT 1 FROM files") == []


@cluster
async def test_machines_share_files_and_large_values_and_pruning_removes_them(bucket, database_url, tmp_path):
    async with ferrule.Runtime(home=tmp_path / "a", project=tmp_path) as one:
        asked = await waiting(one)
        file = await one.call("files.upload", {"filename": "a.txt", "content": "hello"})
        one.journal.offloader.catch_up()
        assert in_database(one) == 0 and len(bucket()) == 2
    async with ferrule.Runtime(home=tmp_path / "b", project=tmp_path) as other:
        assert (await other.call("files.download", {"file_id": file["file_id"]}))["content"] == "hello"
        await other.approve(asked.id)
        assert await month(other) == "paid"
        await other.admin("runs.prune", older_than=0)
        other.journal.offloader.catch_up()
    assert bucket() == [5] and ledger(tmp_path) == ONCE_EACH


@cluster
async def test_an_outage_repeats_no_effect_even_in_code_that_retries(bucket, seaweed, runtime, tmp_path):
    await runtime.approve((await waiting(runtime)).id)
    runtime.journal.offloader.catch_up()
    with seaweed.stopped():
        for _ in range(2):
            with pytest.raises(Unavailable, match="object store"):
                await month(runtime)
        run = runtime.journal.find("default", runtime.gate.project, "march")
        assert run.due_at > run.updated_at + 1 and fruitless_resumes(runtime.journal.db, run) == 0
        assert run.status == "interrupted" and ledger(tmp_path) == ["slip"]
        with pytest.raises(Unavailable, match="object store"):
            await runtime.call("files.upload", {"filename": "a", "content": "hello"})
        assert doctor._files()[0].status == "failed"
        # An outcome is recorded all the same, and moves when the store is back.
        for _ in range(2):
            assert await runtime.run(Echo().twice, SLIP + "!", run_id="echo") == 2 * (SLIP + "!")
        assert in_database(runtime) > 0
    runtime.journal.offloader.catch_up()
    assert in_database(runtime) == 0
    assert await month(runtime) == "paid" and ledger(tmp_path) == ONCE_EACH


class Echo(ferrule.Agent):
    async def twice(self, text: str) -> str:
        return 2 * text


@cluster
async def test_the_wrong_bucket_stops_a_run_and_repeats_nothing(bucket, tmp_path, monkeypatch):
    async with ferrule.Runtime(project=tmp_path) as runtime:
        await runtime.approve((await waiting(runtime)).id)
        runtime.journal.offloader.catch_up()
    for url, said in (("s3://ferrule/other", "does not hold"), ("", "set FERRULE_FILES_URL")):
        with monkeypatch.context() as patch:
            patch.setenv("FERRULE_FILES_URL", url)
            async with ferrule.Runtime(project=tmp_path) as runtime:
                with pytest.raises(Lost, match=said):
                    await month(runtime)
    async with ferrule.Runtime(project=tmp_path) as runtime:
        assert await month(runtime) == "paid"
    assert ledger(tmp_path) == ONCE_EACH


@cluster
def test_doctor_tries_the_bucket(bucket, monkeypatch):
    assert doctor._files()[0].status == "ok" and bucket() == []
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY + "-wrong")
    (found,) = doctor._files()
    assert found.status == "failed" and "SignatureDoesNotMatch" in found.detail


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("FERRULE_FILES_URL", "s3://me:hunter2@bucket", "must look like s3://"),
        ("FERRULE_FILES_URL", "s3://bucket/../other", "must look like s3://"),
        ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1", "no password"),
        ("AWS_SECRET_ACCESS_KEY", "", "needs AWS_ACCESS_KEY_ID and"),
    ],
)
def test_bad_settings_stop_the_start_before_any_client_exists(monkeypatch, name, value, said):
    env = {"FERRULE_FILES_URL": "s3://bucket", "AWS_ENDPOINT_URL": "http://127.0.0.1"}
    for each in (env | {"AWS_ACCESS_KEY_ID": "me", "AWS_SECRET_ACCESS_KEY": "x", name: value}).items():
        monkeypatch.setenv(*each)
    with pytest.raises(ferrule.ConfigError, match=said) as raised:
        configured_bucket()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("half", ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"])
def test_half_of_a_role_is_refused_before_a_client_could_fall_back_on_another(monkeypatch, half):
    monkeypatch.setenv("FERRULE_FILES_URL", "s3://bucket")
    monkeypatch.setenv(half, "given")
    with pytest.raises(ferrule.ConfigError, match=f"{half} with AWS_"):
        configured_bucket()


@pytest.fixture
def scripted(monkeypatch):
    """An S3 server that gives each of its `errors` in turn, and then succeeds."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append((self.command, self.path, self.headers["Authorization"]))
            status, code = server.errors.pop(0) if server.errors else (200, "")
            body = f"<Error><Code>{code}</Code></Error>".encode() if code else b""
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", "tag")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.errors = [], []
        env = {"FERRULE_FILES_URL": "s3://bucket", "AWS_ACCESS_KEY_ID": "me", "AWS_SECRET_ACCESS_KEY": "x"}
        env |= {"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        for each in (env | {"AWS_REGION": " "}).items():
            monkeypatch.setenv(*each)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_busy_store_is_asked_again_and_needs_only_the_core_of_the_api(scripted):
    scripted.errors += [(503, "SlowDown")]
    configured_bucket().write("key", b"data")
    configured_bucket().remove("key")
    assert [each[:2] for each in scripted.asked] == [
        (verb, "/bucket/key") for verb in ("PUT", "PUT", "DELETE")
    ]
    assert "/us-east-1/s3/" in scripted.asked[0][2]


@pytest.mark.parametrize("size", [5, 9 * MIB])
async def test_an_upload_to_a_bucket_that_does_not_exist_says_so(scripted, size):
    scripted.errors += [(404, "NoSuchBucket")]
    with pytest.raises(Unavailable, match="the bucket does not exist"):
        await configured_bucket().put("key", pieces(bytes(size)))


async def test_an_object_that_is_shorter_than_its_file_is_no_outage(scripted):
    scripted.errors += [(416, "InvalidRange")]
    with pytest.raises(NotFound, match="the end of the file"):
        await anext(configured_bucket().get("key", 10, 10))


@cluster
async def test_an_upload_may_have_as_many_parts_as_s3_takes(bucket, monkeypatch):
    monkeypatch.setattr(buckets, "MAX_PARTS", 2)
    await configured_bucket().put("fits", pieces(bytes(16 * MIB)))
    with pytest.raises(TooLarge, match="may have 16,777,216 bytes"):
        await configured_bucket().put("over", pieces(bytes(16 * MIB + 1)))
    assert bucket() == [16 * MIB]
