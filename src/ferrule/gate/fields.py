"""Replayed calls do not run, so what they did to their objects' fields is recorded and restored.

After each call, the run's agent and the call's own object are compared with how they were. An object
is labelled by its attribute path from the agent, or else by `#` and the first call made on it. A tool
that keeps other state has `__ferrule_save__()`, which gives data, and `__ferrule_restore__(data)`.
"""

from __future__ import annotations

import logging
import os
import secrets
import sys
import threading
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ferrule.catalog.members import hidden_names, unsaved_names
from ferrule.core.codec import CodecError, Json
from ferrule.core.records import is_record
from ferrule.core.response import describe
from ferrule.gate.call import Call
from ferrule.gate.images import BoundedValues, Image, change_between, changed, data_of, differs, image_of
from ferrule.gate.paths import attributes_of, object_at, path_to
from ferrule.gate.run import Run
from ferrule.journal.records import CallRecord
from ferrule.journal.values import LostValue, Values

log = logging.getLogger("ferrule")

UNSAVED = "_ferrule_unsaved"
"""On an object: the names of fields that something else restores."""
_SAVED = "()"
_TOKEN = secrets.token_hex(8)
# Objects that outlive a released run in this process are up to date already, and others may be using them.
_survivors: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()


def _references(holder: dict[str, Any], name: str) -> int:
    return sys.getrefcount(holder[name])


_UNSHARED = _references({"": []}, "")


class _Watched:
    def __init__(self, label: str, owner: Any, values: BoundedValues) -> None:
        self.label, self.owner, self.values = label, owner, values
        self.unsaved = unsaved_names(owner)
        self.foreign = self.survived = False
        held = attributes_of(owner)
        self.shared = {n for n in list(held) if _references(held, n) > _UNSHARED and _mutable(held[n])}
        """Fields whose value something else holds too, such as a list that was passed in."""
        self.images = {name: image_of(value, values) for name, value in self.fields().items()}

    def fields(self) -> dict[str, Any]:
        if save := getattr(type(self.owner), "__ferrule_save__", None):
            try:
                return {_SAVED: save(self.owner)}
            except Exception as error:  # the call has happened, and must not look as if it had failed
                log.warning("%s could not save its state: %s", type(self.owner).__name__, describe(error))
                return {_SAVED: error}
        held = list(attributes_of(self.owner).items())
        unsaved = self.unsaved.union(attributes_of(self.owner).get(UNSAVED, ()))
        return {n: v for n, v in held if n not in unsaved and not n.startswith("_ferrule")}


