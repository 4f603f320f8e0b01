"""Every feature through every interface, on simulated tables, beside the same done by hand."""

from benchmarks.interfaces import commands, library

PARTS = [*library.PARTS, *commands.PARTS]
