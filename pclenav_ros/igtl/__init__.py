"""The OpenIGTLink protocol."""
