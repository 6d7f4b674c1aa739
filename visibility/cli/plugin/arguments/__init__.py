"""What the user gave: the command line, and the files that it names."""
