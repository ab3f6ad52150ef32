"""A set of wheels that has been proved, and the files that go out with it."""
