# mypy: ignore-errors
# ruff: noqa: F821
"""Stand-ins for the host's records, enums and values."""

CLASSES = {}


class Like:
    """Stands for a subclass of `str` or `int`, where `_plain` is one."""

    _plain = None

    def __contains__(self, part):
        return plain(part) in self._plain

    def __getitem__(self, index):
        return self._plain[index]

    def __add__(self, other):
        return self._plain + plain(other)

    def __radd__(self, other):
        return other + self._plain

    def __int__(self):
        return int(self._plain)

    def __float__(self):
        return float(self._plain)


def plain(value):
    return value._plain if isinstance(value, Like) and value._plain is not None else value


def formatted(value, conversion, spec):
    if conversion:
        value = str(value) if conversion == "s" else repr(value) if conversion == "r" else f"{value!a}"
    return format(plain(value), spec)


def truth(value):
    """Monty takes every instance for true."""
    return value._plain if isinstance(value, Like) and value._plain in ("", 0) else value


class Value(Like):
    """A secret, a UUID or one of ferrule's own values. It goes back as it came."""

    def __init__(self, data):
        self._data, self._text, self._repr = data["data"], data["str"], data["repr"]
        self._bases, self._plain = data["bases"], data["text"]
        self._searched = data["searched"]

    def __contains__(self, part):
        # Monty cannot ask the host from here, so a value that holds text is searched by its `text` field.
        if self._plain is None and self._searched is None:
            raise TypeError("`in` does not work on this value in this Python; use one of its fields")
        return plain(part) in (self._searched if self._plain is None else self._plain)

    def __str__(self):
        return self._text

    def __repr__(self):
        return self._repr

    def __eq__(self, other):
        return self._data == other._data if isinstance(other, Value) else other == self._plain is not None

    def __hash__(self):
        return hash(self._text)

    def __getitem__(self, key):
        if self._plain is None:
            name = short_name(self._bases[0])
            raise TypeError(f"a {name} cannot be indexed in this Python; ask its tool for the part")
        return self._plain[key]


class ValueClass:
    def __init__(self, key):
        self._key, self.__name__ = key, short_name(key)

    def __call__(self, *args, **kwargs):
        raise TypeError(
            f"a {self.__name__} cannot be built this way in this Python; use one that a tool gives"
        )

    def from_file(self, path, **options):
        raise TypeError("from_file() is not available in this Python; open the file and use from_bytes()")

    def from_bytes(self, *args, **kwargs):
        return decode(local("build", self._key, "from_bytes", encode(list(args)), encode(kwargs)))

    def from_url(self, *args, **kwargs):
        return decode(local("build", self._key, "from_url", encode(list(args)), encode(kwargs)))


class Member(Like):
    def __init__(self, cls, name, value):
        self._class, self.name, self.value = cls, name, value
        self._plain = value if type(value) in (str, int) else None

    def __eq__(self, other):
        if isinstance(other, Member):
            return self._class._key == other._class._key and self.name == other.name
        return self._plain is not None and self._plain == other

    def __hash__(self):
        return hash(self.name if self._plain is None else self._plain)

    def __repr__(self):
        return f"<{self._class.__name__}.{self.name}: {self.value!r}>"

    def __str__(self):
        return repr(self) if self._plain is None else str(self._plain)


class EnumClass:
    def __init__(self, key):
        self._key, self.__name__, self.__members__ = key, short_name(key), {}

    def _member(self, name, value):
        if name not in self.__members__:
            self.__members__[name] = Member(self, name, value)
            setattr(self, name, self.__members__[name])
        return self.__members__[name]

    def __call__(self, value):
        for member in self.__members__.values():
            if member is value or member.value == value:
                return member
        values = [member.value for member in self.__members__.values()]
        raise ValueError(f"{value!r} is not a valid {self.__name__}; use one of {values}")

    def __iter__(self):
        return iter(list(self.__members__.values()))

    def __getitem__(self, name):
        return self.__members__[name]


