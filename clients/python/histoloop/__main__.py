import sys

from histoloop.cli.main import main

sys.exit(main())
