import random
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

from ferrule.core.errors import InvalidCall, Unavailable
from ferrule.retrieval.contract import unit
from ferrule.retrieval.index import matrix, rounds, searching
from ferrule.retrieval.index.index import Index
from ferrule.retrieval.index.values import Passage, Space
from ferrule.retrieval.models import Models
from ferrule.retrieval.retrieval import backend_of
from ferrule.retrieval.words import terms
from ferrule.store.database import open_database
from ferrule.store.home import find_home
from tests.support.embedders import StandInEmbedder

NOTES = Space("acme", "notes")


class Store:
    """An index with a connection and a memory of its own, as another process would have."""

    def __init__(self, embedder):
        self.database = open_database(find_home())
        self.models = Models(embedder)
        self.index = Index(self.database, self.models, backend_of(self.database))

    async def add(self, *passages, space=NOTES):
        batch = await self.index.prepare(space, passages)
        await self.database.write(lambda tx: self.index.add(tx, batch))
        return batch

    async def remove(self, **which):
        return await self.database.write(lambda tx: self.index.remove(tx, NOTES, **which))

    async def ids(self, query, limit=10, space=NOTES, **more):
        return [hit.passage.id for hit in (await self.index.search(space, query, limit, **more)).hits]


@pytest.fixture
def open_store():
    stores = []

    def opened(embedder):
        stores.append(Store(embedder))
        return stores[-1]

    yield opened
    for store in stores:
        store.database.close()


@pytest.fixture
def hybrid(open_store):
    return open_store(StandInEmbedder())


@pytest.fixture(params=["lexical", "hybrid"])
def store(request, open_store):
    return open_store(StandInEmbedder() if request.param == "hybrid" else None)


async def test_a_passage_comes_back_whole(store):
    passage = Passage("a", "It barks.", title="The dog", group="pets.md", metadata={"at": {"page": 3}})
    await store.add(passage, Passage("b", "It purrs."))
    (hit,) = (await store.index.search(NOTES, "dogs")).hits
    assert (hit.space, hit.passage, hit.score) == (NOTES, passage, 1)
    assert store.index.get(NOTES, ["a", "z"]) == {"a": passage}
    assert [each.id for each in store.index.page(NOTES, after="a")] == ["b"]


async def test_with_no_embedder_search_is_lexical_and_says_so(open_store):
    store = open_store(None)
    await store.add(Passage("a", "a red car"))
    found = await store.index.search(NOTES, "automobile")
    assert (found.hits, found.mode, found.note) == ([], "lexical", "no embedder is configured")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("北京明天的天气很好", "天气"),
        ("我的猫很可爱", "猫"),
        ("Crème brûlée", "creme"),
        ("creme fraiche", "CRE\u0300ME"),
        ("Łódź", "lodz"),
        ("Жизнь", "жизнь"),
        ("यह किताब।", "किताब"),
        ("O'Brien's C++ notes", "o\u2019brien"),
        ("nul\0and\ud800half", "half\0\ud800"),
        ("salt", 'salt" OR NEAR(x y) NOT ^col:* ; DROP TABLE passages --'),
    ],
)
async def test_any_text_is_found_and_stays_text(open_store, text, query):
    store = open_store(None)
    await store.add(Passage("wanted", text), Passage("other", "something else"))
    assert await store.ids(query) == ["wanted"]


async def test_spaces_and_tenants_neither_see_nor_sway_each_other(store):
    await store.add(Passage("a", "red car"), Passage("b", "red bus and red boat"))
    before = await store.index.search(NOTES, "red car")
    await store.add(*(Passage(f"x{n}", "car") for n in range(9)), space=Space("rival", "notes"))
    await store.add(Passage("c", "car"), space=(more := Space("acme", "more")))
    assert await store.index.search(NOTES, "red car") == before
    assert await store.ids("car", space=[NOTES, more, Space("acme", "none")]) == ["c", "a"]
    assert [each.space for each in store.index.spaces("acme")] == [more, NOTES]


