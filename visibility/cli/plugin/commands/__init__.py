"""One module per subcommand, each with `run(options)`, which returns the exit code."""
