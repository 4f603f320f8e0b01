import sys

from worstoff.cli import main

sys.exit(main())
