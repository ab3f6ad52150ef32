"""What the user asked for, before anything is decided."""
