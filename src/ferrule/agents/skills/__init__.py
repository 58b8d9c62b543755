"""An agent's side of skills: those that it holds, its registry, and their /commands."""