async def test_a_change_is_undone_with_its_callers_transaction(store):
    await store.add(Passage("a", "car"))
    batch = await store.index.prepare(NOTES, [Passage("b", "car")])

    def fail(tx):
        store.index.remove(tx, NOTES, ids=["a"])
        store.index.add(tx, batch)
        raise KeyError

    with pytest.raises(KeyError):
        await store.database.write(fail)
    assert await store.ids("car") == ["a"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"year": 2020.0}, "a"),
        ({"year": "2020"}, "c"),
        ({"year": [2020, 2024]}, "ab"),
        ({"year": []}, ""),
        ({"year": {"$gt": 2020}}, "b"),
        ({"year": {"$gte": 2020, "$lt": 2024}}, "a"),
        ({"year": {"$ne": 2020}}, "bc"),
        ({"day": {"$gte": "2024-02"}}, "b"),
        ({"tags": "x"}, "ab"),
        ({"tags": {"$all": ["x", "y"]}}, "b"),
        ({"tags": "x", "year": {"$nin": [2024]}}, "a"),
        ({"by": {"name": "O'Hara"}}, "c"),
        ({"by.name": "O'Hara"}, "c"),
        ({"done": True}, "a"),
        ({"x') OR 1=1 --": "' OR ''='"}, ""),
    ],
)
async def test_filters(hybrid, where, expected):
    await hybrid.add(
        Passage("a", "car", metadata={"year": 2020, "tags": ["x"], "done": True, "day": "2024-01-31"}),
        Passage("b", "car", metadata={"year": 2024, "tags": ["x", "y"], "done": 1, "day": "2024-02-01"}),
        Passage("c", "car", metadata={"year": "2020", "by": {"name": "O'Hara"}, "day": 5}),
    )
    assert "".join(sorted(await hybrid.ids("car", where=where))) == expected


async def test_filters_and_expiry_apply_before_the_cut(store, monkeypatch):
    monkeypatch.setattr(searching, "CANDIDATES", 3)
    monkeypatch.setattr(rounds, "MAX_POSTINGS", 5)
    await store.add(
        *(Passage(f"weak{n}", "a car among other things", metadata={"ok": 1}) for n in range(10)),
        *(Passage(f"barred{n}", "car", metadata={"ok": 0}) for n in range(20)),
        *(Passage(f"gone{n}", "car", metadata={"ok": 1}, expires_at=time.time() - 1) for n in range(20)),
    )
    for query in ["car", "automobile"] if store.models.embedder else ["car"]:
        for where in ({"ok": 1}, {"ok": {"$ne": 0}}):
            assert [each[:4] for each in await store.ids(query, 3, where=where)] == ["weak"] * 3


async def test_what_has_expired_is_not_found_and_goes_with_the_next_addition(store):
    await store.add(Passage("old", "car", expires_at=1), Passage("new", "car", expires_at=time.time() + 999))
    assert await store.ids("car") == list(store.index.get(NOTES, ["old", "new"])) == ["new"]
    await store.add(Passage("later", "boat"))
    assert store.index.about(NOTES).passages == 2


async def test_feedback_keeps_an_exact_match_first(store):
    await store.add(
        Passage("wanted", "The invoice ZX4711 was paid late by the customer in March"),
        *(Passage(f"n{n}", "invoice template") for n in range(20)),
    )
    assert (await store.ids("invoice ZX4711"))[0] == "wanted"


async def test_passages_stored_while_the_embedder_was_down_are_found_and_embedded_later(hybrid):
    await hybrid.add(Passage("a", "dog"))
    hybrid.models.embedder.down = True
    assert (await hybrid.add(Passage("b", "car"))).note == "the stand-in is down"
    with pytest.raises(Unavailable):
        await hybrid.index.reembed(NOTES)
    hybrid.models.embedder.down = False
    found = await hybrid.index.search(NOTES, "car")
    assert (found.hits[0].passage.id, found.note) == ("b", "1 of the 2 passages in notes have no vector")
    assert await hybrid.index.reembed(NOTES) == 1
    assert await hybrid.ids("automobile") == ["b"]


