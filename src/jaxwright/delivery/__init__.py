"""Takes built wheels to an output folder, through the checks, and into an environment."""
