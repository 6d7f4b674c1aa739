"""`visibility demo`: a steady flow of Jobs to ask about."""
