"""Image processing for fiber-bundle microscopes that needs no network."""
