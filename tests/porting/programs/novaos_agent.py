"""A handbook keeper in the style of the NovaOS agent SDK: uvicorn novaos_agent:app"""

from ferrule import AgentBuilder, AgentExecutionContext, IngestItem, SkillResult

agent = AgentBuilder("handbook", version="1.2.0")


@agent.skill("Add rules", "Files each line as a rule, once a person agrees.", id="add", tags=["write"])
async def add(ctx: AgentExecutionContext, input_text: str) -> SkillResult:
    rules = input_text.splitlines()
    answer = await ctx.tools.hitl.request_approval(f"Add {len(rules)} rules to the handbook?")
    if not (answer.success and answer.data["approved"]):
        return SkillResult("Nothing was added.", status="REJECTED")

    batch = await ctx.tools.knowledge.ingest_batch([IngestItem(rule) for rule in rules], collection="rules")
    batch = await ctx.tools.knowledge.poll_batch_until_complete(batch, poll_interval_s=0.05)
    added = [item for item in batch.items if item.status == "completed" and not item.is_duplicate]
    ctx.logger.info("added %d rules for %s", len(added), ctx.tenant_id)
    return SkillResult(f"Added {len(added)} of {batch.total}.")


@agent.skill("Ask", "Quotes the rule on a topic.", id="ask")
async def ask(ctx: AgentExecutionContext, input_text: str) -> SkillResult:
    if input_text == "help":
        return SkillResult("On which topic?", status="WAITING_USER")
    found = await ctx.tools.knowledge.search(input_text, limit=1, collection="rules")
    if not found.success:
        return SkillResult("", status="FAILED", error=found.error)

    async with ctx.memory.client() as memory:
        earlier = await memory.query("agent", input_text)
        await memory.write("agent", f"Asked about {input_text}", tags=["topic"], memory_type="episodic")
    return SkillResult(f"{found.data['results'][0]['text']} Earlier questions: {len(earlier.items)}.")


app = agent.asgi_endpoint()
