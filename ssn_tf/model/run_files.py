"""The names of a finished run's files, for code that must not wait for TensorFlow's import."""

MANIFEST = "run.json"
MODEL = "model.keras"
SNIPPETS = "snippets.npy"
FOOTAGE = "footage.json"
ALL = (MANIFEST, MODEL, SNIPPETS, FOOTAGE)
