"""Running a bundle: back ends, engines and the detector. Needs no TensorFlow."""
