from ferrule import BasePlugin


class CounterPlugin(BasePlugin):
    def __init__(self, db, event_bus, config, logger):
        self.db = db
        self.bus = event_bus
        self.logger = logger
        self.usual = config.get("USUAL_LOAF", default="rye")

    async def on_boot(self):
        await self.bus.subscribe("order.wanted", self.take_order)

    async def take_order(self, event):
        loaf = event.payload.get("loaf", self.usual)
        order_id = await self.db.execute("INSERT INTO orders (loaf) VALUES ($1) RETURNING id", [loaf])
        self.logger.info(f"took order {order_id}")
        await self.bus.publish("order.placed", {"id": order_id, "loaf": loaf})
        return {"id": order_id}

    async def orders(self):
        return await self.db.query("SELECT * FROM orders ORDER BY id")
