"""Following tissue that moves, as with breathing."""
