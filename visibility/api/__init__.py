"""The resources served, and their rendering."""
