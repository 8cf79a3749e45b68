"""TensorRT on PyCUDA: building engines, keeping them, and running them."""
