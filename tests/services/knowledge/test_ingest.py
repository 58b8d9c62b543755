import asyncio
import random
from collections import Counter
from itertools import groupby

import pytest

import ferrule
from ferrule.bindings.knowledge import IngestItem
from ferrule.core.errors import InvalidCall, NotFound
from ferrule.retrieval.index.writing import Writing
from tests.support.bindings import platform  # noqa: F401
from tests.support.embedders import StandInEmbedder
from tests.support.knowledge import finished, found, ingested


async def texts(runtime, query, **more):
    return [each["text"] for each in await found(runtime, query, **more)]


async def test_a_batch_has_a_status_for_each_item_and_a_result_can_be_cited(platform):  # noqa: F811
    knowledge = (await platform.open()).tools.knowledge
    items = [IngestItem("# Leave\n\n## Sick\nPhone the café.", {"team": "hr"}), IngestItem(" \n")]
    items += [IngestItem("请假需要经理批准".encode("utf-16")), IngestItem("x", {"deep": [0, *range(999)]})]
    batch = await knowledge.poll_batch_until_complete(
        await knowledge.ingest_batch(items, collection="hr"), 0.01
    )
    assert [each.status for each in batch.items] == ["completed", "failed", "completed", "submit_error"]
    assert "empty" in batch.items[1].error and "256 values" in batch.items[3].error
    data = (await knowledge.search("CAFE")).data
    [result] = data["results"]
    assert (result["citation"], result["metadata"]) == ("Leave, Sick, line 4", {"team": "hr"})
    assert result["document_id"] == batch.items[0].job_id
    assert (data["mode"], data["note"]) == ("lexical", "no embedder is configured")
    assert (await knowledge.search("经理", collection="hr")).data["results"][0]["text"] == "请假需要经理批准"


async def test_a_retry_is_the_same_job_and_the_same_content_is_stored_once_even_in_a_race(runtime):
    retry = {"name": "knowledge.ingest", "args": {"content": "Otters\nswim"}, "idempotency_key": "k"}
    first = await runtime.call(**retry)
    assert (await runtime.call(**retry))["job_id"] == first["job_id"]
    first = await finished(runtime, first)
    assert (await ingested(runtime, b"Otters\r\nswim\r\n"))["duplicate_of"] == first["document_id"]
    assert (await ingested(runtime, "Otters\nswim", collection="other"))["duplicate_of"] is None
    jobs = await asyncio.gather(*(ingested(runtime, "Badgers dig") for _ in range(8)))
    assert sorted(job["outcome"] for job in jobs) == ["added", *["duplicate"] * 7]
    assert await texts(runtime, "badgers") == ["Badgers dig"]


async def test_a_change_or_a_removal_reaches_words_vectors_and_filters(runtime):
    embedder = runtime.retrieval.models.embedder = StandInEmbedder()
    first = await ingested(runtime, "# A\nThe car\n# B\nThe doctor", source="a.md", metadata={"year": 1})
    assert (await texts(runtime, "physician"))[0] == "The doctor"
    second = await ingested(runtime, "The puppy", source="a.md", metadata={"year": 2})
    assert (second["outcome"], second["document_id"]) == ("updated", first["document_id"])
    assert await texts(runtime, "physician doctor hound") == ["The puppy"]
    assert await texts(runtime, "hound", filters={"year": 1}) == []
    assert await texts(runtime, "hound", filters={"year": {"$gt": 1}, "source": "a.md"}) == ["The puppy"]
    embedder.embedded.clear()
    same = await ingested(runtime, "The puppy", source="a.md", metadata={"year": 2})
    assert (same["outcome"], embedder.embedded) == ("unchanged", [])
    assert (await ingested(runtime, "", source="a.md"))["status"] == "failed"
    assert await texts(runtime, "hound") == ["The puppy"]
    assert await runtime.call("knowledge.remove", {"document_id": first["document_id"]}) == {"removed": True}
    [left] = await runtime.admin("knowledge.list")
    assert (left.documents, left.chunks, await texts(runtime, "puppy")) == (0, 0, [])


async def test_a_source_that_becomes_a_copy_of_another_loses_its_old_text(runtime):
    kept = await ingested(runtime, "Otters", source="a")
    await ingested(runtime, "Badgers", source="b")
    assert (await ingested(runtime, "Otters", source="b"))["duplicate_of"] == kept["document_id"]
    assert await texts(runtime, "otters badgers") == ["Otters"]


