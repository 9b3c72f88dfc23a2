"""The parts of an area scan."""
