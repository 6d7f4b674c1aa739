"""List and watch: keeps the cache's tables equal to what the cluster stores."""
