"""The names, parameters and defaults that ported code relies on, though ferrule itself may not use them."""

import inspect
from datetime import timedelta
from functools import reduce

import pytest

import ferrule
import ferrule.mcp
import ferrule.tools

NAMES = {
    ferrule: """
        AfterTurn Agent AgentExecutionContext BasePlugin BaseTool BeforeTurn Error Feedback GenerationError
        InteractiveAgent InvariantError LLMComplete LLMOutput MCPTool Message PythonOutput Reasoning
        RespondReason Summary Task ToolNotFoundError ToolProxy ToolUnavailableError hidden nosnapshot
    """,
    ferrule.tools: "FileWrite Match ShellResult ShellTools Todo TodoManager",
    ferrule.mcp: "MCPManager MCPTool OAuthConfig",
}

# Each call as ported code may write it. ferrule may take more parameters, and need fewer.
CALLS = """
    strategy(_, /, *, llm=None)
    spec(_, __, /, *, hidden)
    doc(*, concise=False, inline_depth=None)
    async print_prompt(_, /)
    CodeActStrategy(config)
    CodeActConfig(*, max_iterations=None, max_retries=3, max_consecutive_text_only=3, cell_timeout=None)
    CodeActConfig(*, max_tokens=None, temperature=None, preconditions=(), postconditions=())
    PredictStrategy(config)
    PredictConfig(*, max_retries=10, max_param_chars=200_000, max_tokens=None, temperature=None)
    ExecutionConfig(*, max_nesting_depth=10)
    TruncationConfig(*, max_context_tokens=None, max_event_tokens=None)
    RenderConfig()
    get_llm_client(name)
    CompletionClient(model, base_url, api_key, *, retry_config=None)
    RetryConfig(max_retries=3)
    Context(value=None, *, expr=None, prefix=False)
    DynamicContext(expr)
    agent.context.set_dynamic(_, expr, /)
    agent.events.query(*, type=None, call_id=None, query=None, regex=False, limit=None)
    agent.events.collapse(start_tag, end_tag, summary_text=None)
    agent.event_manager.intercept(kind, _, /)
    agent.event_manager.on(_, __, /)
    EventQuery.current_call()
    EventQuery.by_type(_, /)
    EventQuery.last_n(n)
    TokenBudgetSummarizer.install(agent, *, config)
    TokenBudgetConfig(*, max_tokens=100_000, preserve_recent=10, target_chars=1000)
    MethodSummarizer.install(agent, *, config)
    MethodSummarizerConfig(*, min_events=3)
    FakeLLMClient(scripted_responses=None)
    FakeLLMClient.simple_message(_, /)
    FakeLLMClient.with_tool_call(tool_name, tool_args)
    FakeLLMClient.with_code_responses(_, /)
    LLMResponse(raw_response, content, tool_calls, finish_reason, assistant_message)
    ToolCall(id, name, arguments)
    Image.from_file(path)
    Audio.from_bytes(data, *, media_type)
    Video.from_url(url, *, media_type)
    File.from_file(path)

    ShellTools(cwd=".", init_command=None)
    async shell.run(command, *, stdin=None, timeout=30.0)
    shell.run_stream(command, timeout=30.0)
    async shell.read(path, lines=None)
    async shell.replace(_, __, ___, /)
    async shell.write_file(path, content)
    async shell.close()
    Match(path, start, end, text)
    FileWrite(path, message, diff, new_text)
    TodoManager(state=None)
    todos.add(title, deps=None, notes="")
    todos.get(_, /)
    todos.done(_, /)
    todos.reopen(_, /)
    todos.update(_, /, *, title, status, notes)
    todos.add_dep(_, /, dep_id)
    todos.remove_dep(_, /, dep_id)
    todos.set_var(_, /, key, value)
    todos.get_var(_, /, key)
    todos.del_var(_, /, key)
    todos.comment(_, /, body)
    todos.comments(_, /)
    todos.remove(_, /)
    todos.clear()
    todos.list_todos(status=None)
    todos.status()
    todos.to_dict()
    todos.from_dict(data)

    Skill(obj=None, *, content=None)
    Skill.attach(self, agent)
    Skill.detach(self)
    TextSkill(*, path, id=None)
    TextSkill.read_file(self, path)
    async TextSkill.run_script(self, name, *, interpreter=None, timeout=30.0)
    SkillRegistry(agent)
    skills.register(name, skill_or_cls=None)
    skills.load(_, /)
    skills.activate(_, /)
    skills.deactivate(_, /)
    skills.discovered()
    skills.loaded()
    skills.activated()
    skills.status()
    async skills.reload(name=None)
    skills.discover_skills_dirs(dirs)
    slash_command(name, *, argument_hint=None, completions=(), output_to_agent=True)
    SlashCommandResult(command, args, value, text)
    agent.queue_manager.queue(name)
    agent.queue_manager.get_channel(name)
    agent.message(text, *, echo=False)
    async agent.handle(notification)
    RespondResult(*, kind, explanation)

    MCPManager.create_from_server(server_name, command=None, args=None, env=None, url=None, headers=None)
    MCPManager.create_from_server(_, /, *, transport=None, mcp_file=None, servers=None)
    MCPManager.create_from_server(_, /, *, tool_call_timeout=timedelta(seconds=60))
    MCPManager.create_from_server(_, /, *, oauth_client_id, oauth_redirect_uri, oauth_scope, oauth_timeout)
    MCPManager.create_from_server(_, /, *, oauth_open_browser, oauth_manual)
    MCPManager.create_from_server(_, /, *, oauth_code_prompt, oauth_browser_open)
    MCPManager.list_servers()
    async MCPManager.create_stdio_server(server_name, command, args=None, env=None)
    async MCPManager.create_url_server(server_name, url, *, headers=None)
    OAuthConfig(authorization_endpoint, token_endpoint, client_id, redirect_uri, scope=None)
    OAuthConfig(_, __, ___, ____, /, *, client_secret=None, registration_endpoint=None, timeout=300.0)

    BaseTool.setup(self)
    BaseTool.get_interface_description(self)
    BaseTool.on_boot_complete(self, container)
    BaseTool.on_instrument(self, tracer_provider)
    BaseTool.shutdown(self)
    BasePlugin.on_boot(self)
    BasePlugin.shutdown(self)
    Kernel()
    async Kernel.boot(self)
    async Kernel.boot_tool(self, name)
    async Kernel.shutdown(self)
    Container()
    container.register(tool)
    container.get(name)
    container.has_tool(name)
    container.list_tools()
    container.get_raw_tools()
    container.get_metrics()
    container.add_metrics_sink(_, /)
    container.register_span_factory(_, /)
    container.registry.get_system_dump()
    config.get(key, default=None, required=False)
    config.require()
    logger.info(message)
    logger.warning(message)
    logger.error(message)
    logger.add_sink(_, /)
    async state.set(key, value, namespace="default", ttl=None)
    async state.get(key, default=None, namespace="default")
    async state.has(key)
    async state.keys()
    async state.get_all()
    async state.increment(key)
    async state.delete(key)
    async state.clear()
    async db.query(sql, params=None)
    async db.query_one(sql, params=None)
    async db.execute(sql, params=None)
    async db.execute_many(sql, _, /)
    db.transaction()
    async db.describe_schema()
    async event_bus.publish(event_name, data)
    async event_bus.subscribe(event_name, callback, group=None, retries=0, backoff=0.5)
    async event_bus.unsubscribe(event_name, callback)
    async event_bus.request(event_name, data, timeout=5)
    registry.get_system_dump()
    registry.get_metrics()
    telemetry.get_tracer(scope)
    telemetry.get_meter(scope)

    AgentBuilder(name, version="0.1.0")
    AgentBuilder.skill(self, name, description="", *, id=None, tags=None)
    AgentBuilder.asgi_endpoint(self)
    SkillResult(output, status="COMPLETED", error=None, metadata=...)
    Client(base_url)
    async Client.send_message(self, text, skill_id=None)
    MessageBuilder.create_hitl_message(content, _, /)
    ToolBindings(mcp_gateway_url, token, tenant_id, *, default_timeout_s=None, gateway_timeout_s=None)
    ToolResponse(success, data=None, error=None)
    IngestItem(content, metadata=None)
    IngestJobStatus(index, job_id, status, error=None, duplicate_of=None)
    BatchIngestResponse(batch_id, total, items)
    ctx.get_secret(name, default)
    ctx.task_updater.requires_input(_, /)
    async tools.knowledge.search(query, limit=5, collection=None)
    async tools.knowledge.ingest(content, metadata=None)
    async tools.knowledge.get_job_status(job_id)
    async tools.knowledge.poll_until_complete(job_id, *, poll_interval_s=2.0, max_wait_s=300.0)
    async tools.knowledge.ingest_batch(items, *, collection=None)
    async tools.knowledge.poll_batch_until_complete(batch, *, poll_interval_s=2.0, max_wait_s=600.0)
    async tools.knowledge.get_ingest_status(job_id)
    async tools.knowledge.build_graph(collection_id)
    async tools.knowledge.get_graph_status(collection_id)
    async tools.knowledge.poll_graph_build_until_complete(collection_id, *, poll_interval_s=2, max_wait_s=300)
    async tools.knowledge.query_graph_local(question, collection_id)
    async tools.knowledge.query_graph_global(question, collection_id)
    async tools.agents.call(agent_id, input, timeout_ms=300_000)
    async tools.agents.discover(query=None)
    async tools.hitl.request_approval(prompt, options=None, timeout_ms=300_000)
    async tools.hitl.request_input(prompt, input_type="text")
    tools.hitl.requires_write_hitl(tool_fqn)
    async tools.files.upload(filename, content, content_type="text/plain")
    async tools.files.download(file_id)
    async tools.files.list(prefix=None)
    async tools.memory.write(scope, content, metadata=None, *, memory_type, ttl_seconds, classification)
    async tools.memory.query(scope, query, top_k=10, filters=None, *, token_budget, latency_budget_ms)
    async tools.memory.update(scope, memory_id, version, content=None, metadata=None)
    async tools.memory.forget(scope, memory_id, reason="agent-requested")
    async tools.memory.hint(hint, conversation_id, priority="normal", tags=None, context=None)
    async tools.memory.hint_status(hint_id)
    async tools.memory.proposal_status(proposal_id)
    async tools.memory.assemble(query, top_k=10, live_message_limit=20, *, memory_type, conversation_id)
    async tools.notify.send(channel, recipient, message, template=None)
    async tools.http.request(url, method="GET", headers=None, body=None)
    async tools.browser.navigate(url)
    async tools.browser.screenshot()
    async tools.browser.extract(selector)
    async tools.code.execute(code, language="python", timeout_ms=30_000)
    async tools.connectors.call(connector_id, operation, params=None, *, tier="standard", params_schema=None)
    async tools.call_ungoverned_tool(tool_name, arguments)
    async memory.query(scope, query, *, top_k=10, filters=None, token_budget, latency_budget_ms)
    async memory.write(scope, content, *, tags, source, confidence, custom, memory_type, ttl_seconds)
    async memory.write(scope, content, *, classification, idempotency_key)
    async memory.update(scope, memory_id, version, *, content, tags, confidence, custom)
    async memory.forget(scope, memory_id, *, reason="agent-requested")
    async memory.hint(hint, *, conversation_id=None, priority="normal", tags=None, context=None)
    async memory.hint_status(hint_id)
    async memory.poll_proposal(_, /)
    async memory.assemble_context(query, *, top_k=10, live_message_limit=20, memory_type, conversation_id)
"""

