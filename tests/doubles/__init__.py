"""Doubles for what needs a GPU. They test our logic, not whether a device agrees with it."""
