from ferrule.agents.skills.commands import SkillCommand as SkillCommand
from ferrule.agents.skills.commands import commands_of as commands_of
from ferrule.agents.skills.commands import run_slash_command as run_slash_command
