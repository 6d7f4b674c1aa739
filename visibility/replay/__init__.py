"""Replays a trace of jobs through the scheduler on a virtual clock, for `visibility simulate`."""
