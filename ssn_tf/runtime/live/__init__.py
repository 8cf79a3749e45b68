"""Follows live sources: a thread reads each, and one loop scores them all together."""