FIELDS = {
    "shell_result": "stdout stderr returncode success timed_out matches",
    "match": "path start end text numbered",
    "todo": "id title status deps vars notes comments created_at v",
    "agent": "context events event_manager queue_manager user_messages vars v",
    "scripted": "call_count last_messages",
    "RespondReason": "DONE NEED_INPUT WAIT GET_USER_INPUT",
    "IngestJobStatus": "is_duplicate",
    "ctx": "tools memory logger run_id tenant_id user_id session_id task_id idempotency_key config history "
    "task_updater is_cancelled",
}


@pytest.fixture
async def held(runtime, tmp_path):
    """What the tables' first words stand for, where they are not ferrule's own names."""
    agent, ctx, todos = ferrule.InteractiveAgent(), ferrule.AgentExecutionContext(), ferrule.TodoManager()
    shell = ferrule.ShellTools(tmp_path)
    async with ferrule.Kernel() as kernel, ctx.memory.client() as memory:
        bundled = ("config", "logger", "state", "db", "event_bus", "registry", "telemetry")
        yield {name: kernel.container.get(name) for name in bundled} | {
            "agent": agent,
            "container": kernel.container,
            "ctx": ctx,
            "match": ferrule.Match("a.txt", 1, 1, "a"),
            "memory": memory,
            "scripted": ferrule.FakeLLMClient(),
            "shell": shell,
            "shell_result": ferrule.ShellResult("out"),
            "skills": ferrule.SkillRegistry(agent),
            "todo": todos.add("Port"),
            "todos": todos,
            "tools": ctx.tools,
        }
    await shell.close()


