# mypy: ignore-errors
# ruff: noqa: F821
"""Errors. Monty cannot subclass one, so each is a built-in error that is known by its identity."""

ERRORS = {}
ERROR_CLASSES = {}
BUILT_IN = {
    f"builtins:{cls.__name__}": cls
    for cls in [
        *(Exception, ArithmeticError, OverflowError, ZeroDivisionError, LookupError, IndexError, KeyError),
        *(RuntimeError, NotImplementedError, AttributeError, NameError, ValueError, TypeError, ImportError),
        *(OSError, FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError),
        *(PermissionError, AssertionError, TimeoutError),
    ]
} | {
    "decimal:InvalidOperation": decimal.InvalidOperation,
    "json.decoder:JSONDecodeError": json.JSONDecodeError,
}


def short_name(key):
    return key.split(":")[-1].split(".")[-1]


class ErrorClass:
    def __init__(self, key, bases):
        self._key, self._bases, self.__name__ = key, bases, short_name(key)

    def __call__(self, *args):
        known = [BUILT_IN[base] for base in self._bases if base in BUILT_IN]
        error = (known[0] if known else Exception)(*[str(args if len(args) > 1 else arg) for arg in args[:1]])
        ERRORS[id(error)] = (error, self)
        return error

    def __repr__(self):
        return f"<class {self.__name__!r}>"


def error_class(key, bases):
    if key in BUILT_IN:
        return BUILT_IN[key]
    if key not in ERROR_CLASSES:
        ERROR_CLASSES[key] = ErrorClass(key, bases)
    return ERROR_CLASSES[key]


def derive_error(name, parents):
    bases = []
    for parent in parents:
        own = isinstance(parent, ErrorClass)
        bases += [parent._key, *parent._bases] if own else [f"builtins:{parent.__name__}"]
    return ErrorClass(f"__main__:{name}", bases)


def host_error(key, message, bases):
    if key == "builtins:KeyError" and message[:1] == message[-1:] == "'":
        message = message[1:-1]
    return error_class(key, bases)(message)


def raisable(error):
    return error() if isinstance(error, ErrorClass) else error


def class_of(value):
    if isinstance(value, BaseException) and id(value) in ERRORS:
        return ERRORS[id(value)][1]
    return value._class if isinstance(value, Member) else type(value)


def is_instance(value, cls):
    if isinstance(cls, tuple):
        return any(is_instance(value, each) for each in cls)
    own = class_of(value)
    if isinstance(cls, ErrorClass):
        return isinstance(own, ErrorClass) and cls._key in [own._key, *own._bases]
    if isinstance(cls, EnumClass):
        return own is cls
    if isinstance(cls, ValueClass):
        return isinstance(value, Value) and cls._key in value._bases
    if isinstance(own, ErrorClass) and any(BUILT_IN.get(base) is cls for base in own._bases):
        return True
    return isinstance(value, cls) or (isinstance(value, Like) and isinstance(value._plain, cls))
