"""The demo command's runner, observer and figure."""
