import sys

from netkiln.cli import main

sys.exit(main())
