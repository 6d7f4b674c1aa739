"""How each kind is read and written. The rest of the code finds an adapter in the registry."""
