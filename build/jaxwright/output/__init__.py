"""The output folder, and the summary of what is in it."""
