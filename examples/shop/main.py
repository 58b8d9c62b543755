"""Works through the shop's tickets. Run it again: what is settled stays settled, and the rest carries on."""

import asyncio
import shlex
import sys
from pathlib import Path

import stand_in
from support import Support

import ferrule

TICKETS = {
    "ticket-1": "The mug in order A-1001 arrived chipped. Could I have $5.00 back?",
    "ticket-2": "Order A-1002 never came. Please refund it.",
    "ticket-3": "The espresso machine in order A-1003 leaks. I would like my money back.",
}

# The command that belongs to this Python, which need not be on the PATH.
INSTALLED = Path(sys.executable).with_name("ferrule")
FERRULE = shlex.join([str(INSTALLED)] if INSTALLED.exists() else [sys.executable, "-m", "ferrule"])
HERE = shlex.quote(str(Path(__file__).resolve().parent))


async def settle(ticket: str, request: str) -> None:
    print(f"\n{ticket}: {request}", flush=True)
    run = await ferrule.start(Support, "handle", {"request": request}, run_id=ticket)
    earlier = " (settled earlier; nothing ran again)" if run.status == "completed" else ""
    try:
        reply = await run.result(wait=sys.stdin.isatty() and sys.stderr.isatty())
        print(f"  {reply.message}{earlier}")
    except ferrule.Waiting as waiting:
        for each in waiting.approvals:
            answer = "approve" if each.kind == "approval" else "resolve"
            arguments = ", ".join(f"{name}={value!r}" for name, value in each.arguments.items())
            print(f"  {each.tool}({arguments}) waits for a person. To {answer} it:")
            print(f"    {FERRULE} {answer} {each.id}")
        print(f"  Then run this again, or:\n    {FERRULE} -C {HERE} resume {ticket}")


async def main() -> None:
    if stand_in.unless_configured():
        stand_in.announce()
    for ticket, request in TICKETS.items():
        await settle(ticket, request)
    print(f"\nTo see every step of one:\n    {FERRULE} -C {HERE} show ticket-1")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except ferrule.FerruleError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Run this again to carry on.")
