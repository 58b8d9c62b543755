"""An agent's side of skills: those that it holds, its registry, and their /commands."""

from ferrule.agents.skills.held import registry_of as registry_of
from ferrule.agents.skills.held import skills_of as skills_of
