"""A span and metrics for the call, when tracing is on. Attributes follow the GenAI conventions."""

from __future__ import annotations

import time
from collections.abc import Awaitable
from typing import Any

from ferrule.core.tracing import counted, instrument, span, tracing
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
    owner, _, method = call.name.rpartition(".")
    match call.operation.kind:
        case "model":
            return await _model_turn(call, proceed, attributes)
        case "cell":
            with span("code_execution", attributes):
                return await proceed(call)
        case "generation":
            attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": owner}
            with span(f"method.{method}", attributes):
                return await proceed(call)
    attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
    with span(f"tool_execution.{call.name}", attributes), counted(call.name):
        return await proceed(call)


async def _model_turn(call: Call, proceed: Proceed, attributes: dict[str, str]) -> Any:
    provider, _, model = call.name.partition("/")
    labels = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model or provider,
    }
    started = time.perf_counter()
    with span("generation", attributes | labels, "CLIENT") as current:
        try:
            result = await proceed(call)
        except Exception as error:
            labels["error.type"] = type(error).__qualname__
            raise
        finally:
            seconds = time.perf_counter() - started
            instrument("histogram", "gen_ai.client.operation.duration", "s").record(seconds, labels)
        usage = instrument("histogram", "gen_ai.client.token.usage", "{token}")
        for kind, tokens in (("input", call.record.input_tokens), ("output", call.record.output_tokens)):
            current.set_attribute(f"gen_ai.usage.{kind}_tokens", tokens)
            usage.record(tokens, labels | {"gen_ai.token.type": kind})
        return result
