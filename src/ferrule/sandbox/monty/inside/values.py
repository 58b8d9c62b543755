# mypy: ignore-errors
# ruff: noqa: F821
"""Typed JSON as the code's own values, and back. Scalars cross as Monty's own, and the host converts them."""

SCALARS = (
    *(str, int, float, bytes, complex, decimal.Decimal, pathlib.Path),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
)
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": collections.deque}
FACTORIES = {"list": list, "dict": dict, "set": set, "int": int, "float": float, "str": str}
FACTORIES["Decimal"] = decimal.Decimal
HANDLES = {}
REFERENCES = {}
"""By identity: what a function that stands for something of the host's goes back as."""


def encode(value, depth=0):
    if value is None or isinstance(value, SCALARS):
        return value
    if depth >= 100:
        raise TypeError("the value is nested more than 100 levels deep, or holds itself")
    depth += 1
    if isinstance(value, list):
        return [encode(item, depth) for item in value]
    if isinstance(value, dict):
        if "$" not in value and all(type(key) is str for key in value):
            return {key: encode(item, depth) for key, item in value.items()}
        return {"$": "dict", "v": [[encode(key, depth), encode(item, depth)] for key, item in value.items()]}
    if isinstance(value, Record):
        data = {"$": "record", "type": value._key, "fields": encode(fields_of(value), depth - 1)}
        if isinstance(value, Row):
            data["tuple"] = True
        return data if value._origin is None else data | {"origin": value._origin}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return encode(value._asdict(), depth)
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return {"$": name, "v": [encode(item, depth) for item in value]}
    return encode_other(value, depth)


def encode_other(value, depth):
    if isinstance(value, Member):
        return {"$": "enum", "type": value._class._key, "name": value.name, "v": encode(value.value, depth)}
    if isinstance(value, Value):
        return json.loads(value._data)
    if isinstance(value, Handle):
        return {"$": "handle", "ref": value._ref}
    if id(value) in REFERENCES:
        return REFERENCES[id(value)][1]
    if isinstance(value, (ErrorClass, EnumClass)) or (isinstance(value, type) and hasattr(value, "_key")):
        return {"$": "type", "type": value._key}
    name = type(value).__name__
    if is_awaitable(value):
        raise TypeError("a coroutine cannot leave the sandbox; await it first")
    if name in ("range", "dict_keys", "dict_values", "dict_items") or name.endswith("iterator"):
        return encode(list(value), depth)
    if hasattr(type(value), "__dataclass_fields__"):
        return encode({field: getattr(value, field) for field in type(value).__dataclass_fields__}, depth)
    raise TypeError(
        f"a {name} cannot leave the sandbox; pass plain data such as text, numbers, lists and dicts"
    )


def decode(data):
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    if "$" not in data:
        return {key: decode(item) for key, item in data.items()}
    tag = data["$"]
    if tag == "record":
        return restore(record_class(data), decode(data["fields"]), data.get("origin"))
    if tag in COLLECTIONS:
        return COLLECTIONS[tag](decode(data["v"]))
    if tag == "dict":
        items, missing = {decode(key): decode(item) for key, item in data["v"]}, data.get("missing")
        if missing == "count":
            return collections.Counter(items)
        return collections.defaultdict(FACTORIES[missing], items) if missing else items
    if tag == "enum":
        return enum_class(data["type"])._member(data["name"], decode(data["v"]))
    if tag == "handle":
        if data["ref"] not in HANDLES:
            HANDLES[data["ref"]] = Handle(data["ref"], data.get("type", "object"))
        HANDLES[data["ref"]]._methods |= data.get("methods", {})
        return HANDLES[data["ref"]]
    if tag == "function":
        return method(data["ref"], data["name"], data["mode"])
    if tag == "range":
        return range(*data["v"])
    return describe(data) if tag == "type" else Value(data)


def describe(data):
    key, kind = data["type"], data.get("kind")
    if kind == "error":
        return error_class(key, data.get("bases", []))
    if kind == "value":
        return ValueClass(key)
    if kind == "dict":
        return refer(lambda *args, **fields: dict(*args, **fields), {"$": "type", "type": key})
    if kind == "enum":
        for name, value in decode(data["members"]).items():
            enum_class(key)._member(name, value)
        return enum_class(key)
    cls = record_class(data)
    if "fields" in data:
        cls._names, cls._defaults = data["fields"], data.get("defaults", {})
    return cls


def refer(function, data):
    REFERENCES[id(function)] = (function, data)
    return function
