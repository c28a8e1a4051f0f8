import sys

from smemcheck.cli import main

sys.exit(main())
