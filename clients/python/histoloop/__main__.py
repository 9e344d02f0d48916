import sys

from histoloop.cli.main import command

sys.exit(command())
