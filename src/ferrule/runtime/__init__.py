"""Reads settings, wires everything together, and holds the admin operations."""
