"""The stage, its driver and its safety monitor: everything that the driver's process relies on."""
