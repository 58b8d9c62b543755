from ferrule import BasePlugin, BusEvent


class Greeter(BasePlugin):
    def __init__(self, event_bus, mailer, logger):
        self._bus, self._mailer, self._logger = event_bus, mailer, logger

    async def on_boot(self) -> None:
        await self._bus.subscribe("user.created", self._greet)

    def _greet(self, event: BusEvent) -> None:
        user = event.payload
        self._mailer.send(user["email"], "Welcome", f"Hello, {user['name']}!")
        self._logger.info(f"welcomed {user['email']}")
