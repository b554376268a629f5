"""Each rule and its error, once, for every back end and adapter. It imports nothing of pxops."""

from pxops._rules._compiled import *  # noqa: F403
