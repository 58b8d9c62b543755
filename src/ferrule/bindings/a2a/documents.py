"""A2A's tasks and messages, to and from what a skill takes and gives."""

from __future__ import annotations

import base64
import json
import uuid
from collections.abc import Mapping
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict, ParseDict

from ferrule.bindings.a2a.sending import data_in
from ferrule.bindings.data import data_of
from ferrule.bindings.messages import SkillMessage, SkillResult
from ferrule.core.errors import InvalidCall

MAX_DEPTH = 30
"""Protobuf reads 100 levels, and takes three for each of JSON's. A deeper task could not be read back."""
_LARGEST_EXACT = 2**53

WORKING, CANCELED = TaskState.TASK_STATE_WORKING, TaskState.TASK_STATE_CANCELED
_STATES = {
    "COMPLETED": TaskState.TASK_STATE_COMPLETED,
    "FAILED": TaskState.TASK_STATE_FAILED,
    "REJECTED": TaskState.TASK_STATE_REJECTED,
    "WAITING_USER": TaskState.TASK_STATE_INPUT_REQUIRED,
    "AUTH_REQUIRED": TaskState.TASK_STATE_AUTH_REQUIRED,
}
ENDED = (_STATES["COMPLETED"], _STATES["FAILED"], _STATES["REJECTED"], CANCELED)


def text_of(message: Message) -> str:
    """Data is given as JSON."""
    if any(part.WhichOneof("content") not in ("text", "data") for part in message.parts):
        raise ContentTypeNotSupportedError("this agent takes text and data, not files")
    return "\n".join(_written(part) if part.HasField("data") else part.text for part in message.parts)


def _written(part: Part) -> str:
    return json.dumps(data_in(MessageToDict(part.data)), ensure_ascii=False, sort_keys=True)


def is_too_deep(value: Any, room: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not room or any(is_too_deep(each, room - 1) for each in inner)


def run_id_of(task: Task) -> str:
    """Of its latest turn."""
    return f"{task.id}-{sum(message.role == Role.ROLE_USER for message in task.history)}"


def arguments_of(task: Task) -> dict[str, Any]:
    """For its latest turn. They come from the stored task alone, so that they are the same on a resume."""
    *earlier, latest = task.history
    return {
        "input_text": text_of(latest),
        "task_id": task.id,
        "session_id": task.context_id,
        "user_id": str(MessageToDict(task.metadata).get("userId", "")),
        "history": [
            {"role": "user" if each.role == Role.ROLE_USER else "agent", "content": text_of(each)}
            for each in earlier
        ],
    }


def status_of(task: Task, state: TaskState, said: SkillMessage | None = None) -> TaskStatus:
    status = TaskStatus(state=state)
    status.timestamp.GetCurrentTime()
    if said is not None:
        ids: dict[str, Any] = {
            "message_id": str(uuid.uuid4()),
            "task_id": task.id,
            "context_id": task.context_id,
        }
        part = _part(_json(said.content))
        status.message.CopyFrom(Message(role=Role.ROLE_AGENT, parts=[part], **ids))
        status.message.metadata.update(_json(said.metadata))
    return status


def changed(task: Task, state: TaskState, said: SkillMessage | None = None) -> Task:
    copy = Task()
    copy.CopyFrom(task)
    copy.status.CopyFrom(status_of(task, state, said))
    return copy


def ended_with(task: Task, result: SkillResult) -> Task:
    """A result is an artifact. A question, or why there is no result, is the status's message."""
    if result.status == "COMPLETED":
        task = changed(task, _STATES[result.status])
        part = Part(raw=result.output) if isinstance(result.output, bytes) else _part(_json(result.output))
        task.artifacts.append(Artifact(artifact_id=run_id_of(task), name="result", parts=[part]))
        task.artifacts[-1].metadata.update(_json(result.metadata))
        return task
    said = SkillMessage(result.error or result.output, result.metadata)
    task = changed(task, _STATES[result.status], said)
    if task.status.state not in ENDED:
        task.history.append(task.status.message)
    return task


def _json(value: Any) -> Any:
    data = data_of(dict(value) if isinstance(value, Mapping) else value)
    if is_too_deep(data):
        raise InvalidCall(f"the skill's data is deeper than A2A's limit of {MAX_DEPTH} levels")
    text = json.dumps(data, ensure_ascii=False, default=lambda raw: base64.b64encode(raw).decode())
    return json.loads(text.encode(errors="replace"), parse_int=_exact)  # protobuf takes no lone surrogate


def _exact(digits: str) -> int | str:
    """Protobuf holds every number as a double, which would round a 64-bit id."""
    return number if abs(number := int(digits)) <= _LARGEST_EXACT else digits


def _part(content: Any) -> Part:
    if isinstance(content, str):
        return Part(text=content)
    return ParseDict({"data": content}, Part())