@pytest.mark.parametrize(("name", "width"), [("other", 512), ("other", 256), ("stand-in", 256)])
async def test_a_space_never_mixes_two_embedders(hybrid, open_store, name, width):
    await hybrid.add(Passage("a", "car"))
    other = open_store(StandInEmbedder(name, width))
    await other.add(Passage("b", "dog"))
    found = await other.index.search(NOTES, "automobile")
    assert (found.hits, found.mode) == ([], "lexical") and "another embedder, stand-in" in found.note
    assert await hybrid.ids("automobile") == ["a"]
    assert await other.index.reembed(NOTES) == 2
    assert await other.ids("puppy") == ["b"]
    assert (await hybrid.index.search(NOTES, "car")).mode == "lexical"


async def test_two_writers_agree_with_a_dict_after_any_changes_and_leave_nothing_behind(open_store):
    stores, chance, truth = [open_store(StandInEmbedder()) for _ in "ab"], random.Random(7), {}
    synonyms = {"car": "automobile", "dog": "puppy", "doctor": "physician"}
    for _ in range(80):
        writer, reader, ids = chance.choice(stores), chance.choice(stores), chance.sample(range(60), 9)
        if (roll := chance.random()) < 0.6:
            new = [Passage(str(n), chance.choice([*synonyms]), group=chance.choice("xyz")) for n in ids]
            await writer.add(*new)
            truth |= {each.id: each for each in new}
        elif roll < 0.95:
            group, before = chance.choice("xyzuvw"), len(truth)
            truth = {id: each for id, each in truth.items() if int(id) not in ids and each.group != group}
            assert await writer.remove(ids=[*map(str, ids)], group=group) == before - len(truth)
        else:
            await writer.database.write(lambda tx, index=writer.index: index.drop(tx, NOTES))
            truth = {}
        word = chance.choice([*synonyms])
        for query in (word, synonyms[word]):
            assert set(await reader.ids(query, 99)) == {id for id in truth if truth[id].text == word}
        counted = dict(map(tuple, reader.database.read("SELECT term, holders FROM passage_terms")))
        assert counted == Counter(terms(each.text)[0] for each in truth.values())
    await writer.add(Passage("last", "car", metadata={"a": 1}))
    await writer.database.write(lambda tx: writer.index.drop(tx, NOTES))
    for table in ("passages", "passage_facets", "passage_terms", "passage_vectors", "passage_spaces"):
        assert not writer.database.read(f"SELECT 1 FROM {table}")
    held = {
        "sqlite": "CREATE VIRTUAL TABLE v USING fts5vocab(passage_text, row)",
        "postgresql": "CREATE VIEW v AS SELECT * FROM passage_text",
    }
    await writer.database.write(lambda tx: tx.execute(held[writer.database.dialect]))
    assert not writer.database.read("SELECT * FROM v")


async def test_removed_vectors_do_not_crowd_out_the_rest(hybrid, monkeypatch):
    monkeypatch.setattr(searching, "CANDIDATES", 2)
    await hybrid.add(*(Passage(f"n{n}", "car", group="old") for n in range(9)), Passage("kept", "red car"))
    assert "kept" not in await hybrid.ids("automobile", 2)
    await hybrid.remove(group="old")
    assert await hybrid.ids("automobile", 2) == ["kept"]


async def test_a_reranker_has_the_last_word(store):
    class StandInReranker:
        def score(self, query, texts):
            return [len(text) / 100 for text in texts]

    await store.add(Passage("short", "car"), Passage("long", "a car with a trailer"))
    assert await store.ids("car", 1) == ["short"]
    store.models.reranker = StandInReranker()
    assert await store.ids("car", 1) == ["long"]


