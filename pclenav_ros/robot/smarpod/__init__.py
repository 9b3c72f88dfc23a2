"""The SmarPod's back ends and their common interface."""
