"""Agents: classes whose methods are tools, and whose `...` methods a model carries out."""
