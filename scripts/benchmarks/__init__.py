"""The parts of benchmark.py. Each yields rows of its table."""
