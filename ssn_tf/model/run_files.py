"""The names of a run's files, for code that must not wait for TensorFlow's import."""

MANIFEST = "run.json"
MODEL = "model.keras"
SNIPPETS = "snippets.npy"
FOOTAGE = "footage.json"
ALL = (MANIFEST, MODEL, SNIPPETS, FOOTAGE)

# What training keeps beside them, and `export` does not need.
FLAGS, SETTINGS = "train.flags", "settings.json"
VALIDATION, PROPOSALS = "validation.json", "tag_proposals.json"
FEATURES, CHECKPOINTS, LOGS = "features", "checkpoints", "logs"
WORK = (FLAGS, SETTINGS, VALIDATION, PROPOSALS, FEATURES, CHECKPOINTS, LOGS)
LOCK = ".lock"  # There only while a training is.
