"""`skills …`: the skill library."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import exits, output
from ferrule.cli.asking import agreed, can_ask
from ferrule.cli.invocation import administer, command_line, open_runtime
from ferrule.cli.output import Line

if TYPE_CHECKING:
    from ferrule.runtime.admin.skills import SkillDetail, SkillInfo
    from ferrule.skills.library.importing import Imported
    from ferrule.skills.library.specification import Checked

app = typer.Typer()
skills = typer.Typer(help="Manage the skill library.")
app.add_typer(skills, name="skills")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Tag = Annotated[str, typer.Option("--tag", metavar="TAG", help="The skills that have this tag.")]
Linked = Annotated[bool, typer.Option("--link", help="Make links instead of copies.")]
_STYLES = {"failed": "red", "unreadable": "red", "clash": "yellow", "kept": "yellow", "differs": "yellow"}


@skills.command("list")
async def list_(
    query: Annotated[list[str] | None, typer.Argument(metavar="[QUERY]")] = None,
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="builtin, extension, custom or project.")
    ] = None,
    tag: Tag = "",
) -> None:
    """List the skills, or those with all the words of a query."""
    async with open_runtime() as runtime:
        found = await runtime.admin("skills.list", query=" ".join(query or ()), source=source, tag=tag)
        status = await runtime.admin("skills.status")
    rows = (((s.name, "bold"), _source(s), _tags(s) or "-", s.description) for s in found)
    headings = ("NAME", "SOURCE", "TAGS", "DESCRIPTION")
    output.result(found, output.table(headings, rows) if found else ["Nothing matches."])
    output.warn(problem.message for problem in status.problems)
    if not (query or source or tag or output.as_json() or any(s.source == "custom" for s in found)):
        output.note(f"Add your own with `ferrule skills import`, or put them in {status.custom_folder}")


@skills.command()
async def show(name: Name) -> None:
    """Print a skill's facts and its guide."""
    found = await administer("skills.show", name=name)
    output.result(found, _page(found))


@skills.command("import")
async def import_(
    source: Annotated[str, typer.Argument(metavar="PATH|URL")],
    link: Linked = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Take only these.")] = None,
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Give it another name.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace skills of the same name.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Keep skills of the same name.")] = False,
) -> int:
    """Add a markdown file, a skill's folder, a tree of them, a zip or a git repository."""
    if replace and skip:
        raise typer.BadParameter("give --replace or --skip, not both")
    arguments = {"source": source, "link": link, "only": only or (), "name": name}
    on_clash = "replace" if replace else "skip" if skip else "report"
    results = await administer("skills.import", **arguments, on_clash=on_clash)
    if can_ask():
        results = await _settle_clashes(results, arguments)
    output.result(
        results, output.table(("NAME", "STATUS", "FROM"), ((r.name, _status(r), r.origin) for r in results))
    )
    for each in results:
        output.warn(f"{each.name}: {warning}" for warning in each.warnings)
        if each.error:
            output.note([("error: ", "bold red"), each.error])
    counts = Counter(each.status for each in results)
    if counts["clash"]:
        output.note("Repeat this with --replace, --skip or --as NAME.")
    if counts["clash"] or counts["failed"] == len(results):
        return exits.BAD_INPUT
    return exits.FAILED if counts["failed"] else exits.DONE


@skills.command()
async def export(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    target: Annotated[str, typer.Argument(metavar="DIR|FILE.zip")],
    link: Linked = False,
) -> None:
    """Write skills to a folder or a zip. A name may be a glob."""
    written = await administer("skills.export", names=names, target=target, link=link)
    output.result(written, output.table(("NAME", "PATH"), ((each.name, each.path) for each in written)))


@skills.command()
async def scan(folder: Annotated[str | None, typer.Argument(metavar="[DIR]")] = None) -> None:
    """Find the skills that other agents have, or those under a folder."""
    found = await administer("skills.scan", folder=folder)
    rows = (((each.name, "bold"), _status(each), each.backend or "-", each.path) for each in found)
    headings = ("NAME", "STATUS", "BACKEND", "PATH")
    output.result(found, output.table(headings, rows) if found else ["No skills were found."])
    output.warn(each.error for each in found if each.error)
    if new := next((each for each in found if each.status == "new"), None):
        output.note(f"To add one: {command_line('skills', 'import', new.path)}")


