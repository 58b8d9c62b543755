"""Runs the probes, meters them and reports."""
