"""Users' own PJRT libraries."""
