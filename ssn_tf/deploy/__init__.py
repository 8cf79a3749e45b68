"""From a trained network to a bundle: SavedModel, ONNX, and the check that they agree."""
