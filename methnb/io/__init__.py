"""Readers and writers."""

from methnb.io.write import write_table

__all__ = ["write_table"]
