"""One module for each command or command group. Each parses its options, calls the library and prints the result."""
