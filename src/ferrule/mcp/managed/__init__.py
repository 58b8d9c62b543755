"""The servers that a tenant has stored in the home: their settings, pinned tools and connections."""
