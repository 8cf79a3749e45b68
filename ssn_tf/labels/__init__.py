"""Users' labels: one reader a format, and the split into training and validation."""
