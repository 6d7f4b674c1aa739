"""Discovery and OpenAPI, derived from the declarations of what is served."""
