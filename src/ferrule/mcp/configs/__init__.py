"""Other agents' MCP config files: finds, reads and edits them. Starts nothing and expands no variable.

    for file in detect(Path.home(), Path.cwd()):
        config = read(file.path, file.agent, project=Path.cwd())  # Config: .servers, .warnings
    plan = plan_sync("codex", servers, remove=["old"], home=Path.home())  # Plan: .path, .diff, .notes
    backup = plan.apply() if plan.changed else None

`AGENTS` maps short names to agents, and `agent_named` also takes aliases such as `claude`. `servers` are
`Entry` or `Server` values. `masked(transport)` is a dict that is safe to print. A bad file or name raises
`ConfigError`, and a file that changed after it was planned `Conflict`.
"""

from ferrule.mcp.configs.agents import AGENTS as AGENTS
from ferrule.mcp.configs.agents import Agent as Agent
from ferrule.mcp.configs.agents import agent_named as agent_named
from ferrule.mcp.configs.agents import detect as detect
from ferrule.mcp.configs.entry import Config as Config
from ferrule.mcp.configs.entry import Entry as Entry
from ferrule.mcp.configs.masking import masked as masked
from ferrule.mcp.configs.reading import read as read
from ferrule.mcp.configs.sync import Plan as Plan
from ferrule.mcp.configs.sync import plan_sync as plan_sync
from ferrule.mcp.configs.sync import plan_undo as plan_undo
