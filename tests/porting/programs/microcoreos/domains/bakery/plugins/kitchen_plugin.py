from ferrule import BasePlugin


class KitchenPlugin(BasePlugin):
    def __init__(self, printer, event_bus):
        self.printer = printer
        self.bus = event_bus

    async def on_boot(self):
        await self.bus.subscribe("order.placed", self.on_order, retries=1, backoff=0.01)

    async def on_order(self, event):
        self.printer.print_ticket(f"#{event.payload['id']} {event.payload['loaf']}")
        await self.bus.publish("order.printed", event.payload)
