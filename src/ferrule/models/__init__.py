"""Clients for language models. A provider's SDK is imported when its first request is made."""
