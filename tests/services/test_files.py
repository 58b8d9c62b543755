import asyncio
import base64
import hashlib
import random
import tracemalloc
from functools import partial

import pytest

import ferrule
from ferrule.core.errors import Denied, InvalidCall, NotFound
from ferrule.services.files.streams import Streams
from ferrule.store.quotas import Quota, TooLarge

MIB = 1024 * 1024
ALL_BYTES = bytes(range(256))


def files(runtime, method, *, tenant=None, key=None, **args):
    return runtime.call(f"files.{method}", args, tenant=tenant, idempotency_key=key)


def streams(runtime, **options):
    return Streams(runtime.gate, "default", partial(runtime.call, **options))


def held(runtime):
    """The bytes and files in use, which the count, the table and the disk must agree on."""
    db = runtime.journal.db
    counted = tuple(db.read("SELECT coalesce(sum(bytes), 0), coalesce(sum(files), 0) FROM file_usage")[0])
    sizes = [path.stat().st_size for path in runtime.home.glob("files/*/*")]
    assert counted == tuple(db.read("SELECT coalesce(sum(size), 0), count(*) FROM files")[0])
    assert counted == (sum(sizes), len(sizes))
    return counted


async def pieces(count, piece=b"x" * MIB):
    for _ in range(count):
        yield piece


@pytest.mark.parametrize(
    ("given", "content", "encoding"),
    [
        ({"content": "\ufeffé\r\n"}, "\ufeffé\r\n", "text"),
        ({"content": ""}, "", "text"),
        ({"content": "aGk="}, "aGk=", "text"),
        ({"content": ALL_BYTES}, ALL_BYTES, "base64"),
        ({"content": b"ascii", "content_type": "image/png"}, b"ascii", "base64"),
        ({"content": base64.encodebytes(ALL_BYTES).decode(), "encoding": "base64"}, ALL_BYTES, "base64"),
    ],
)
async def test_content_comes_back_as_it_went_in(runtime, given, content, encoding):
    file = await files(runtime, "upload", filename="a", **given)
    got = await files(runtime, "download", file_id=file["file_id"])
    assert got == file | {"content": content, "encoding": encoding}
    assert file["sha256"] == hashlib.sha256(content if encoding == "base64" else content.encode()).hexdigest()


async def test_another_tenant_cannot_see_get_or_delete_a_file(runtime):
    id = (await files(runtime, "upload", filename="a", content="mine"))["file_id"]
    assert (await files(runtime, "list", tenant="acme"))["files"] == []
    assert await files(runtime, "delete", file_id=id, tenant="acme") == {"deleted": False}
    with pytest.raises(NotFound):
        await files(runtime, "download", file_id=id, tenant="acme")
    assert await files(runtime, "delete", file_id=id) == {"deleted": True}
    assert held(runtime) == (0, 0)


async def test_bad_input_is_refused_and_stores_nothing(runtime):
    names = ["", "../a", "a/../../b", "/a", "a//b", "a\\b", "C:a", "a\r\nb", "a\0", "a\u202egpj", "x" * 256]
    others = [{"content_type": "text/plain\r\nX: y"}, {"encoding": "base64"}, {"content": None}]
    for bad in [*({"filename": name} for name in names), *others, {"content": "\ud800"}]:
        with pytest.raises(InvalidCall):
            await files(runtime, "upload", **{"filename": "a", "content": "hi!"} | bad)
    assert held(runtime) == (0, 0)


async def test_a_prefix_is_text_and_pages_lose_no_namesake(runtime):
    for name in ["a%/1", "a%/1", "a%/1", "a%/😀:2", "ab/1", "A%/1"]:
        await files(runtime, "upload", filename=name, content="")
    first = await files(runtime, "list", prefix="a%", limit=2)
    second = await files(runtime, "list", prefix="a%", limit=2, after=first["next"])
    found = first["files"] + second["files"]
    assert [each["filename"] for each in found] == ["a%/1"] * 3 + ["a%/😀:2"]
    assert len({each["file_id"] for each in found}) == 4 and second["next"] is None


