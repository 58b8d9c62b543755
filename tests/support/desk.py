"""The project that the console's tests serve. Each effect leaves a line in `ledger`, beside this file."""

import asyncio
import io
import os
from decimal import Decimal
from pathlib import Path
from typing import Literal

from PIL import Image as Canvas
from PIL import ImageDraw
from pydantic import BaseModel, SecretStr

import ferrule
from ferrule import Agent, FakeLLMClient, Image, ModelUnavailable, OutcomeUnknown, tool

HERE = Path(__file__).parent

LOOK_UP = "order = self.order(order_id)\nprint(order)"
REFUND = 'receipt = self.refund(order_id, order["total"])\nreturn_result(f"We have refunded {receipt}.")'


class Address(BaseModel):
    street: str
    floor: int = 0


def _note(line):
    descriptor = os.open(HERE / "ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def _scripted(request):
    if not any("total" in each.content and "kettle" in each.content for each in request.messages):
        return LOOK_UP
    if (HERE / "outage").exists():
        raise ModelUnavailable("the scripted model is away")
    return REFUND


class Support(Agent):
    """Answers refund requests."""

    def __init__(self):
        super().__init__(FakeLLMClient(respond=_scripted))

    @tool(effect="read")
    def order(self, order_id: str) -> dict:
        """Look an order up."""
        if order_id == "lost":
            raise LookupError("the order service has no such order")
        return {"id": order_id, "item": "kettle", "total": "80.00"}

    @tool(approval="args.amount > 50")
    def refund(self, order_id: str, amount: Decimal) -> str:
        """Send money back to the customer."""
        _note(f"refund {order_id} {amount}")
        return f"${amount}"

    async def handle(self, order_id: str) -> str:
        """Settle a request for a refund."""
        ...

    @tool(effect="read")
    def photo(self) -> Image:
        """Photograph the parcel."""
        canvas, written = Canvas.new("RGB", (240, 120), "#e8e2d4"), io.BytesIO()
        ImageDraw.Draw(canvas).rectangle((70, 30, 170, 95), "#b98a4e")
        canvas.save(written, "png")
        return Image.from_bytes(written.getvalue(), media_type="image/png")

    def email(self, to: str, body: str) -> str:
        """Write to a customer. The mail server always hangs up the first time."""
        again = (HERE / "ledger").exists() and f"email {to}\n" in (HERE / "ledger").read_text()
        _note(f"email {to}")
        if not again:
            raise OutcomeUnknown("the mail server hung up after the message was sent")
        return "sent"

    async def book(self) -> dict:
        """Ask when the courier should come."""
        fields = {"day": {"type": "string", "enum": ["Monday", "Friday"]}, "parcels": {"type": "integer"}}
        schema = {"type": "object", "properties": fields, "required": ["day"]}
        answer = await ferrule.current_caller().ask("When should the courier come?", schema)
        return {"action": answer.action, **answer.content}

    def ship(
        self,
        to: Address,
        items: list[str],
        speed: Literal["post", "courier"] = "post",
        insured: bool = False,
        weights: dict[str, float] | None = None,
        pin: SecretStr | None = None,
    ) -> dict:
        """Send a parcel.

        Args:
            items: What goes in it.
        """
        _note(f"ship {to.street}")
        sent = {"to": to, "items": items, "speed": speed, "insured": insured, "weights": weights}
        return sent | {"pin": pin and len(pin)}

    @tool(effect="read", approval="args.ask")
    def echo(self, text: str, ask: bool = False) -> str:
        """Say <img src=x onerror=alert(1)> back."""
        if text.endswith("!"):
            raise ValueError(text)
        return text

    @tool(effect="flow")
    async def inspect(self, gate: str = "", looks: int = 1) -> str:
        """Photograph a parcel, and wait to be told."""
        await asyncio.to_thread(self.photo)
        while gate and not (HERE / f"gate-{gate}").exists():
            await asyncio.sleep(0.01)
        for number in range(looks):
            await asyncio.to_thread(self.order, f"A-{number}")
        return "inspected"
