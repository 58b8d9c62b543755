"""`serve`: the project's catalog, for any MCP or HTTP client."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import invocation, output
from ferrule.cli.output import Line
from ferrule.cli.run import Model
from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.runtime.project import Project
    from ferrule.runtime.runtime import Runtime
    from ferrule.runtime.server_settings import ServerSettings
    from ferrule.server.app import App

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[
        int | None, typer.Option(metavar="N", help="8765 unless set; 0 takes a free one.")
    ] = None,
    host: Annotated[str | None, typer.Option(metavar="ADDRESS", help="127.0.0.1 unless set.")] = None,
    enable: Annotated[
        list[str] | None, typer.Option(metavar="FRONT", help="Beyond loopback, only these are served.")
    ] = None,
    disable: Annotated[list[str] | None, typer.Option(metavar="FRONT", help="Leave a front off.")] = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Speak MCP to one client on stdin and stdout.")
    ] = False,
    companion: Annotated[
        str | None, typer.Option(metavar="NAME", help="The companion that a --stdio client acts as.")
    ] = None,
    model: Model = None,
) -> Any:
    """Serve the project's tools over MCP and REST, with a console."""
    from ferrule.core.extras import require
    from ferrule.runtime.project import find_project

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    if stdio:
        if port is not None or host or enable or disable or output.as_json():
            raise ConfigError("--stdio takes no --port, --host, --enable, --disable or --json")
        require("mcp", "ferrule serve --stdio")
        return _serve_stdio(model, companion)
    if companion is not None:
        raise ConfigError("--companion goes with --stdio; over HTTP, the token says who is calling")
    require("server", "ferrule serve")
    project = find_project(invocation.project)
    settings = _chosen(project.server, host, port, enable or [], disable or [])
    import uvloop

    return uvloop.run(_serve(project, settings, model))


def _chosen(
    settings: ServerSettings, host: str | None, port: int | None, enable: list[str], disable: list[str]
) -> ServerSettings:
    from ferrule.runtime.server_settings import check_setting

    on, off = ({name.strip() for each in given for name in each.split(",")} for given in (enable, disable))
    if both := on & off:
        raise ConfigError(f"{min(both)} is given to both --enable and --disable")
    fronts = {**settings.fronts, **dict.fromkeys(on, True), **dict.fromkeys(off, False)}
    given = {"host": host, "port": port, "fronts": fronts}
    return replace(
        settings, **{key: check_setting(key, value) for key, value in given.items() if value is not None}
    )


async def _serve_stdio(model: str | None, companion: str | None) -> None:
    from ferrule.runtime.runtime import Runtime
    from ferrule.server.mcp.pipes import Pipes
    from ferrule.server.mcp.stdio import serve_stdio

    with closing(Pipes()) as pipes:
        chosen = Runtime(project=invocation.project, model=model, front="mcp", tenant=invocation.tenant)
        async with chosen as runtime:
            await _join_cluster(runtime, lambda: False)
            await serve_stdio(runtime, pipes, companion)


async def _serve(project: Project, settings: ServerSettings, model: str | None) -> None:
    from ferrule.runtime.runtime import Runtime
    from ferrule.server import listener
    from ferrule.server.app import App
    from ferrule.server.console.preparing import prepare

    with listener.listen(settings) as listening:
        async with Runtime(project=project, model=model, front="serve") as runtime:
            if model is not None:
                runtime.gate.model()  # so that a misspelt name stops the start, and not a run
            served, stop = App(runtime, settings), asyncio.Event()

            url = listener.address_of(listening)
            link = await _sign_in_link(served, url) if settings.serves("console") else None
            await _join_cluster(runtime, stop.is_set)

            def ready() -> None:
                listener.calm_collector()
                stop_on_signals(stop, settings.grace_s)
                _announce(served, url, link)
                if link and not output.as_json():  # a person has been asked to open it
                    chores.append(asyncio.create_task(prepare(runtime)))

            chores: list[asyncio.Task[None]] = []
            try:
                await listener.serve(served, listening, stop, ready)
            finally:
                for each in chores:
                    each.cancel()


async def _sign_in_link(served: App, url: str) -> str:
    from ferrule.runtime.admin.console import note_address

    await note_address(served.runtime.gate, url)
    return str((await served.runtime.admin("console.link", tenant=invocation.tenant)).url)


async def _join_cluster(runtime: Runtime, stopping: Callable[[], bool]) -> None:
    from ferrule.cluster.settings import from_environment

    if settings := from_environment():
        from ferrule.cluster.serving import hand_runs_over

        await hand_runs_over(runtime, settings, stopping)


def stop_on_signals(stop: asyncio.Event, grace_s: float) -> None:
    loop, received = asyncio.get_running_loop(), []

    def wind_down() -> None:
        output.note(f"Stopping. Work in progress has {grace_s:g} s to finish; Ctrl-C again stops at once.")
        stop.set()

    # Not the loop's own handler, which never runs while user code holds the loop.
    def handle(number: int, frame: object) -> None:
        received.append(number)
        if len(received) > 1:
            os._exit(128 + number)  # to the journal this is a crash, which it is built for
        loop.call_soon_threadsafe(wind_down)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)


def _announce(served: App, url: str, link: str | None) -> None:
    from ferrule.runtime.server_settings import FRONTS

    fronts = {name: url + FRONTS[name] for name in served.fronts}
    facts = {"url": url, "fronts": fronts, "sign_in": link, "pid": os.getpid()}
    output.result(facts, _banner(served, url, fronts, link))


def _banner(served: App, url: str, fronts: dict[str, str], link: str | None) -> Iterator[Line]:
    root = str(served.runtime.project.root)
    yield [f"Serving {root} at ", (url, "bold")]
    for name, address in fronts.items():
        yield f"  {name:<10} {address}"
    if served.runtime.gate.placement:
        yield "Runs are handed to Temporal, for `ferrule worker` to carry out."
    if not served.settings.loopback:
        yield f"Other machines reach it on {served.settings.host}, in plain HTTP: put TLS in front."
    yield "Clients send `Authorization: Bearer TOKEN`. To make a token:"
    yield f"  {invocation.command_line('token', 'create', within=root)}"
    if link:
        again = invocation.command_line("console", "link", within=root)
        yield f"Open the console. This link signs one browser in, and `{again}` prints another:"
        yield ["  ", (link, "bold")]
