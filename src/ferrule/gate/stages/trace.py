"""A span for the call, when the application has turned tracing on."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from ferrule.core.tracing import span, tracing
from ferrule.gate.call import Call, Proceed


def trace(call: Call, proceed: Proceed) -> Awaitable[Any]:
    return _traced(call, proceed) if tracing() and call.operation.kind != "timer" else proceed(call)


async def _traced(call: Call, proceed: Proceed) -> Any:
    attributes = {
        "ferrule.run_id": call.run_id,
        "ferrule.tenant": call.principal.tenant,
        "ferrule.operation": call.name,
        "ferrule.effect": call.operation.effect.value,
    }
    with span(_name(call), attributes) as current:
        result = await proceed(call)
        if call.operation.kind == "model":
            current.set_attribute("gen_ai.operation.name", "chat")
            current.set_attribute("gen_ai.provider.name", call.name.partition("/")[0])
            current.set_attribute("gen_ai.request.model", call.name.partition("/")[2])
            current.set_attribute("gen_ai.usage.input_tokens", call.record.input_tokens)
            current.set_attribute("gen_ai.usage.output_tokens", call.record.output_tokens)
        return result


def _name(call: Call) -> str:
    match call.operation.kind:
        case "generation":
            return f"method.{call.name.rpartition('.')[2]}"
        case "model":
            return "generation"
        case "cell":
            return "code_execution"
    return f"tool_execution.{call.name}"
