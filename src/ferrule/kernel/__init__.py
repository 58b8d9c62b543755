"""Finds a project's tools and plugins, boots them, injects them into each other and shuts them down."""
