"""The client that the conformance suite drives. It uses ferrule as a program would, and plays the person."""

import asyncio
import json
import os
import sys
import tempfile
import urllib.request
from contextlib import suppress

import ferrule
from ferrule import MCPManager

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}
# The id that the suite expects. It is only ever sent to the suite's own authorization server.
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"


def sample(schema):
    fields = schema.get("properties", {})
    return {name: SAMPLES.get(fields[name].get("type"), "text") for name in schema.get("required", ())}


async def answer_questions(runtime):
    while True:
        for question in await runtime.approvals():
            if question.kind == "question":
                await runtime.answer(question.id, sample(question.arguments["schema"]))
        await asyncio.sleep(0.02)


async def use(server):
    operations = dict(server.__ferrule_operations__())
    for call in CONTEXT.get("toolCalls", ()):
        await server[call["name"]](**call["arguments"])
    if "toolCalls" in CONTEXT:
        return
    if SCENARIO == "json-schema-ref-no-deref":
        # Its server takes no calls, but a call is what has ferrule compile the schema.
        with suppress(ferrule.ToolFailed):
            await server.lookup_user(**sample(operations["lookup_user"].signature.input_schema))
        return
    readers = ("list_resources", "read_resource", "list_prompts", "get_prompt")
    await asyncio.gather(
        *(
            getattr(server, name)(**sample(operation.signature.input_schema))
            for name, operation in operations.items()
            if name not in readers
        )
    )
    for resource in await server.list_resources() if "list_resources" in operations else ():
        if "uri" in resource:
            await server.read_resource(resource["uri"])
    for prompt in await server.list_prompts() if "list_prompts" in operations else ():
        await server.get_prompt(prompt["name"])


async def main(url):
    with tempfile.TemporaryDirectory() as folder:
        async with ferrule.Runtime(home=f"{folder}/home", project=folder) as runtime:
            person = asyncio.create_task(answer_questions(runtime))
            async with await MCPManager.create_url_server(
                "suite",
                url,
                oauth_browser_open=lambda address: urllib.request.urlopen(address).read(),
                oauth_client_id=CONTEXT.get("client_id"),
                oauth_client_secret=CONTEXT.get("client_secret"),
                oauth_client_metadata_url=CLIENT_METADATA_URL if SCENARIO == "auth/basic-cimd" else None,
            ) as server:
                await use(server)
            person.cancel()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[-1]))
