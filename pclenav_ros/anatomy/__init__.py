"""Image volumes, skin surfaces and facial landmarks."""
