import json
import re

import pytest

from ferrule import TodoManager


@pytest.fixture
def todos(runtime):
    return TodoManager()


def titles(todos, status):
    return [todo.title for todo in todos.list_todos(status)]


def test_a_todo_is_blocked_until_its_deps_are_done_or_gone(todos):
    a = todos.add("a")
    b = todos.add("b", deps=[a.id])
    assert re.fullmatch("[0-9a-f]{8}", a.id) and b.deps == [a.id]
    assert (titles(todos, "open"), titles(todos, "blocked")) == (["a"], ["b"])
    assert f"[blocked] {b.id} b (waits for {a.id})" in todos.status()
    todos.done(a.id)
    assert (a.status, titles(todos, "open")) == ("done", ["b"])
    todos.reopen(a.id)
    assert todos.remove(a.id) and not todos.remove(a.id) and titles(todos, "open") == ["b"]
    assert todos.get(a.id) is todos.done(a.id) is todos.comment(a.id, "x") is None


def test_a_refused_change_says_why_and_leaves_the_list_alone(todos):
    a = todos.add("a")
    c = todos.add("c", deps=[todos.add("b", deps=[a.id]).id])
    before = todos.to_dict()
    for change, why in (
        (lambda: todos.add_dep(a.id, c.id), "cycle"),
        (lambda: todos.add_dep(a.id, a.id), "cycle"),
        (lambda: todos.add("d", deps=["nope"]), "no todo 'nope'"),
        (lambda: todos.update(a.id, status="finished"), "status"),
        (lambda: todos.set_var(a.id, "x", object()), "plain data"),
        (lambda: todos.comment(a.id, "x" * 300_000), "200,000 bytes"),
        (lambda: todos.from_dict({"todos": [{"title": "no id"}]}), "not a todo"),
    ):
        with pytest.raises(ValueError, match=why):
            change()
    assert todos.to_dict() == before


def test_assignments_reach_the_list_and_a_copy_of_it_stays_apart(todos):
    todo = todos.add("a", size=1)
    todos.comment(todo.id, "hello")
    copy = TodoManager(state=json.loads(json.dumps(todos.to_dict())))
    assert copy.get(todo.id) == todo
    todo.v.size, todo.notes = 2, "note"
    assert (todos.get_var(todo.id, "size"), todos.get(todo.id).notes) == (2, "note")
    assert copy.get_var(todo.id, "size") == 1
    del todo.v.size
    assert todo.vars == {}