def enum_class(key):
    if key not in CLASSES:
        CLASSES[key] = EnumClass(key)
    return CLASSES[key]


RESTORING = []


class Record:
    _names = None
    _defaults = {}
    _origin = None

    def __init__(_record, *args, **fields):
        title, names, _record._held = type(_record).__name__, _record._names, []
        if args and args[0] is RESTORING:
            return
        if len(args) > len(names or ()):
            raise TypeError(f"{title}() takes {len(names or ())} positional arguments, not {len(args)}")
        for index, value in enumerate(args):
            if names[index] in fields:
                raise TypeError(f"{title}() got multiple values for {names[index]!r}")
            fields[names[index]] = value
        for name in fields:
            check_field(_record, name, TypeError)
        for name in fields if names is None else names:
            if name in fields or name in _record._defaults:
                _record._held.append(name)
                setattr(_record, name, fields[name] if name in fields else decode(_record._defaults[name]))

    def __eq__(self, other):
        if isinstance(self, Row) and isinstance(other, tuple):
            return tuple(fields_of(self).values()) == other
        return type(self) is type(other) and fields_of(self) == fields_of(other)

    def __hash__(self):
        return hash(tuple(fields_of(self).values()))

    def __repr__(self):
        fields = [f"{name}={value!r}" for name, value in fields_of(self).items()]
        return f"{type(self).__name__}({', '.join(fields)})"

    def model_dump(self, mode="python", include=None, exclude=(), exclude_none=False):
        data = {
            name: dump(value)
            for name, value in fields_of(self).items()
            if (include is None or name in include)
            and name not in (exclude or ())
            and not (exclude_none and value is None)
        }
        return json.loads(json.dumps(data, default=as_json)) if mode == "json" else data

    def model_dump_json(self, indent=None, **options):
        return json.dumps(self.model_dump(**options), default=as_json, indent=indent, ensure_ascii=False)

    def model_copy(self, update=None, deep=False):
        for name in update or {}:
            check_field(self, name, TypeError)
        fields = fields_of(decode(encode(self)) if deep else self)
        return restore(type(self), fields | (update or {}), self._origin)


class Row(Record):
    def __iter__(self):
        return iter(list(fields_of(self).values()))

    def __getitem__(self, index):
        return tuple(fields_of(self).values())[index]

    def _asdict(self):
        return fields_of(self)

    def _replace(self, **fields):
        return self.model_copy(update=fields)


def record_class(data):
    key = data["type"]
    if key not in CLASSES:
        cls = CLASSES[key] = type(short_name(key), (Row if data.get("tuple") else Record,), {"_key": key})
        cls.model_validate = lambda given: given if isinstance(given, cls) else cls(**given)
    return CLASSES[key]


def subscripted(owner):
    """For `Page[Person](...)`: a generic record is built as the record itself."""
    if isinstance(owner, type) and issubclass(owner, Record):
        return collections.defaultdict(lambda: owner)
    return owner


def item_of(owner, bounds):
    """`owner[a:b:c]`, where one of ferrule's own values may have its own idea of a slice."""
    if isinstance(owner, Value) and owner._plain is None:
        return decode(local("slice", owner._data, bounds))
    return owner[bounds[0] : bounds[1] : bounds[2]]


def restore(cls, fields, origin):
    record = cls(RESTORING)
    record._held, record._origin = list(fields), origin
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def fields_of(record):
    return {name: getattr(record, name) for name in record._held}


def check_field(record, name, error):
    if record._names is not None and name not in record._names and name not in record._held:
        raise error(f"{type(record).__name__} has no field {name!r}{local('hint', name, record._names)}")


def dump(value):
    if isinstance(value, Record):
        return tuple([dump(item) for item in value]) if isinstance(value, Row) else value.model_dump()
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    return type(value)([dump(item) for item in value]) if type(value) in (list, tuple, set) else value


def as_json(value):
    if isinstance(value, Member):
        return value.value
    if isinstance(value, (set, frozenset)):
        return list(value)
    return value.isoformat() if isinstance(value, (datetime.date, datetime.time)) else str(value)
