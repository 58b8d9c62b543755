"""What this version offers, by kind: each name with its parameters, or with None if it takes none.

Parameters are written as in Python, without types or values: `run_id=` may be left out, and those after
`*` go by name. A command's arguments and flags, a tool's properties and a route's query are written so too.
"""

import dataclasses
import inspect
import re
import tempfile
import typing
from importlib import import_module

import ferrule

MODULES = ("ferrule", "ferrule.mcp", "ferrule.testing", "ferrule.tools")
# Members that ferrule's own layers use. They have no underscore, and are no promise.
INTERNAL = {
    "": "from_fields to_fields as_text native wire carry_out opening",
    "EventQuery": "select",
    "MethodSummarizer": "plan",
    "ModelRequest": "on_lost",
    "Principal": "as_stored_in covers patterns stored",
    "RunHandle": "follow on_open",
    "Runtime": "admin_operation client_named entry_for for_call gate load members options retrieval target",
    "Summary": "TASK_CHARS",
    "TokenBudgetSummarizer": "plan",
    "ToolBindings": "in_process",
}
_LINKED = r"/(|sign-in|mcp|assistants|open-capabilities|settings/\w+)|/(runs|approvals)/\{\w+\}"
# Users are given these, and never make one.
GIVEN = "Approval Replay RunHandle ToolProxy Turn MCPTool MemoryClient Waiting AwaitingApproval"


def _of_callable(function, *, bound=False):
    if function is ferrule.tool:  # only its overloads name its keywords
        function = typing.get_overloads(function)[-1]
    written, kinds = [], inspect.Parameter
    for each in list(inspect.signature(function).parameters.values())[bound:]:
        if each.kind is kinds.VAR_KEYWORD:
            written.append("**")
        elif each.kind is kinds.VAR_POSITIONAL:
            written += ["...", "*"]
        elif not each.name.startswith("_"):
            written += ["*"] * (each.kind is kinds.KEYWORD_ONLY and "*" not in written)
            written.append(each.name + "=" * (each.default is not kinds.empty))
    return written


def _of_schema(schema):
    names = [name + "=" * (name not in schema.get("required", ())) for name in schema.get("properties", {})]
    return ["*", *names] if names else []


def _members(cls):
    """Those of a public base are listed under that base."""
    public = [getattr(ferrule, name) for name in ferrule.__all__]
    inherited = {each for base in cls.__mro__[1:] if any(base is p for p in public) for each in base.__mro__}
    internal = f"{INTERNAL['']} {INTERNAL.get(cls.__name__, '')} model_config model_post_init".split()
    for owner in cls.__mro__:
        if owner.__module__.startswith("ferrule.") and owner not in inherited:
            for name in [*vars(owner), *vars(owner).get("__annotations__", ())]:
                if not name.startswith("_") and name not in internal:
                    yield name, inspect.getattr_static(cls, name, None)


def _of_class(path, cls):
    made = cls.__name__ not in GIVEN.split() and not issubclass(cls, BaseException)
    own = getattr(cls.__init__, "__module__", "").startswith("ferrule.") or hasattr(cls, "model_fields")
    if issubclass(cls, ferrule.Agent):  # its `__new__` takes anything
        yield path, _of_callable(cls.__init__, bound=True)
    else:
        yield path, _of_callable(cls) if made and own and not getattr(cls, "_is_protocol", False) else None
    for base in cls.__mro__[1:-1]:
        if (base.__module__ == "builtins" and base is not BaseException) or base.__name__ in ferrule.__all__:
            yield f"{path} is {base.__name__}", None
    for name, member in _members(cls):
        if isinstance(member, classmethod | staticmethod):
            yield f"{path}.{name}", _of_callable(getattr(cls, name))
        else:
            yield f"{path}.{name}", _of_callable(member, bound=True) if inspect.isfunction(member) else None


def python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if module is not ferrule and name in ferrule.__all__:
                yield path, None
            elif inspect.isclass(value):
                yield from _of_class(path, value)
            else:
                yield path, _of_callable(value) if inspect.isfunction(value) else None


def commands(path="ferrule", command=None):
    from ferrule.cli.app import _command

    command, arguments, flags = command or _command(), [], []
    for each in command.params:
        if each.param_type_name == "argument":
            arguments.append(f"ARG{len(arguments) + 1}" + "=" * (not each.required))
        elif each.expose_value or path == "ferrule":
            flags += [flag + "=" * (not each.required) for flag in (*each.opts, *each.secondary_opts)]
    yield path, [*arguments, *["*"] * bool(flags), *flags]
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def routes():
    from ferrule.bindings.remote import CALL_PATH
    from ferrule.runtime.server_settings import FRONTS
    from ferrule.server.app import METRICS
    from ferrule.server.console.pages import page_routes
    from ferrule.server.probes import PROBES
    from ferrule.server.rest.routes import ROUTES

    yield from ((f"POST {path}", None) for path in (FRONTS["mcp"], FRONTS["mcp-agent"], CALL_PATH))
    yield from ((f"GET {path}", None) for path in (*PROBES, METRICS))
    for route in ROUTES:
        yield f"{route.method} {route.path}", route.query and _of_schema(route.query.model_json_schema())
    # Of the console, the pages that people link to. Its forms are its own affair.
    for route in page_routes():
        path = re.sub(r"\(\?P<(\w+)>[^)]*\)", r"{\1}", route.pattern.pattern).replace("\\", "")
        if route.method == "GET" and re.fullmatch(_LINKED, path):
            yield f"GET {path}", None


def _operations():
    from ferrule.runtime.access.builtin import builtin_operations
    from ferrule.runtime.admin import admin_operations

    with (
        tempfile.TemporaryDirectory() as folder,
        ferrule.Runtime(home=f"{folder}/home", database="", project=folder) as runtime,
    ):
        built_in = [each for mode in builtin_operations(runtime).values() for each in mode.values()]
        return [*runtime.catalog, *built_in, *admin_operations(runtime.gate)]


def operations():
    for each in _operations():
        yield each.name, _of_schema(each.signature.input_schema)


def stored_types():
    """The journal names a value's class by its module, so a class that moves must still be found there."""
    from ferrule.core.codec import Portable, type_key

    found = set()

    def walk(hint):
        for each in typing.get_args(hint):
            walk(each)
        if inspect.isclass(hint) and hint.__module__.startswith("ferrule.") and hint not in found:
            found.add(hint)
            if hasattr(hint, "model_fields"):
                walk(tuple[tuple(field.annotation for field in hint.model_fields.values())])
            elif dataclasses.is_dataclass(hint):
                walk(tuple[tuple(typing.get_type_hints(hint).values())])

    for each in _operations():
        if each.scope != "admin":
            walk(typing.get_type_hints(inspect.unwrap(each.handler)).get("return"))
    for name in ferrule.__all__:
        if inspect.isclass(value := getattr(ferrule, name)) and issubclass(value, Portable):
            found.add(value)
    return ((type_key(each), None) for each in found)


KINDS = {each.__name__: each for each in (python, commands, routes, operations, stored_types)}
