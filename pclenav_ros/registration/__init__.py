"""Patient-to-image registration: from measured points to a transform and its error bound."""
