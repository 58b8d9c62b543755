"""Boots the kernel alone, signs a user up, and shows how every part is."""

import asyncio
import secrets

from ferrule import Kernel


async def main() -> None:
    async with Kernel() as kernel:
        accounts = kernel.plugins["users.Accounts"]
        await accounts.sign_up("Guest", f"guest-{secrets.token_hex(3)}@example.com")
        print(await accounts.everyone())
        dump = kernel.container.registry.get_system_dump()
        for name, part in (dump["tools"] | dump["plugins"]).items():
            print(f"{part['status']:6} {name}")


if __name__ == "__main__":
    asyncio.run(main())
