"""The steps that every wheel takes, the output folder, and `--install`."""
