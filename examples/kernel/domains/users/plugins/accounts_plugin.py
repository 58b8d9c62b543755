from ferrule import BasePlugin, tool


class Accounts(BasePlugin):
    def __init__(self, db, event_bus):
        self._db, self._bus = db, event_bus

    async def sign_up(self, name: str, email: str) -> int:
        """Add a user, and give their id."""
        user_id = await self._db.execute("INSERT INTO users (name, email) VALUES ($1, $2)", [name, email])
        await self._bus.publish("user.created", {"name": name, "email": email})
        return user_id

    @tool(effect="read")
    async def everyone(self) -> list[dict]:
        """All users, oldest first."""
        return await self._db.query("SELECT id, name, email FROM users ORDER BY id")

    @tool(approval=True, destructive=True)
    async def remove(self, user_id: int) -> bool:
        """Delete a user. False if there was none."""
        return await self._db.execute("DELETE FROM users WHERE id = $1", [user_id]) == 1