async def test_the_quota_holds_under_concurrent_uploads_and_is_each_tenants_own(tmp_path):
    async with ferrule.Runtime(project=tmp_path, services={"files": {"quota": "1kB"}}) as runtime:
        uploads = (files(runtime, "upload", filename=str(n), content="x" * 300) for n in range(12))
        outcomes = await asyncio.gather(*uploads, return_exceptions=True)
        assert sum(isinstance(each, TooLarge) for each in outcomes) == 9
        assert held(runtime) == (900, 3)
        await files(runtime, "upload", filename="a", content="x" * 1000, tenant="acme")


async def test_the_count_stays_true_through_any_mix_of_failures(runtime):
    store, chance = runtime.journal.files("default"), random.Random(7)
    quota, kept = Quota(bytes=5000, files=12, file_bytes=900), []

    async def content(size, breaks):
        yield b"x" * size
        if breaks:
            raise ConnectionResetError

    async def upload(id):
        size = chance.choice([0, 100, 800, 1000])
        staged = await store.stage(content(size, chance.random() < 0.2), quota, chance.choice([0, size, 500]))
        kept.append(await store.keep(staged, id, id, "text/plain"))
        if chance.random() < 0.3:
            await store.delete(kept.pop().id)

    for batch in range(5):
        outcomes = await asyncio.gather(*(upload(f"{batch}.{n}") for n in range(8)), return_exceptions=True)
        assert all(isinstance(each, TooLarge | ConnectionResetError | None) for each in outcomes)
        size, count = held(runtime)
        assert (size, count) == (sum(each.size for each in kept), len(kept))
        assert size <= quota.bytes and 0 < count <= quota.files


async def test_what_a_dead_process_staged_is_swept_and_its_room_given_back(runtime):
    await runtime.journal.files("default").stage(pieces(1), Quota())
    await runtime.journal.db.write(lambda tx: tx.execute("UPDATE files SET expires_at = 1"))
    await files(runtime, "upload", filename="a", content="x")
    assert held(runtime) == (1, 1)


async def test_a_large_file_is_never_whole_in_memory_or_in_the_journal(runtime):
    await files(runtime, "upload", filename="warm", content="")
    way, size = streams(runtime), 0
    tracemalloc.start()
    try:
        file = await way.upload("big", pieces(24), "text/plain")
        async for chunk in way.read(await way.open(file["file_id"])):
            size += len(chunk)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == file["size"] == 24 * MIB and peak < 10 * MIB
    assert runtime.journal.db.read("SELECT 1 FROM blobs") == []
    with pytest.raises(TooLarge, match="offset and length"):
        await files(runtime, "download", file_id=file["file_id"])
    end = await files(runtime, "download", file_id=file["file_id"], offset=size - 2, length=10)
    assert end["content"] == "xx"


async def test_a_streamed_upload_meets_policy_and_is_made_once_for_a_key(tmp_path):
    policy = [
        {"tool": "files.upload", "when": f"args.filename == '{then}'", "then": then}
        for then in ("deny", "ask")
    ]
    async with ferrule.Runtime(project=tmp_path, policy=policy) as runtime:
        with pytest.raises(Denied):
            await streams(runtime).upload("deny", pieces(1, b"abc"), "text/plain")
        assert held(runtime) == (0, 0)
        with pytest.raises(ferrule.Waiting) as waiting:
            await streams(runtime, idempotency_key="k", wait=False).upload("ask", pieces(1, b"abc"), "a/b")
        assert (await files(runtime, "list"))["files"] == []
        await runtime.approve(waiting.value.approvals[0].id)
        file = await runtime.resume("k")
        assert await streams(runtime, idempotency_key="k").upload("ask", pieces(1, b"abc"), "a/b") == file
        assert held(runtime) == (3, 1)
