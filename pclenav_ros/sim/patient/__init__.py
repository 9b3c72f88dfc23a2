"""The simulated patient, tracker and surgeon."""
