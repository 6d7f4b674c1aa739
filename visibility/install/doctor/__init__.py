"""`visibility doctor`: one check for each hop between a user and the admission loop."""
