"""Conversations with an interactive agent. Each turn is a run, and the journal is their only store."""
