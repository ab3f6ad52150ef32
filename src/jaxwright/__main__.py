import sys

from jaxwright.cli import main

sys.exit(main())
