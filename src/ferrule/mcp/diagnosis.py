"""Says why a server could not be used, and what to try."""

from __future__ import annotations

import os
import re
import shlex

import httpx2
import mcp_types as types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from ferrule.mcp.exchange import Exchange
from ferrule.mcp.failures import Code
from ferrule.mcp.servers import Remote, Server, Stdio

Diagnosis = tuple[Code, str, str]
"""A code, the problem and a hint."""

_INSTALLED_WITH = {"npx": "Node.js", "node": "Node.js", "uvx": "uv", "uv": "uv", "docker": "Docker"}
_NOT_MCP = "Check that this is an MCP server, and that it is up to date."
_SDK_ADVICE = re.compile(r"(?:\. (?:If|To|Pre-register) |, or set )[^.]*ServerSettings.*")


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def never_left(error: BaseException) -> bool:
    """Whether an HTTP request failed before any of it was sent."""
    unsent = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout
    return isinstance(error, unsent) or isinstance(error.__cause__, unsent)


def is_garbled(error: BaseException) -> bool:
    """Whether something came back that is not an answer. The SDK reports that as if the server had."""
    if not isinstance(error, MCPError):
        return True
    ours = ("Unexpected content type", "server answered a request with", "Failed to parse", "Redirect to")
    return error.code in (types.PARSE_ERROR, types.INVALID_REQUEST) and error.message.startswith(ours)


def of_launch(program: Stdio, error: OSError) -> Diagnosis:
    command = program.command
    if program.cwd and not os.path.isdir(os.path.expanduser(program.cwd)):
        return Code.COMMAND_START_FAILED, f"its folder {program.cwd} does not exist", "Correct its cwd."
    if isinstance(error, FileNotFoundError):
        hint = f"Install {_INSTALLED_WITH.get(command, 'it')}, or give the command's full path."
        if " " in command.strip():
            hint = "The command is the program alone; put its arguments in args."
        return Code.COMMAND_NOT_FOUND, f"the command {command} was not found", hint
    if isinstance(error, PermissionError):
        hint = "Make it executable with chmod +x, or start it through its interpreter."
        return Code.COMMAND_PERMISSION_DENIED, f"{command} may not be run", hint
    hint = "Check that it is a program for this machine, or a script that starts with #!."
    return Code.COMMAND_START_FAILED, f"{command} could not be started: {error.strerror}", hint


def of_timeout(server: Server) -> Diagnosis:
    hint = "Check the URL, and that the server is up."
    if isinstance(server.transport, Stdio):
        hint = "Check that the command speaks MCP on stdio. If it first downloads a package, try again."
    return Code.TIMEOUT, f"it did not answer within {server.connect_timeout_s:g} s", hint


def of_error(server: Server, error: BaseException, exchange: Exchange) -> Diagnosis:
    transport = server.transport
    if isinstance(transport, Remote) and (found := _of_http(server, transport, error, exchange.status)):
        return found
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return Code.PROTOCOL_ERROR, f"its answer is not valid MCP ({where}: {first['msg']})", _NOT_MCP
    if isinstance(error, ConnectionClosedError):
        return Code.CONNECTION_FAILED, "the connection was closed", "Look at the server's own log."
    if is_garbled(error):
        return Code.PROTOCOL_ERROR, f"its answer is not valid MCP ({error!s:.200})", _NOT_MCP
    assert isinstance(error, MCPError)
    problem = f"it answered with error {error.code}: {error.message:.500}"
    return Code.RPC_ERROR, problem, "Check the server's own settings and log."


def of_oauth(error: OAuthError) -> str:
    """The SDK's words, without its advice on settings that only its own callers have."""
    said = _SDK_ADVICE.sub("", str(error))
    if isinstance(error, PreRegistrationRequiredError):
        # A server that only takes fixed tokens ends here too, since its endpoints are guessed.
        said += ". Register a client and give its id (--client-id, or oauth_client_id in code), "
        said += "or give the server an Authorization header if it takes a fixed token"
    return said


def _of_http(server: Server, remote: Remote, error: BaseException, status: int | None) -> Diagnosis | None:
    login = f"Log in with `ferrule mcp login {server.name}`, or give it an Authorization header."
    if (
        isinstance(error, AuthorizationRequiredError)
        and error.challenge
        and error.challenge.insufficient_scope
    ):
        # A plain login would ask for the same scopes again.
        scopes = " ".join(error.challenge.scopes)[:500] or "SCOPES"
        hint = f"Grant them with `{shlex.join(['ferrule', 'mcp', 'login', server.name, '--scope', scopes])}`."
        return Code.HTTP_ERROR, f"{remote.shown} needs more scopes than were granted", hint
    if isinstance(error, AuthorizationRequiredError) or (status == 401 and not isinstance(error, OAuthError)):
        hint = "Check the credentials in its headers." if remote.has_credentials else login
        return Code.HTTP_ERROR, f"{remote.shown} needs authorization (HTTP {status or 401})", hint
    if isinstance(error, OAuthError):
        return Code.HTTP_ERROR, f"authorization failed: {of_oauth(error)}", login
    network = error if isinstance(error, httpx2.RequestError | httpx2.InvalidURL) else error.__cause__
    if isinstance(network, httpx2.RequestError | httpx2.InvalidURL):
        problem = f"{remote.shown} could not be reached ({str(network) or type(network).__name__})"
        return Code.CONNECTION_FAILED, problem, "Check the URL, and that the server is up."
    if status is None or status < 300:
        return None
    other = "sse" if remote.type == "http" else "http"
    hint = "Check its headers." if status == 403 else f"Check the URL's path, or try the type {other}."
    if status == 429 or status >= 500:
        hint = "The server is in trouble; try again later."
    return Code.HTTP_ERROR, f"{remote.shown} answered HTTP {status}", str(error) if status < 400 else hint