def find(path, held):
    first, *rest = path.split(".")
    return reduce(getattr, rest, held[first] if first in held else getattr(ferrule, first))


def misfit(line, held):
    """How the callable fails to take the call on this line, or `None`."""
    path, _, parameters = line.removeprefix("async ").removesuffix(")").partition("(")
    wanted = inspect.signature(eval(f"lambda {parameters}: None", {"timedelta": timedelta})).parameters
    try:
        found = find(path, held)
        signature = inspect.signature(found)
        by_position = {name: name for name, each in wanted.items() if each.kind != each.KEYWORD_ONLY}
        bound = signature.bind(*by_position, **{name: name for name in wanted if name not in by_position})
    except (AttributeError, TypeError) as error:
        return str(error)
    if line.startswith("async ") != inspect.iscoroutinefunction(found):
        return "sync and async are swapped"
    for name, each in wanted.items():
        if each.kind == each.POSITIONAL_OR_KEYWORD and bound.arguments.get(name) != name:
            return f"{name} is renamed or out of place"
        if each.default not in (each.empty, ...) and each.default != signature.parameters[name].default:
            return f"the default of {name} is {signature.parameters[name].default!r}"
    if path.startswith("tools.") and line.startswith("async ") and "timeout_s" not in signature.parameters:
        return "it lacks timeout_s"
    return None


def test_each_name_imports_from_where_the_guide_says():
    for module, names in NAMES.items():
        assert [name for name in names.split() if name not in module.__all__] == []
        assert all(getattr(module, name) is getattr(ferrule, name) for name in names.split())


def test_each_call_fits_as_ported_code_writes_it(held):
    lines = filter(None, map(str.strip, CALLS.splitlines()))
    assert {line: problem for line in lines if (problem := misfit(line, held))} == {}


def test_each_field_is_there(held):
    wanted = [(path, name) for path, names in FIELDS.items() for name in names.split()]
    assert [(path, name) for path, name in wanted if not hasattr(find(path, held), name)] == []


@pytest.mark.parametrize(
    "line",
    [
        "Gone()",
        "ShellTools(cwd, *, gone=None)",
        "ShellTools(init_command, cwd)",
        "ShellTools(cwd='/')",
        "ToolCall(id, name)",
        "async doc()",
    ],
)
def test_a_call_that_does_not_fit_is_noticed(line):
    assert misfit(line, {})
