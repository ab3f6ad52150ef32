"""Each command's flags, and the settings file that can give them. Standard library only."""