async def test_an_uploaded_file_is_read_by_its_name_and_one_that_is_too_large_fails_alone(tmp_path):
    async with ferrule.Runtime(project=tmp_path, services={"knowledge": {"max_size": 30}}) as runtime:
        jobs = []
        for content in ("pet,fee\ncat,5", "x" * 31):
            file = await runtime.call("files.upload", {"filename": "fees.csv", "content": content})
            jobs.append(await ingested(runtime, None, file_id=file["file_id"]))
        assert "max_size" in jobs[1]["error"]
        assert (await found(runtime, "cat"))[0]["citation"] == "fees.csv, row 2"


async def test_a_tenant_sees_nothing_of_anothers_and_a_mistake_is_named(runtime):
    job = await ingested(runtime, "Otters", collection="animals")
    assert await found(runtime, "otters", tenant="acme") == []
    with pytest.raises(NotFound, match="no job"):
        await runtime.call("knowledge.get_job_status", {"job_id": job["job_id"]}, tenant="acme")
    with pytest.raises(NotFound, match="did you mean animals"):
        await found(runtime, "otters", collection="animal")
    with pytest.raises(InvalidCall, match="collection's name"):
        await ingested(runtime, "Otters", collection="")
    with pytest.raises(InvalidCall, match="either content or file_id"):
        await ingested(runtime, None)


async def test_a_reranker_has_the_last_word(runtime):
    class PrefersLong:
        def score(self, query, texts):
            return [len(each) / 100 for each in texts]

    for each in ("Otters", "Otters are mentioned in passing here"):
        await ingested(runtime, each)
    plain = await texts(runtime, "otters")
    runtime.retrieval.models.reranker = PrefersLong()
    assert await texts(runtime, "otters") == sorted(plain, key=len, reverse=True)
    assert (await found(runtime, "otters"))[1]["score"] == 0.06


async def test_an_edit_embeds_only_what_is_new_and_leaves_what_a_fresh_ingest_would(runtime):
    embedder = runtime.retrieval.models.embedder = StandInEmbedder()
    chance, before = random.Random(3), []

    async def seen(collection, year):
        results = await found(
            runtime, "automobile otter", collection=collection, filters={"year": year}, limit=99
        )
        return sorted(
            (each["chunk_id"][-5:], each["text"], each["citation"], each["score"]) for each in results
        )

    for year in range(10):
        sections = chance.choices(
            ["car", "red car", "otter", "otter car", "old otter"], k=chance.randint(1, 6)
        )
        sections = [each for each, _ in groupby(sections)]  # neighbours under one heading are one chunk
        given = {"source": "a.md", "title": "A", "metadata": {"year": year}}
        content = "".join(f"# {each}\n{each}\n" for each in sections)
        embedder.embedded.clear()
        await ingested(runtime, content, **given)
        assert len(embedder.embedded) == (Counter(sections) - Counter(before)).total()
        await ingested(runtime, content, collection=f"fresh{year}", **given)
        assert await seen("default", year) == await seen(f"fresh{year}", year) != []
        assert await seen("default", year - 1) == []
        edited, before = (await runtime.admin("knowledge.list"))[0], sections
        assert (edited.documents, edited.chunks, edited.embedded) == (1, len(sections), len(sections))


async def test_storing_and_removing_many_chunks_holds_no_event_loop(runtime, monkeypatch):
    loops, count = [], Writing._count

    def watched(*given):
        loops.append(asyncio._get_running_loop())
        count(*given)

    monkeypatch.setattr(Writing, "_count", watched)
    one, two, _ = [await ingested(runtime, "".join(f"# {n}\n{each}\n" for n in range(65))) for each in "xyz"]
    await runtime.call("knowledge.remove", {"document_id": one["document_id"]})
    await runtime.admin("knowledge.remove", documents=[two["document_id"]])
    await runtime.admin("knowledge.drop", collection="default")
    assert loops == [None] * 6


async def test_a_log_is_found_without_its_colour_codes(runtime):
    await ingested(runtime, b"\x1b[1;31mFailed\x1b[0m to start\x1b[K")
    assert await texts(runtime, "failed") == ["Failed to start"]


async def test_a_source_has_up_to_2000_bytes(runtime):
    longest = "".join(map(chr, random.Random(1).sample(range(0x20000, 0x2A000), 500)))
    assert (await ingested(runtime, "Otters swim", source=longest))["outcome"] == "added"
    assert "2,000 bytes" in (await ingested(runtime, "Badgers dig", source=longest + "a"))["error"]
