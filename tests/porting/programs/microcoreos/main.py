"""A bakery in MicroCoreOS's style, whose printer runs out of paper. Run it in its own folder."""

import asyncio

from ferrule import Kernel


async def main():
    kernel = Kernel()
    await kernel.boot()
    bus, registry = kernel.container.get("event_bus"), kernel.container.registry
    outcomes = asyncio.Queue()

    async def printed(event):
        await outcomes.put("printed")

    async def lost(event):
        await outcomes.put("lost")

    async def order(**wanted):
        reply = await bus.request("order.wanted", wanted, timeout=60)
        outcome = await outcomes.get()
        status = registry.get_system_dump()["tools"]["printer"]["status"]
        print(f"order {reply['id']} {outcome}, printer {status}")

    await bus.subscribe("order.printed", printed)
    await bus.subscribe("_dlq.order.placed", lost)
    try:
        await order()
        await order(loaf="spelt")
        kernel.container.get("printer").load_paper(10)
        await order(loaf="soda")
    finally:
        await kernel.shutdown()


if __name__ == "__main__":
    asyncio.run(main())
