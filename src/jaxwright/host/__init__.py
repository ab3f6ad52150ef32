"""The machine that we run on: its files, processes and Pythons, and the context of one run."""
