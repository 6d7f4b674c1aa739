"""The schemas of everything served. A field that is empty, false or unknown is left out."""
