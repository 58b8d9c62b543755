"""Scripted models and their replies."""

import json
import textwrap

from ferrule import FakeLLMClient, LLMResponse, ToolCall


def script(*replies):
    """A string is a cell of code."""
    return FakeLLMClient([textwrap.dedent(each) if isinstance(each, str) else each for each in replies])


def text(content, **more):
    return LLMResponse(content=content, **more)


def calls(*each, **more):
    written = [ToolCall("", name, args if isinstance(args, str) else json.dumps(args)) for name, args in each]
    return LLMResponse(tool_calls=written, **more)


def result(value):
    return calls(("return_result", {"result": value}))


def last_told(llm):
    return llm.last_request.messages[-1].content


def all_told(llm):
    return "\n".join(each.content for each in llm.last_request.messages if each.role != "assistant")


def task_of(request):
    return [each.content for each in request.messages if each.content.startswith("# Task")][-1]


async def output_of(method, code, *args):
    """What the model is shown after one cell. The method must accept `None` as its result."""
    llm = script(code, result(None))
    await method(*args, llm=llm)
    return last_told(llm)
