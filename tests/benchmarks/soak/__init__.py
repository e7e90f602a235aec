"""The soak. `__main__.py` runs it."""
