"""Describes the labels to the page as tables, which it edits cell by cell."""
