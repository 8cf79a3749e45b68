"""The training loop, and the choices made on the validation videos."""
