"""What a notebook shows and saves: findings, figures, tables and provenance."""

from methnb.errors import count
from methnb.report.page import Report
from methnb.report.text import join

__all__ = ["Report", "count", "join"]
