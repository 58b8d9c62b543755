# mypy: ignore-errors
# ruff: noqa: F821
"""Requests, awaiting, and the start and end of a cell. `_host` is the one way out."""


class State:
    ended = False
    answers = 0
    """While this stands still, no call can have changed a field on the host."""
    UTC = datetime.timezone.utc


STATE = State()
UNSTARTED = {}
METHODS = {}
TASKS = []


def check_running():
    if STATE.ended:
        raise BaseException("the cell has ended")


def result(answer):
    if answer[1]:
        raise host_error(*answer[1])
    return answer[0]


def local(name, *args):
    return result(_host("local", name, *args))


def ask(action, ref="", name="", args=(), kwargs=None):
    settle()
    return result(_host("ask", action, ref, name, list(args), kwargs or {}))


class Call:
    """Like any coroutine, it does nothing until it is awaited."""

    def __init__(self, request):
        self.request = request
        UNSTARTED[id(self)] = self

    def __repr__(self):
        return f"<coroutine {self.request[1]}(); await it>"


def method(ref, name, mode):
    def call(*args, **kwargs):
        request = (ref, name, encode(list(args)), {key: encode(item) for key, item in kwargs.items()})
        if mode == "async":
            return Call(request)
        try:
            return decode(ask("call", *request))
        finally:
            STATE.answers += 1

    if (ref, name) not in METHODS:
        METHODS[ref, name] = refer(call, {"$": "function", "ref": ref, "name": name, "mode": mode})
    return METHODS[ref, name]


def is_awaitable(value):
    return isinstance(value, (Call, asyncio.Task)) or type(value).__name__ in ("coroutine", "Future")


async def awaited(value):
    """A sync method has had its effect by the time its result is awaited, so that must not fail."""
    if not isinstance(value, Call):
        return await value if is_awaitable(value) else value
    if UNSTARTED.pop(id(value), None) is None:
        raise RuntimeError(f"this call of {value.request[1]}() has already been awaited")
    settle()
    answer = await _host("start", "call", *value.request)
    STATE.answers += 1
    return decode(result(answer))


async def outcome_of(value):
    try:
        return await awaited(value)
    except Exception as error:
        return error


class Asyncio:
    def gather(self, *values, return_exceptions=False):
        return asyncio.gather(*[(outcome_of if return_exceptions else awaited)(value) for value in values])

    def run(self, value):
        return asyncio.run(awaited(value))

    def create_task(self, value, name=None):
        TASKS.append(asyncio.create_task(awaited(value)))
        return TASKS[-1]

    def ensure_future(self, value):
        return self.create_task(value)


ASYNCIO = Asyncio()


def catches(error, cls):
    check_running()
    return is_instance(error, cls)


def return_result(result=None, **fields):
    if fields and result is not None:
        raise TypeError("return_result() takes one value, or its fields by keyword, but not both")
    data = encode(fields or result)
    settle()
    local("returned", data)
    STATE.ended = True
    check_running()


def show(*values):
    ask("show", args=encode(list(values)))


def doc(*objects, **options):
    subjects = [class_of(each) if isinstance(each, (Record, Member)) else each for each in objects]
    return ask("doc", args=encode(subjects), kwargs=encode(options))


def display(value):
    if value is not None:
        print(value if isinstance(value, str) else repr(value))


def length(value):
    return len(list(value) if isinstance(value, (Row, EnumClass)) else plain(value))


ABSENT = []
OWN = {
    "type": (type, lambda *args: class_of(args[0]) if len(args) == 1 else type(*args)),
    "isinstance": (isinstance, is_instance),
    "len": (len, length),
    "bool": (bool, lambda value=False: bool(truth(value))),
    "getattr": (getattr, get_attribute),
    "hasattr": (hasattr, lambda owner, name: get_attribute(owner, name, ABSENT) is not ABSENT),
    "setattr": (setattr, set_attribute),
}


def own(function, name):
    """The version of a built-in function that knows the stand-ins, unless the code has its own."""
    return OWN[name][1] if function is OWN[name][0] else function


def begin():
    STATE.ended = False
    STATE.answers += 1


def finish():
    """The calls that were never awaited, and the unfinished tasks."""
    names, left = [call.request[1] for call in UNSTARTED.values()], [t for t in TASKS if not t.done()]
    for collection in (UNSTARTED, TASKS, ASSIGNED):
        collection.clear()
    STATE.ended = True
    return [names, len(left)]


def true_name(kind, message):
    """The name of the class that an uncaught error stands for."""
    for error, cls in reversed(list(ERRORS.values())):
        if type(error).__name__ == kind and message in (str(error), *error.args):
            return cls.__name__
    return kind
