"""The ordered queues and quota usage, updated one event at a time."""
