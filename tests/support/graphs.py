"""A few documents that lead from one to the next, and a scripted model that reads them."""

import asyncio
import json
import re

from ferrule import LLMResponse, Usage
from tests.support.knowledge import ingested

CHAIN = {
    "Ada Marsh": "Ada Marsh founded Quill Labs in 1999.",
    "Quill Labs": "Quill Labs makes pens, and its seat is Tromsø.",
    "Tromsø": "The mayor of Tromsø is Gunnar Wik.",
    "Lima Zoo": "Lima Zoo keeps llamas. Rosa Vega runs it.",
    "Rosa Vega": "Rosa Vega is a vet who works at Lima Zoo.",
}


async def filled(runtime, documents=CHAIN, **arguments):
    """Gives each document's id by its title."""
    return {
        title: (await ingested(runtime, text, title=title, source=title, **arguments))["document_id"]
        for title, text in documents.items()
    }


async def settled(runtime):
    async with asyncio.timeout(90):
        while (state := await runtime.admin("knowledge.graph")).graph_status in ("pending", "running"):
            await asyncio.sleep(0.01)
    return state


async def built(runtime):
    await runtime.call("knowledge.build_graph")
    return await settled(runtime)


async def asked(runtime, question, mode="local", **arguments):
    return await runtime.call(f"knowledge.query_graph_{mode}", {"question": question, **arguments})


def titles(answer):
    return [each["title"] for each in answer.citations]


def task_in(data):
    return "summary" if isinstance(data, list) else "answer" if "question" in data else "extraction"


def scripted_reply(data):
    """Not a model: it takes capitalised words for entities, and repeats what it is shown."""
    if task_in(data) == "summary":
        return "Summary: " + " ".join(each["passage"] for each in data)
    if task_in(data) == "answer":
        return "Told: " + " ".join(each.get("summary", each["passage"]) for each in data["sources"]) + " [1]"
    names = [name for name in re.findall(r"[A-Z]\w+(?: [A-Z]\w+)*", data["passage"]) if name != "The"]
    relations = [{"subject": names[0], "predicate": "goes with", "object": each} for each in names[1:]]
    return json.dumps({"entities": names, "relations": relations})


class Reader:
    """The `respond` of a `FakeLLMClient`. A task's entry in `instead` is awaited with its data."""

    def __init__(self):
        self.seen, self.instead, self.at_once, self.most_at_once = [], {}, 0, 0

    def count(self, task):
        return sum(task_in(each) == task for each in self.seen)

    async def __call__(self, request):
        self.seen.append(data := json.loads(request.messages[-1].content))
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            await asyncio.sleep(0.001)
            text = await self.instead[task_in(data)](data) if task_in(data) in self.instead else None
        finally:
            self.at_once -= 1
        return LLMResponse(content=scripted_reply(data) if text is None else text, usage=Usage(10, 5))
