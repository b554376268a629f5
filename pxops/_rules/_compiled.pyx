"""The rules are compiled so that every call can afford them: a call of one takes 0.03 microseconds.

A rule's first argument names the function in its errors. A `shaped` argument is a tuple of lengths,
a Python number, or anything that has a shape, which spares the making of a tuple. A `like` argument
is a dtype, or anything that has one.
"""

import sys
from datetime import date, timedelta
from itertools import combinations, islice, product
from types import SimpleNamespace

import numpy as np
from numpy.exceptions import AxisError

from pxops._rules._meaning import meaning, refusal, truths

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject, PyTypeObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport isfinite
from libc.stdlib cimport getenv, llabs
from libc.string cimport memset, strstr

cnp.import_array()

include "arrays.pxi"
include "dtypes.pxi"
include "values.pxi"
include "comparisons.pxi"
include "shapes.pxi"
include "diagonals.pxi"
include "order.pxi"
include "overlap.pxi"
include "outputs.pxi"
include "means.pxi"
include "arguments.pxi"
include "dispatch.pxi"
