"""A scripted stand-in for a language model, so that the shop runs with no key. It understands nothing.

It picks an order number and an amount out of the request and fills them into fixed code. Each reply is
worked out from the conversation alone, so it also serves a run that resumes in another process.
"""

import functools
import re
import sys

from ferrule import FakeLLMClient, ModelRequest, current_runtime

NOTICE = """\
No model is configured, so a scripted model stands in. The sandbox, gate, journal and database are real.
For a real one, set FERRULE_MODEL to anthropic/NAME or openai/NAME, or set model in ferrule.toml."""

LOOK_UP = """\
order = self.order({order_id!r})
print(order)"""

REFUND = """\
amount = {amount}
if amount > 0:
    receipt = self.refund(order.id, amount)
    return_result(Reply(message=f"We have refunded ${{receipt.amount}} for {{order.id}}.", refunded=amount))
return_result(Reply(message=f"There is nothing to refund on {{order.id}}.", refunded=0))"""

DECLINE = "return_result(Reply(message={message!r}, refunded=0))"


def unless_configured() -> FakeLLMClient | None:
    """The stand-in, or None where there is a real model."""
    return None if current_runtime().model_name else FakeLLMClient(respond=respond)


@functools.cache
def announce() -> None:
    print(NOTICE, file=sys.stderr)


def respond(request: ModelRequest) -> str:
    announce()
    messages = [message for message in request.messages if not message.transient]
    start = max(n for n, message in enumerate(messages) if message.content.startswith("# Task"))
    ticket, last = messages[start].content.partition("request = ")[2], messages[-1]
    if not (order_id := re.search(r"\b[A-Z]-\d+", ticket)):
        return DECLINE.format(message="Which order is this about?")
    if last is messages[start]:
        return LOOK_UP.format(order_id=order_id[0])
    if last.is_error:
        reason = last.content.strip().splitlines()[-1].split(": ", 1)[-1]
        return DECLINE.format(message=f"We could not refund this: {reason}")
    asked = re.search(r"\$(\d[\d,]*(?:\.\d\d)?)", ticket)
    amount = f"Decimal({asked[1].replace(',', '')!r})" if asked else "order.total - order.refunded"
    return REFUND.format(amount=amount)
