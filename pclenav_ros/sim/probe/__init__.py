"""The simulated microscope, tissue and stage."""
