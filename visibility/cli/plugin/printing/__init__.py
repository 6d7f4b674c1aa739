"""What the plugin prints."""
