"""Reads the settings, wires the layers together, and holds the admin operations."""
