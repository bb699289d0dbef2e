"""The release that is installed. Looking it up is slow, so `--help` does not import this."""

from importlib.metadata import version

VERSION = version("taxoroute")
