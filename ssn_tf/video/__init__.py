"""From video files to snippets, with PyAV and OpenCV."""
