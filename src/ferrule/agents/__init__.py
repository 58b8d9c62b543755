"""Agents and the strategies that carry out their generation methods."""
