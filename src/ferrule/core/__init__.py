"""The values and errors that every layer shares. Only the standard library is imported here."""
