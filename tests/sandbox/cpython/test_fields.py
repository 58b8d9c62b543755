"""Changes in place reach the host as they would reach a plain object."""

import copy
import random
from types import SimpleNamespace

import pytest

FIELDS = {"items": [3, 1, 2], "rows": [{"tags": []}, {"tags": [1]}], "index": {"a": {"n": [0]}}, "seen": {1}}
STATEMENTS = [
    "self.items.append(N)",
    "self.items += [N, 1]",
    "self.items.extend(n for n in range(2))",
    "self.items.insert(1, N)",
    "self.items.sort(key=lambda n: -n)",
    "self.items.reverse()",
    "self.items[1:3] = [N]",
    "self.items and self.items.pop()",
    "1 in self.items and self.items.remove(1)",
    "self.items = [N, 2]",
    "heapq.heappush(self.items, N)",
    "self.rows.append({'tags': [N]})",
    "self.rows.insert(0, {'tags': []})",
    "self.rows.reverse()",
    "self.rows[-1]['tags'].append(N)",
    "for row in self.rows: row['n'] = N",
    "held = self.rows[0]['tags']",
    "held.append(N)",
    "mine = {'n': []}; self.index['b'] = mine; mine['n'].append(N)",
    "self.index.setdefault(N, {'n': []})['n'].append(1)",
    "self.index.update(c={'n': [N]})",
    "self.index.pop('b', None)",
    "self.index['a']['n'][0] += N",
    "self.seen.add(N)",
    "self.seen |= {N, 2}",
    "self.seen -= {2}",
    "own = list(self.items); own.append(N)",
    "copy.deepcopy(self.rows)[0]['tags'].append(N)",
    "self.add(1, 2)",
]


@pytest.mark.parametrize("seed", range(25))
async def test_any_series_of_changes_ends_as_in_plain_python(box, host, seed):
    chance = random.Random(seed)
    host.fields = copy.deepcopy(FIELDS)
    plain = {"self": SimpleNamespace(**copy.deepcopy(FIELDS), add=max)}
    cells = ["import copy, heapq; held = []"]
    for _ in range(8):
        lines = [chance.choice(STATEMENTS).replace("N)", f"{chance.randrange(9)})") for _ in range(5)]
        cells.append("\n".join([f"N = {chance.randrange(9)}", *lines]))
    for count, code in enumerate(cells, 1):
        exec(code, plain)
        await box.printed(code)
        assert host.fields == {name: getattr(plain["self"], name) for name in FIELDS}, "\n".join(
            cells[:count]
        )


async def test_a_change_reaches_the_host_before_the_next_call(box, host):
    host.tools["total"] = lambda: sum(host.fields["items"])
    assert await box.value("mine = []\nself.items = mine\nmine.append(4)\nreturn self.total()") == 4


async def test_a_change_follows_its_item_when_a_call_has_moved_it(box, host):
    host.fields["rows"] = [{"id": 1}, {"id": 2}]
    host.tools["shift"] = lambda: host.fields["rows"].pop(0)
    await box.printed("first, second = self.rows\nself.shift()\nsecond['done'] = True")
    assert "has changed since" in (await box.run("first['done'] = False")).error
    assert host.fields["rows"] == [{"id": 2, "done": True}]


async def test_a_refused_change_is_made_in_neither_place(box, host):
    class Frozen(list):
        def append(self, item):
            raise PermissionError("frozen")

    host.fields["items"] = Frozen([1])
    code = "items = self.items\ntry:\n    items.append(2)\nexcept PermissionError:\n    return items"
    assert await box.value(code) == [1]


async def test_a_change_is_not_mistaken_for_a_neighbour_that_looks_like_its_outcome(box, host):
    host.fields["rows"] = [{"tags": []}, {"tags": [5]}]
    await box.printed("tags = self.rows[0]['tags']\nself.add(1, 2)\ntags.append(5)")
    assert host.fields["rows"] == [{"tags": [5]}, {"tags": [5]}]


async def test_a_large_field_is_not_fetched_again_for_each_change(box, host):
    host.fields["items"] = list(range(1000))
    host.tools["clear"] = host.fields["items"].clear
    code = "for n in range(50):\n    self.items.append(n)\nself.clear()\nreturn self.items"
    assert await box.value(code) == []
    assert [each.action for each in host.requests] == ["get", *["change"] * 50, "call", "get"]
