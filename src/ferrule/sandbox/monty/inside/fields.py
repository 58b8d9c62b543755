# mypy: ignore-errors
# ruff: noqa: F821
"""Handles and their fields. Monty has no hook on attributes, so each use of one is rewritten to come here.

A field's value is an ordinary list, dict or record. What differs from its shadow is sent before the next
request and at the end of the cell, so a change through any alias is seen.
"""

LARGE = 100
COPIES = []
LATEST = {}
ASSIGNED = []
FROZEN = []
"""Lists and dicts within ferrule's own values, where a change could reach nothing."""


class Handle:
    def __init__(self, ref, title):
        self._ref, self._title, self._methods = ref, title, {}

    def __repr__(self):
        return f"<{self._title} object; doc() describes it>"


class Copy:
    def __init__(self, key, value, data):
        self.key, self.value, self.seen = key, value, STATE.answers
        self.remember(data)

    def remember(self, data):
        self.shadow, self.data = decode(data), encode(self.value)


def check_public(handle, name):
    if name[:1] == "_" or len(name) > 1000:
        raise AttributeError(f"{handle._title!r} object has no attribute {name[:1000]!r}")


def view(owner, name):
    """What `owner.name` should be read from."""
    if isinstance(owner, Handle):
        check_public(owner, name)
        send_assignments()
        mode = owner._methods.get(name)
        setattr(owner, name, method(owner._ref, name, mode) if mode else read_field((owner._ref, name)))
    elif isinstance(owner, Like) and not hasattr(owner, name):
        if isinstance(owner, Value) and (found := local("attribute", owner._data, name)):
            setattr(owner, name, decode(found[0]))
            if owner._plain is None and isinstance(getattr(owner, name), (list, dict)):
                FROZEN.append((Copy(name, getattr(owner, name), found[0]), found[0]))
        elif owner._plain is not None:
            return owner._plain
    elif type(owner) is type(asyncio):  # Each import makes a new module object, so it is known by its names.
        if hasattr(owner, "gather") and hasattr(ASYNCIO, name):
            return ASYNCIO
        if hasattr(owner, "timezone") and name == "UTC":
            return STATE
    return owner


def target(owner, name):
    """What `owner.name` should be assigned on."""
    if isinstance(owner, Handle):
        check_public(owner, name)
        send_assignments()
        ASSIGNED.append((owner, name))
    elif isinstance(owner, (Row, Like)):
        raise AttributeError(f"{name} cannot be assigned: this value does not change")
    elif isinstance(owner, Record):
        check_field(owner, name, AttributeError)
        if name not in owner._held:
            owner._held.append(name)
    return owner


def send_assignments():
    if ASSIGNED:
        owner, name = ASSIGNED.pop()
        key, value = (owner._ref, name), getattr(owner, name)
        settle()
        latest = LATEST.get(key)
        # `self.items += [1]` has sent its change already.
        if latest is None or latest.value is not value or latest.seen != STATE.answers:
            data = encode(value)
            ask("set", key[0], name, [data])
            STATE.answers += 1
            release(key)
            watch(key, value, local("copy", data))


def release(key):
    """The field's old values are now the code's own."""
    COPIES[:] = [copy for copy in COPIES if copy.key != key]
    LATEST.pop(key, None)


def watch(key, value, data):
    LATEST.pop(key, None)
    if isinstance(value, (list, dict, set, tuple, collections.deque, Record)):
        LATEST[key] = Copy(key, value, data)
        COPIES.append(LATEST[key])


def read_field(key):
    latest = LATEST.get(key)
    # Otherwise a loop of `self.rows.append(row)` would fetch all the rows again for each one.
    fresh = latest is not None and latest.seen == STATE.answers
    if fresh and isinstance(latest.shadow, (list, dict, set)) and len(latest.shadow) > LARGE:
        return latest.value
    data = ask("get", key[0], key[1])
    value = decode(data)
    if latest is not None and value == latest.shadow and encode(value) == latest.data:
        latest.seen = STATE.answers
        return latest.value
    watch(key, value, data)
    return value


def settle():
    check_running()
    send_assignments()
    for copy, data in FROZEN:
        if copy.value != copy.shadow:
            refill(copy.value, decode(data))
            raise TypeError(f"{copy.key} cannot be changed in place; use a method of the tool that gave it")
    for copy in [copy for copy in COPIES if copy.value != copy.shadow]:
        current = copy.seen == STATE.answers
        try:
            data = encode(copy.value)
            if data != copy.data:
                result(_host("change", copy.key[0], copy.key[1], copy.data, data, current))
                copy.remember(local("copy", data))
                STATE.answers += 1
                copy.seen = STATE.answers if current else copy.seen
        except Exception:
            # The next read shows what the host has, and the same refusal does not come twice.
            refill(copy.value, decode(local("copy", copy.data)))
            copy.seen = -1
            raise


def refill(value, contents):
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            refill(item, contents[index])
    elif isinstance(value, Record):
        value._held = contents._held
        for name, item in fields_of(contents).items():
            setattr(value, name, item)
    elif isinstance(value, (dict, set)):
        value.clear()
        value.update(contents)
    elif isinstance(value, (list, collections.deque)):
        value.clear()
        value.extend(contents)


def delete_attribute(owner, name):
    if not isinstance(owner, Handle):
        raise AttributeError(f"{name} cannot be deleted here; assign to it instead")
    check_public(owner, name)
    ask("delete", owner._ref, name)
    release((owner._ref, name))


def delete_item(owner, key):
    if isinstance(owner, dict):
        owner.pop(key)
    elif isinstance(key, slice):
        doomed = set(list(range(len(owner)))[key])
        owner[:] = [item for index, item in enumerate(owner) if index not in doomed]
    else:
        owner.pop(key)


def get_attribute(owner, name, *default):
    try:
        return getattr(view(owner, name), name)
    except AttributeError:
        if default:
            return default[0]
        raise


def set_attribute(owner, name, value):
    setattr(target(owner, name), name, value)
    send_assignments()
