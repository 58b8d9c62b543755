"""Requests for tests of the model clients."""

from ferrule.models.contract import ChatMessage, ModelRequest, ToolSpec

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
SYSTEM = ChatMessage("system", "You settle refunds.")
TASK = ChatMessage("user", "Refund order A-1001.")
TOOLS = (
    ToolSpec("execute_python", "Run code.", {"type": "object", "properties": {"code": {"type": "string"}}}),
    ToolSpec("return_result", "Finish.", {"type": "object", "properties": {"result": {}}}),
)


def ask(*later, tools=TOOLS, **options):
    return ModelRequest(messages=[SYSTEM, TASK, *later], tools=tools, **options)


def answered(reply, output="ok"):
    """The messages that a reply adds to a conversation once its calls have run."""
    said = ChatMessage("assistant", reply.content, reply.tool_calls, native=reply.assistant_message)
    return [said, *(ChatMessage("tool", output, tool_call_id=call.id) for call in reply.tool_calls)]
