"""A static package index that releases are added to, and that never loses one."""
