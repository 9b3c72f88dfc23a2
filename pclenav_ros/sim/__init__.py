"""The simulated microscope, hexapod, patient and tracker."""
