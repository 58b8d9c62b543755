"""Writes what a real Temporal keeps of today's workflow: `python -m tests.cluster.record_histories`.

Run it when the workflow gains a branch. It adds files, and leaves those of earlier versions alone.
"""

import asyncio
import json
from pathlib import Path

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

import ferrule
from ferrule.cluster.workflow import MAX_EVENTS, STRETCH, WAKE, WORKFLOW, Next, RunWorkflow
from tests.support.temporal import NAMESPACE, Temporal

FOLDER = Path(__file__).with_name("histories")
NAME = "recorded"
SCRIPTS = {
    # What each stretch of a scripted activity leaves, and how many signals arrive during it.
    "every-wait": [
        (ApplicationError("tried again"), 0),
        (Next(in_s=0), 0),
        (Next(in_s=0.1), 0),
        (Next(owned=True), 0),
        (Next(), 1),
        (Next(in_s=3600), 0),
        (Next(), 0),
    ],
    "continued-as-new": [(Next(in_s=0), 0)] * (MAX_EVENTS // 5),
}


def _without_paths(part):
    return {key: value for key, value in part.items() if key != "stackTrace"}


async def record(client, name, script):
    steps = iter(script)

    @activity.defn(name=STRETCH)
    async def stretch(key: int) -> Next:
        then, signals = next(steps, (Next(), 0))
        for _ in range(signals):
            await handle.signal(WAKE)
        if isinstance(then, Exception):
            raise then
        if then.in_s == 3600:
            asyncio.get_running_loop().call_later(1, asyncio.create_task, handle.signal(WAKE))
        return then

    handle = await client.start_workflow(WORKFLOW, 1, id=name, task_queue=name, start_signal=WAKE)
    options = {"workflows": [RunWorkflow], "activities": [stretch], "max_cached_workflows": 0}
    async with Worker(client, task_queue=name, build_id=NAME, debug_mode=True, **options):
        await handle.result()
    history = await client.get_workflow_handle(name, run_id=handle.result_run_id).fetch_history()
    if not (path := FOLDER / f"{ferrule.__version__}-{name}.json").exists():
        document = json.loads(history.to_json(), object_hook=_without_paths)
        path.write_text(json.dumps(document, separators=(",", ":")) + "\n")


async def main(address):
    client = await Client.connect(address, namespace=NAMESPACE, identity=NAME)
    for name, script in SCRIPTS.items():
        await record(client, name, script)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with Temporal() as temporal:
        asyncio.run(main(temporal.address))