@skills.command()
async def tag(
    name: Name,
    audience: Annotated[list[str] | None, typer.Option(metavar="TAGS", help="Who it is for: a,b")] = None,
    scenario: Annotated[list[str] | None, typer.Option(metavar="TAGS", help="When it applies: a,b")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Drop the tags that are not given.")] = False,
) -> None:
    """Set a skill's tags. Each kind that is given replaces what it had."""
    if not (audience or scenario or clear):
        raise typer.BadParameter("give --audience, --scenario or --clear")
    kinds = {"audience_tags": audience, "scenario_tags": scenario}
    given = {kind: _split(values) for kind, values in kinds.items() if values or clear}
    found = await administer("skills.tag", name=name, **given)
    output.result(found, [f"{found.name}: {_tags(found) or 'no tags'}"])


@skills.command()
async def materialize(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]")] = None,
    tag: Tag = "",
    workspace: Annotated[str | None, typer.Option(metavar="DIR", help="By default, the project.")] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Such as claude,codex or all. By default, agents,claude."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the links back: all, or those named.")] = False,
) -> None:
    """Link skills into a workspace, for other agents. A name may be a glob."""
    arguments = {"names": names or (), "tag": tag, "workspace": workspace, "backends": _split(backend)}
    links = await administer("skills.unmaterialize" if undo else "skills.materialize", **arguments)
    rows = ((link.name, _status(link), link.path) for link in links)
    output.result(links, output.table(("NAME", "STATUS", "PATH"), rows) if links else ["Nothing to undo."])
    kept = (link.path for link in links if link.status == "kept")
    output.warn(f"ferrule did not make {path}, and left it alone" for path in kept)


@skills.command()
async def check(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[NAME|PATH...]")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> int:
    """Lint skills against the Agent Skills specification; with none named, the whole library."""
    checked = await administer("skills.check", targets=targets or ())
    output.result(checked, _findings(checked))
    return exits.FAILED if any(each.errors or (strict and each.warnings) for each in checked) else exits.DONE


@skills.command()
async def remove(name: Name) -> None:
    """Delete a custom skill. Of a linked one, only the link goes."""
    removed = await administer("skills.remove", name=name)
    output.result(removed, [f"Removed {removed.name}.", *(f"Unlinked {path}" for path in removed.unlinked)])


async def _settle_clashes(results: list[Imported], arguments: dict[str, Any]) -> list[Imported]:
    from dataclasses import replace

    clashes = [each for each in results if each.status == "clash"]
    wanted = [each.name for each in clashes if await agreed(f"Replace {each.name} with {each.origin}?")]
    settled = {each.origin: replace(each, status="skipped", error=None) for each in clashes}
    if wanted:
        chosen = {} if arguments["name"] else {"only": wanted}
        again = await administer("skills.import", **arguments | chosen, on_clash="replace")
        settled |= {each.origin: each for each in again}
    return [settled.get(each.origin, each) for each in results]


def _split(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _status(entry: Any) -> tuple[str, str]:
    return entry.status, _STYLES.get(entry.status, "")


def _source(skill: SkillInfo) -> str:
    notes = (skill.extension, skill.auto_inject and "auto", skill.overrides and f"over {skill.overrides}")
    listed = ", ".join(note for note in notes if note)
    return f"{skill.source} ({listed})" if listed else skill.source


def _tags(skill: SkillInfo) -> str:
    return ", ".join(skill.audience_tags + skill.scenario_tags)


def _page(skill: SkillDetail) -> Iterator[Line]:
    yield [(skill.name, "bold"), f": {skill.description}"]
    facts = {
        "source": _source(skill),
        "path": skill.path,
        "linked to": skill.linked_to,
        "audience": ", ".join(skill.audience_tags),
        "scenario": ", ".join(skill.scenario_tags),
        "allowed tools": skill.allowed_tools is not None and (", ".join(skill.allowed_tools) or "none"),
        "user-invocable": not skill.user_invocable and "no",
        "arguments": skill.argument_hint,
        "files": ", ".join(skill.files[1:]),
    }
    yield from (f"  {label}: {value}" for label, value in facts.items() if value)
    for warning in skill.warnings:
        yield [("warning: ", "yellow"), warning]
    yield from ("", *skill.body.split("\n"))


def _findings(checked: list[Checked]) -> Iterator[Line]:
    for each in checked:
        if each.errors or each.warnings:
            yield [(each.path, "bold")]
        for error in each.errors:
            yield [("  error: ", "red"), error]
        for warning in each.warnings:
            yield [("  warning: ", "yellow"), warning]
    failing, warned = sum(bool(each.errors) for each in checked), sum(bool(each.warnings) for each in checked)
    yield f"{len(checked):,} checked, {failing:,} with errors, {warned:,} with warnings."
