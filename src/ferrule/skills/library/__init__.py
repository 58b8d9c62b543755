"""The skills that a tenant has, and the ways in and out."""
