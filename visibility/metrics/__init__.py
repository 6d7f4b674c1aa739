"""What Prometheus scrapes. No label takes a value that a tenant can make up."""
