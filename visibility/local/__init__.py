"""The server's answers from a process with a user's credentials. It stores nothing."""
