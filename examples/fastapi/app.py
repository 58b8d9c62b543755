"""An expenses service. Any number of processes may serve it from one home.

    export DESK_CLERKS=acme:$(openssl rand -hex 16) DESK_APPROVERS=acme:finance:$(openssl rand -hex 16)
    uvicorn app:app --workers 2

Each variable is a list, with commas between its entries. A token is sent as `Authorization: Bearer TOKEN`.
"""

import asyncio
import os
import secrets
import sys
import tomllib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path as Folder
from typing import Annotated, Any

from desk import Desk, scripted_model
from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

import ferrule

MIN_TOKEN_LENGTH = 16
SHUTDOWN_GRACE_S = 10
STATUS_OF = {ferrule.NotFound: 404, ferrule.Conflict: 409, ferrule.InvalidCall: 422}


@dataclass(frozen=True)
class User:
    tenant: str
    approver: str | None
    """Their name, if they may decide on payments."""


def read_users() -> dict[str, User]:
    """Stands in for the application's own sign-in. There is no default token."""
    users = {}
    for variable, form in ("DESK_CLERKS", "TENANT:TOKEN"), ("DESK_APPROVERS", "TENANT:NAME:TOKEN"):
        for entry in os.environ.get(variable, "").split(","):
            *who, token = entry.strip().split(":")
            if len(who) != form.count(":") or not all(who) or len(token) < MIN_TOKEN_LENGTH or token in users:
                raise ferrule.ConfigError(
                    f"set {variable} to {form}, with unique tokens of {MIN_TOKEN_LENGTH} characters or more"
                )
            users[token] = User(who[0], who[1] if len(who) > 1 else None)
    return users


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.users = read_users()
    project, model = Folder(__file__).parent, None
    settings = tomllib.loads((project / "ferrule.toml").read_text("utf-8-sig"))
    if not (settings.get("model") or os.environ.get("FERRULE_MODEL")):
        print("No model is configured, so a scripted model stands in.", file=sys.stderr)
        model = scripted_model()
    async with ferrule.Runtime(project=project, model=model) as runtime:
        app.state.runtime = runtime
        runtime.carry_on()
        yield
        await runtime.aclose(SHUTDOWN_GRACE_S)


app = FastAPI(title="Expenses", lifespan=lifespan)


async def signed_in(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
) -> User:
    for token, user in request.app.state.users.items():
        if secrets.compare_digest(token.encode(), bearer.credentials.encode()):
            return user
    raise HTTPException(401, "unknown token", {"WWW-Authenticate": "Bearer"})


async def may_approve(user: Annotated[User, Depends(signed_in)]) -> User:
    if user.approver is None:
        raise HTTPException(403, "only an approver may do this")
    return user


Clerk = Annotated[User, Depends(signed_in)]
Approver = Annotated[User, Depends(may_approve)]
ClaimId = Annotated[str, Path(pattern=r"^[\w-]{1,100}$")]
Patience = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the outcome.")]


class Claim(BaseModel):
    text: str = Field(max_length=10_000)


class Decision(BaseModel):
    approve: bool
    reason: str = Field("", max_length=1000)


@app.put("/claims/{id}")
async def submit(id: ClaimId, claim: Claim, user: Clerk, response: Response, wait: Patience = 10) -> Any:
    """Safe to repeat: the same id finds the same run, whichever process started it."""
    run = await ferrule.start(
        Desk, "settle", {"claim": claim.text}, run_id=id, tenant=user.tenant, max_cost=1
    )
    # However the run ends or stops, the journal has it, and the answer is read from there.
    with suppress(Exception):
        await asyncio.wait_for(run.result(wait=False), wait)
    return await look_up(id, user, response)


@app.get("/claims/{id}")
async def look_up(id: ClaimId, user: Clerk, response: Response) -> Any:
    run = (await app.state.runtime.show(id, tenant=user.tenant, limit=1)).run
    waits_for = app.state.runtime.handle(id, tenant=user.tenant).approvals
    response.status_code = 200 if run.status in ("completed", "failed", "cancelled") else 202
    return {"id": id, "status": run.status, "result": run.result, "approvals": list(map(shown, waits_for))}


@app.get("/approvals")
async def approvals(user: Approver) -> Any:
    return [shown(each) for each in await own_approvals(user)]


@app.post("/approvals/{id}")
async def decide(id: str, decision: Decision, user: Approver) -> Any:
    """This only records the decision. `carry_on` resumes the run, in one of the processes."""
    if id not in (each.id for each in await own_approvals(user)):
        raise HTTPException(404, "nothing waits under that id")
    if decision.approve:
        return shown(await ferrule.approve(id, tenant=user.tenant, by=user.approver))
    return shown(await ferrule.reject(id, decision.reason, tenant=user.tenant, by=user.approver))


async def own_approvals(user: User) -> list[ferrule.Approval]:
    """Other projects may share the home, and theirs are not this service's to decide."""
    waiting = await ferrule.approvals(tenant=user.tenant, limit=100_000)
    return [each for each in waiting if each.project == str(app.state.runtime.project.root)]


def shown(approval: ferrule.Approval) -> dict[str, Any]:
    names = ("id", "kind", "run_id", "tool", "arguments", "status", "decided_by")
    return {name: getattr(approval, name) for name in names}


@app.exception_handler(ferrule.FerruleError)
async def refuse(request: Request, error: ferrule.FerruleError) -> JSONResponse:
    status = next((status for kind, status in STATUS_OF.items() if isinstance(error, kind)), 503)
    return JSONResponse({"detail": str(error) if status in (409, 422) else type(error).__name__}, status)
