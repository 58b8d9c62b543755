"""A2A's methods."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.types import Task
from a2a.utils import errors
from a2a.utils import task as paging
from google.protobuf.json_format import MessageToDict

from ferrule.bindings.a2a import documents
from ferrule.bindings.a2a.callers import Caller
from ferrule.bindings.a2a.documents import CANCELED, ENDED, WORKING
from ferrule.bindings.a2a.tasks import Stored, Tasks
from ferrule.bindings.a2a.turns import Turn, Turns
from ferrule.core.codec import dumps
from ferrule.core.errors import Conflict, NotFound, nearest
from ferrule.core.plain import digest

if TYPE_CHECKING:
    from ferrule.bindings.builder import AgentBuilder

MAX_AT_WORK = 1000
MAX_MESSAGES = 200
MAX_TASK_BYTES = 16 * 1024 * 1024
MAX_ID_LENGTH = 200
PAGE_SIZE = 50


class Handler(RequestHandler):
    def __init__(self, agent: AgentBuilder) -> None:
        self._agent, self.turns = agent, Turns(agent.skills)
        self._arriving = 0
        """Tasks that are being stored, and so are not yet among the turns."""

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> Task:
        stored = await self._receive(params, context)
        if (turn := self._follow(stored, context)) and not params.configuration.return_immediately:
            await asyncio.wait([turn.work])
        return paging.apply_history_length(self._latest(stored, turn, context), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in self._events(await self._receive(params, context), context):
            if isinstance(event, Task):
                event = paging.apply_history_length(event, params.configuration)
            yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        if (stored := self._find(params.id, context)).task.status.state in ENDED:
            raise errors.UnsupportedOperationError(f"task {params.id} has ended; GetTask gives it")
        async for event in self._events(stored, context):
            yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> Task:
        paging.validate_history_length(params)
        stored = self._find(params.id, context)
        return paging.apply_history_length(
            self._latest(stored, self._follow(stored, context), context), params
        )

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        paging.validate_history_length(params)
        paging.validate_page_size(size := params.page_size if params.HasField("page_size") else PAGE_SIZE)
        after = paging.decode_list_tasks_cursor(params.page_token) if params.page_token else None
        if params.page_token and after is None:
            raise errors.InvalidParamsError("pageToken is not one that ListTasks gave")
        _check_ids(params.context_id, after.task_id if after else "")
        found, total = self._tasks(context).page(params, after, size + 1)
        page = types.ListTasksResponse(page_size=size, total_size=total)
        for stored in found[:size]:
            self._follow(stored, context)
            page.tasks.append(paging.apply_history_length(stored.task, params))
        if found[size:]:
            last = page.tasks[-1]
            cursor = paging.ListTasksCursor(last.status.timestamp.ToNanoseconds(), last.id)
            page.next_page_token = paging.encode_list_tasks_cursor(cursor)
        return page

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> Task:
        caller: Caller = context.state["caller"]
        while (stored := self._find(params.id, context)).task.status.state not in ENDED:
            await self._tasks(context).save(replace(stored, task=documents.changed(stored.task, CANCELED)))
        if stored.task.status.state != CANCELED:
            raise errors.TaskNotCancelableError(f"task {params.id} has already ended")
        with suppress(NotFound, Conflict):  # its run has not begun, or is over
            await caller.gate.runtime.access(stored.principal).cancel(documents.run_id_of(stored.task))
        return stored.task

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("this agent has only its public card")

    async def _receive(self, params: types.SendMessageRequest, context: ServerCallContext) -> Stored:
        """The task that the message starts or answers. One that is sent again starts nothing."""
        message, principal = params.message, context.state["caller"].principal
        paging.validate_history_length(params.configuration)
        text, tasks = documents.text_of(message), self._tasks(context)
        if message.role != types.Role.ROLE_USER:
            raise errors.InvalidParamsError("a message to an agent has the role ROLE_USER")
        _check_ids(message.message_id, message.context_id, message.task_id)
        _check_depth(params)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        id = str(uuid.UUID(digest(dumps([self._agent.id, principal.token, message.message_id]))))
        while True:
            stored = self._find(message.task_id, context) if message.task_id else tasks.find(id)
            for earlier in stored.task.history if stored else ():
                if stored and earlier.message_id == message.message_id:
                    if documents.text_of(earlier) != text:
                        raise errors.InvalidParamsError("this messageId has been used for another message")
                    return stored
            if len(self.turns) + self._arriving >= MAX_AT_WORK:
                raise errors.InternalError(f"the agent is at work on {MAX_AT_WORK:,} tasks; try again later")
            task = _answered(stored.task, message) if stored else self._new(id, params)
            task.history.append(message)
            task.history[-1].task_id, task.history[-1].context_id = task.id, task.context_id
            if task.ByteSize() > MAX_TASK_BYTES:
                raise errors.InvalidParamsError(
                    f"a task's messages may take {MAX_TASK_BYTES >> 20} MiB in all; start another"
                )
            self._arriving += 1
            try:
                if saved := await tasks.save(Stored(task, principal, stored.version if stored else 0)):
                    return saved
            finally:
                self._arriving -= 1

    def _new(self, id: str, params: types.SendMessageRequest) -> Task:
        given, skills = (
            MessageToDict(params.metadata) | MessageToDict(params.message.metadata),
            self._agent.skills,
        )
        skill_id = str(given.get("skillId") or (next(iter(skills)) if len(skills) == 1 else ""))
        if skill_id not in skills:
            problem = f"there is no skill {skill_id[:100]}" if skill_id else "set metadata.skillId"
            hint = nearest(skill_id, skills) or f"; the skills are {', '.join(skills)}"
            raise errors.InvalidParamsError(problem + hint)
        task = Task(id=id, context_id=params.message.context_id or str(uuid.uuid4()))
        task.metadata.update({"skillId": skill_id} | {key: given[key] for key in given.keys() & {"userId"}})
        return documents.changed(task, WORKING)

    async def _events(self, stored: Stored, context: ServerCallContext) -> AsyncGenerator[Event]:
        ids: dict[str, Any] = {"task_id": stored.task.id, "context_id": stored.task.context_id}
        turn = self._follow(stored, context)
        progress = turn and turn.progress()
        yield stored.task
        if progress:
            async for status in progress:
                yield types.TaskStatusUpdateEvent(status=status, **ids)
            task = self._latest(stored, turn, context)
            for artifact in task.artifacts[len(stored.task.artifacts) :]:
                yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
            yield types.TaskStatusUpdateEvent(status=task.status, **ids)

    def _latest(self, stored: Stored, turn: Turn | None, context: ServerCallContext) -> Task:
        task = self._find(stored.task.id, context).task if turn else stored.task
        if turn and task.status.state == WORKING:
            task.status.CopyFrom(turn.status)
        return task

    def _tasks(self, context: ServerCallContext) -> Tasks:
        return Tasks(self._agent.id, context.state["caller"])

    def _find(self, id: str, context: ServerCallContext) -> Stored:
        if not id.isprintable() or (stored := self._tasks(context).find(id)) is None:
            raise errors.TaskNotFoundError(f"there is no task {id[:100]}")
        return stored

    def _follow(self, stored: Stored, context: ServerCallContext) -> Turn | None:
        return self.turns.follow(context.state["caller"], self._tasks(context), stored)


def _check_ids(*ids: str) -> None:
    if any(len(id) > MAX_ID_LENGTH or not id.isprintable() for id in ids):
        raise errors.InvalidParamsError(f"an id has at most {MAX_ID_LENGTH} printable characters")


def _check_depth(params: types.SendMessageRequest) -> None:
    in_parts = (each for part in params.message.parts for each in (part.data, part.metadata))
    for data in (params.metadata, params.message.metadata, *in_parts):
        if documents.is_too_deep(MessageToDict(data)):
            raise errors.InvalidParamsError(f"data may be at most {documents.MAX_DEPTH} levels deep")


def _answered(task: Task, message: types.Message) -> Task:
    if task.status.state in ENDED:
        raise errors.UnsupportedOperationError(f"task {task.id} has ended; send a message with no taskId")
    if task.status.state == WORKING:
        raise errors.UnsupportedOperationError(f"task {task.id} is at work, and has asked nothing")
    if message.context_id not in ("", task.context_id):
        raise errors.InvalidParamsError(f"task {task.id} belongs to the context {task.context_id}")
    if len(task.history) >= MAX_MESSAGES:
        raise errors.InvalidParamsError(f"a task holds at most {MAX_MESSAGES} messages; start another")
    return documents.changed(task, WORKING)