class Fields:
    def __init__(self, run: Run, agent: object | None) -> None:
        self._run = run
        self._agent = agent
        self._values = BoundedValues(run.gate.journal.vault, run.read_blob)
        self._by_id: dict[int, _Watched] = {}
        self._by_label: dict[str, _Watched] = {}
        self._start: dict[str, dict[str, Json]] = {}
        """Public fields as the run found them, and private ones too once they have changed."""
        self._left_alone: list[int] = []
        self._shared: list[int] = []
        self._process = f"{os.getpid()}-{_TOKEN}"
        self._same_process = False
        self._lock = threading.RLock()
        self._main = None if agent is None else self._add("", agent)
        if agent is not None:
            run.values.path_of = lambda value: path_to(agent, value)
            run.values.object_at = lambda path: object_at(agent, path)

    def begin(self, root: Call) -> None:
        """Note how the agent starts, or put it back that way."""
        if (main := self._main) is None:
            return
        state = self._run.values.read(root.record.state) or {}
        self._same_process = state.get("process") == self._process
        shared = [id(attributes_of(main.owner)[name]) for name in main.shared]
        self._shared = state["shared"] if self._same_process else shared
        self._left_alone = self._shared if self._same_process else []
        main.shared = {n for n, v in attributes_of(main.owner).items() if id(v) in self._shared}
        if state:
            self._start = state["start"]
            self._apply(self._start, starting=True)
        else:
            hidden = hidden_names(main.owner)
            for name, image in main.images.items():
                if not name.startswith("_") and name not in hidden:
                    self._note_start(main, name, image)
        if root.record.finish is None:
            self._write_start(root.record, {})

    def watch(self, call: Call) -> None:
        owner = call.operation.owner
        if id(owner) not in self._by_id:
            path = None if self._agent is None else path_to(self._agent, owner)
            self._add(path or f"#{call.record.id}", owner)

    def recognise(self, call: Call, record: CallRecord) -> None:
        """Tell which of today's objects the recorded call was made on."""
        owner = call.operation.owner
        if record.state and owner is not None and id(owner) not in self._by_id:
            label = self._run.values.read(record.state).get("owner")
            if label and label not in self._by_label:
                self._add(label, owner)

    def save(self, call: Call) -> bool:
        """Put the changes since the last call in this one's record. True if the root's record changed."""
        if call.operation.kind in ("model", "timer"):
            return False
        own = self._by_id.get(id(call.operation.owner))
        with self._lock:
            noted = sum(map(len, self._start.values()))
            changes = {w.label: found for w in {self._main, own} if w and (found := self._changes(w))}
            state: dict[str, Json] = {"changes": changes} if changes else {}
            if call.note is not None:
                state["note"] = self._run.values.encode(call.note)
            if own and own.label and (state or own.label.startswith("#")):
                state["owner"] = own.label
            if call.parent is None:
                self._write_start(call.record, state)
                return False
            call.record.state = self._run.values.write(state) if state else None
            if noted == sum(map(len, self._start.values())) or self._run.root is None:
                return False
            self._write_start(self._run.root.record, {})
            return True

    def pause(self, root: Call) -> None:
        """A flow may have changed a private field since the last call, and will do so again."""
        if self._main and root.record.finish is None:
            with self._lock:
                self._changes(self._main)
                self._write_start(root.record, {})

    def restore(self, record: CallRecord) -> None:
        state = self._run.values.read(record.state)
        with self._lock:
            self._apply(state.get("changes", {}))
            if "note" in state and (watched := self._find(state.get("owner", ""))) and not watched.survived:
                watched.owner.__ferrule_recall__(self._run.values.decode(state["note"]))

    def close(self) -> None:
        """The images hold references, which would make the agent's values look shared to its next run."""
        for watched in self._by_id.values():
            watched.images = {}
        self._by_id, self._by_label, self._main = {}, {}, None

    def _add(self, label: str, owner: Any) -> _Watched:
        watched = _Watched(label, owner, self._values)
        if label:
            first = label.partition(".")[0]
            watched.foreign = not self._main or first not in self._main.images or first in self._main.shared
        if watched.foreign:
            key = (self._run.record.nonce, label)
            watched.survived = _survivors.get(key) is owner
            with suppress(TypeError):
                _survivors[key] = owner
        self._by_id[id(owner)] = self._by_label[label] = watched
        return watched

    def _find(self, label: str) -> _Watched | None:
        if label not in self._by_label and not label.startswith("#"):
            owner = None if self._agent is None else object_at(self._agent, label)
            return None if owner is None else self._by_id.get(id(owner)) or self._add(label, owner)
        return self._by_label.get(label)

    def _changes(self, watched: _Watched) -> dict[str, Json]:
        before = watched.images
        now = {name: image_of(v, self._values, before.get(name)) for name, v in watched.fields().items()}
        changes = {}
        for name in {**before, **now}:
            old, new = before.get(name), now.get(name)
            if old is None or new is None or differs(old, new):
                self._note_start(watched, name, old)
                try:
                    changes[name] = change_between(None if name == _SAVED else old, new, self._run.values)
                except Exception as error:  # it is too deep, or another thread is changing it
                    new = now[name] = replace(now[name], plain=None, text=None, opaque=str(error))
                    changes[name] = {"lost": new.opaque}
                if new and new.opaque:
                    changes[name]["id"] = id(new.value)
                    self._run.fragile = True
        watched.images = now
        return changes

    def _note_start(self, watched: _Watched, name: str, image: Image | None) -> None:
        if watched.foreign or name in watched.shared or name in self._start.get(watched.label, ()):
            return
        if image is None:
            change: dict[str, Json] = {"gone": True}
        else:
            change = _as_it_was(image, self._run.values)
            self._run.values.blobs.update(self._values.take_blobs())
        self._start.setdefault(watched.label, {})[name] = change

    def _write_start(self, root: CallRecord, state: dict[str, Json]) -> None:
        if self._main:
            state |= {"start": self._start, "process": self._process, "shared": self._shared}
        root.state = self._run.values.write(state) if state else None

    def _apply(self, changes: dict[str, dict[str, Json]], *, starting: bool = False) -> None:
        for label, fields in changes.items():
            if (watched := self._find(label)) is None or watched.survived:
                continue
            for name, change in fields.items():
                if change and not (starting and self._is_already(watched, name, change)):
                    self._change(watched, name, change)
            current = watched.fields()
            for name in filter(fields.get, fields):
                if name in current:
                    watched.images[name] = image_of(current[name], self._values)
                else:
                    watched.images.pop(name, None)

    def _is_already(self, watched: _Watched, name: str, change: dict[str, Json]) -> bool:
        image = watched.images.get(name)
        return image is not None and change == _as_it_was(image, self._values)

    def _change(self, watched: _Watched, name: str, change: dict[str, Json]) -> None:
        values, held = self._run.values, attributes_of(watched.owner)
        if name == _SAVED and "is" in change:
            watched.owner.__ferrule_restore__(values.decode(change["is"]))
        elif "gone" in change:
            held.pop(name, None)
        elif "lost" in change:
            self._lose(watched, name, change)
        elif "is" in change or id(held.get(name)) not in self._left_alone:
            shared = watched.foreign or name in watched.shared
            held[name] = changed(held.get(name), change, values, shared=shared)

    def _lose(self, watched: _Watched, name: str, change: dict[str, Json]) -> None:
        held, image = attributes_of(watched.owner), watched.images.get(name)
        if name in held:
            made_again = image is None or differs(image, image_of(held[name], self._values, image))
            if made_again or (self._same_process and id(held[name]) == change["id"]):
                return
        what = f"{type(watched.owner).__name__}.{name} ({change['lost']})"
        log.warning("run %s: %s could not be restored", self._run.record.id, what)
        if name != _SAVED:
            held[name] = LostValue(what)


def _as_it_was(image: Image, values: Values) -> dict[str, Json]:
    """The change that would put the value back. It is empty if there is none."""
    with suppress(CodecError):
        if not image.opaque:
            return {"is": data_of(image, values)}
    return {}


def _mutable(value: Any) -> bool:
    if isinstance(value, list | dict | set | deque):
        return True
    return hasattr(value, "__dict__") and (is_record(type(value)) or not callable(value))
