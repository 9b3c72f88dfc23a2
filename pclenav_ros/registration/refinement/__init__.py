"""The learned refinement of a point-based registration."""
