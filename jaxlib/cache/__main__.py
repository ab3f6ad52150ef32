import sys

from ._command import main

sys.exit(main(sys.argv[1:], f"python -m {__package__}"))
