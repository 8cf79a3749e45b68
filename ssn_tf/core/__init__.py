"""Segments, the time grid, stage geometry, candidates and suppression. NumPy only."""
