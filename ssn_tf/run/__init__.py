"""The run folder: its layout, its remote copy, and the finished run in it."""
