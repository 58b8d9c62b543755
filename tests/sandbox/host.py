"""A small host for sandbox tests: `self` has a few tools and plain fields."""

import asyncio
import inspect
from collections import defaultdict

from ferrule.core.codec import Codec, type_key
from ferrule.sandbox import Answer, Raised

NOW = 1_700_000_000.0


class Wire(dict):
    """Typed JSON of the contract's own kinds, which this host keeps as it is."""


class WireCodec(Codec):
    def encode_other(self, value, depth):
        return dict(value) if isinstance(value, Wire) else super().encode_other(value, depth)

    def decode_other(self, data, depth):
        return Wire(data)


CODEC = WireCodec()


def wire(kind, /, **parts):
    return Wire({"$": kind, **parts})


def record(name, **fields):
    return wire("record", type=f"shop:{name}", fields=CODEC.encode(fields))


class SmallHost:
    """Sleeps pass at once on its clock, unless `real_sleep` is set."""

    def __init__(self):
        self.requests = []
        self.fields = {}
        self.now = NOW
        self.real_sleep = False
        self.tools = {"add": lambda a, b: a + b, "echo": lambda value: value, "fetch": self._fetch}

    @property
    def names(self):
        modes = {
            name: "async" if inspect.iscoroutinefunction(tool) else "sync"
            for name, tool in self.tools.items()
        }
        modes |= {name: "stream" for name, tool in self.tools.items() if inspect.isgeneratorfunction(tool)}
        return {"self": {"$": "handle", "ref": "self", "type": "Shop", "methods": modes}}

    @property
    def calls(self):
        return [(each.name, *each.args) for each in self.requests if each.action == "call"]

    def add_doors(self):
        """Adds the tool `wait(name)`, which returns its argument once the test sets `doors[name]`."""
        doors = defaultdict(asyncio.Event)

        async def wait(name):
            await doors[name].wait()
            return name

        self.tools["wait"] = wait
        return doors

    async def answer(self, request):
        self.requests.append(request)
        args, kwargs = CODEC.decode(list(request.args)), CODEC.decode(dict(request.kwargs))
        try:
            value = await self._perform(request, args, kwargs)
        except Exception as error:
            bases = [type_key(base) for base in type(error).__mro__[1:-1]]
            return Answer(error=Raised(type_key(type(error)), str(error), bases), now=self.now)
        return Answer(CODEC.encode(value), now=self.now)

    async def _fetch(self, value):
        return value

    async def _perform(self, request, args, kwargs):
        match request.action:
            case "call":
                value = self.tools[request.name](*args, **kwargs)
                if inspect.isgenerator(value):
                    return list(value)
                return await value if inspect.isawaitable(value) else value
            case "get":
                if request.name not in self.fields:
                    raise AttributeError(f"Shop has no field {request.name}")
                return self.fields[request.name]
            case "set":
                self.fields[request.name] = args[0]
            case "delete":
                del self.fields[request.name]
            case "change":
                self._change(request, args)
            case "doc":
                return "the host's documentation"
            case "sleep":
                due = self.now + args[0]
                await asyncio.sleep(args[0] if self.real_sleep else 0)
                self.now = max(self.now, due)

    def _change(self, request, args):
        target = self.fields[request.name]
        for key in CODEC.decode(list(request.path)):
            target = (target["fields"] if isinstance(target, Wire) else target)[key]
        if request.method == "__setattr__":
            target["fields"][args[0]] = request.args[1]
        elif request.method == "__replace__":
            target.clear()
            (target.update if isinstance(target, dict | set) else target.extend)(args[0])
        else:
            getattr(target, request.method)(*args)
