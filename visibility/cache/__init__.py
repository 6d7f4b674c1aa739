"""The cluster's state in memory, updated one watch event at a time, and copies of it."""