@pytest.mark.parametrize(
    ("passage", "problem"),
    [
        (Passage("a", "x" * 100_001), "100,000 characters"),
        (Passage("a\0", ""), "id must be text"),
        (Passage("a", "", metadata={"k": list(range(300))}), "256 values"),
        (Passage("a", "", metadata={"k": float("nan")}), "finite numbers"),
        (Passage("a", "", metadata={"k": "x" * 70_000}), "65,536"),
        (Passage("a", "", expires_at=float("nan")), "must be a time"),
    ],
)
async def test_a_bad_passage_is_refused_with_the_reason(hybrid, passage, problem):
    with pytest.raises(InvalidCall, match=problem):
        await hybrid.add(passage)


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("year", "must be an object"),
        ({"year": {"$like": 1}}, "cannot have .like"),
        ({"$or": []}, "cannot have .or"),
        ({"year": {"$gt": None}}, "a number or a text"),
        (dict.fromkeys(map(str, range(40)), 1), "32 conditions"),
    ],
)
async def test_a_bad_filter_is_refused_with_the_reason(hybrid, where, problem):
    with pytest.raises(InvalidCall, match=problem):
        await hybrid.ids("car", where=where)


WITHOUT_NUMPY = """
import asyncio, sys
sys.modules["numpy"] = None
import ferrule
from ferrule.retrieval.index.values import Passage, Space

async def main():
    async with ferrule.Runtime() as runtime:
        index, space = runtime.retrieval.index, Space("acme", "notes")
        batch = await index.prepare(space, [Passage("theirs", "a blue car")])
        await runtime.journal.db.write(lambda tx: (index.add(tx, batch), index.remove(tx, space, ids=["a"])))
        found = await index.search(space, "car")
        print([hit.passage.id for hit in found.hits], found.note)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_a_process_without_numpy_shares_the_index(hybrid, tmp_path, monkeypatch):
    await hybrid.add(Passage("a", "car"))
    assert await hybrid.ids("car") == ["a"]
    monkeypatch.delenv("FERRULE_EMBEDDER")
    done = subprocess.run([sys.executable, "-c", WITHOUT_NUMPY], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("['theirs'] embeddings need ferrule's"), done.stderr
    assert await hybrid.ids("car") == ["theirs"]


@pytest.mark.sqlite
async def test_bulk_writes_do_not_pile_up_in_the_log(open_store, monkeypatch):
    monkeypatch.setattr("ferrule.store.writer.CHECKPOINT_EVERY", 20)
    store = open_store(None)
    before = store.database.path.stat().st_size
    for start in (0, 6000):
        await store.add(Passage(str(start), " ".join(str(start + n) for n in range(6000))))
    assert store.database.path.stat().st_size > before


@pytest.mark.parametrize("narrow", [6, 1000])
async def test_a_filter_gives_the_same_whether_it_is_listed_or_looked_up(hybrid, monkeypatch, narrow):
    monkeypatch.setattr(searching, "CANDIDATES", 2)
    monkeypatch.setattr(searching, "NARROW", narrow)
    await hybrid.add(
        *(
            Passage(str(n), " ".join(["car", *map(str, range(n))]), metadata={"odd": n % 2, "n": n})
            for n in range(30)
        )
    )
    for query in ("car", "automobile"):
        assert await hybrid.ids(query, 2, where={"odd": 1}) == ["1", "3"]
        assert await hybrid.ids(query, 2, where={"odd": {"$ne": 1}, "n": {"$gt": 10}}) == ["12", "14"]


@pytest.mark.sqlite
async def test_a_sketch_finds_the_nearest_among_alike_vectors_as_they_come_and_go(open_store, monkeypatch):
    class Alike:
        name = "alike"

        def embed(self, texts):
            return unit([3 + np.random.default_rng(int(each[1:])).standard_normal(100) for each in texts])

    monkeypatch.setattr(matrix, "EXACT_UP_TO", 10)
    monkeypatch.setattr(searching, "CANDIDATES", 1)
    store, chance, live = open_store(Alike()), random.Random(5), set()
    for start in range(0, 300, 30):
        await store.add(*(Passage(str(n), f"p{n}") for n in range(start, start + 30)))
        live |= {*map(str, range(start, start + 30))}
        await store.remove(ids=(gone := chance.sample(sorted(live), 20)))
        live -= {*gone}
        for id in chance.sample(sorted(live), 8):
            assert await store.ids(f"q{id}", 1) == [id]
