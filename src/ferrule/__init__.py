"""Tools for AI agents that are checked, approved and never run twice."""
