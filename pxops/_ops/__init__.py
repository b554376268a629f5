"""The public functions: thin wrappers, each declared once beside its gradient."""

# ruff: noqa: F403

from pxops._ops._choose import *
from pxops._ops._compress import *
from pxops._ops._diagonal import *
from pxops._ops._join import *
from pxops._ops._mask import *
from pxops._ops._nan import *
from pxops._ops._nonzero import *
from pxops._ops._reduce import *
from pxops._ops._select import *
from pxops._ops._take import *
