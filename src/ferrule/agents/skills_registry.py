from ferrule.agents.skills.registry import SkillRegistry as SkillRegistry
