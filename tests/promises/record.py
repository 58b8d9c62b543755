"""The recorded promises, a file for each kind, and whether today's surface keeps them."""

from pathlib import Path

FOLDER = Path(__file__).parent


def line(name, parameters):
    return name if parameters is None else f"{name}({', '.join(parameters)})"


def parse(text):
    name, opened, inside = text.removesuffix(")").partition("(")
    return name, (inside.split(", ") if inside else []) if opened else None


def read(kind):
    path = FOLDER / f"{kind}.txt"
    return dict(map(parse, path.read_text().splitlines())) if path.exists() else {}


def write(kind, offered):
    (FOLDER / f"{kind}.txt").write_text("".join(f"{line(*each)}\n" for each in sorted(offered.items())))


def _takes_all_calls(now, then):
    def names(parameters):
        return [each.removesuffix("=") for each in parameters if each != "*"]

    def by_place(parameters):
        return names(parameters[: [*parameters, "*"].index("*")])

    def required(parameters):
        return {each for each in parameters if not each.endswith(("=", "*", "..."))}

    placed = [each for each in by_place(then) if each != "**"]
    in_place = by_place(now)[: len(placed)] == placed
    return in_place and set(names(then)) <= set(names(now)) and required(now) <= required(then)


def broken(promised, offered):
    """What a program written against the promises would miss."""
    for name, then in promised.items():
        if name not in offered:
            yield f"{line(name, then)} is gone"
        elif then is not None and (offered[name] is None or not _takes_all_calls(offered[name], then)):
            yield f"{line(name, then)} has become {line(name, offered[name])}"
