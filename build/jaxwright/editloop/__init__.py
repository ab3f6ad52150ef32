"""Gets a build into a Python environment, writing only the files that changed."""
