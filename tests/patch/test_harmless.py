"""A patched call under interruptions, hooks, compilers and small stacks, and its peak of memory."""

import contextlib
import itertools
import sys
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from children import UNDER_ASAN, returned
from eager import eagerly_patched, taken

import pxops as px

LINES = [
    *(
        "x[m]",
        "x[m[:, 0]]",
        "x[:, m[0]]",
        "x[m] = 1.5",
        "x[m] = wide[m]",
        "x[:, m[0]] = wide[:, m[0]]",
    ),
    *("np.where(m, wide, 1)", "np.where(m, x, index)", "np.copyto(x, wide, where=m)"),
    *("np.putmask(x, m, 2)", "np.place(x, m, x + 1)", "np.extract(m, x)", "x.compress(m[0], 1)"),
    *("index.choose([1, wide, 3], mode='clip')", "index.choose([x + 1, x + 2, x + 3], out=x)"),
    *(
        "m.nonzero()",
        "m.T.nonzero()",
        "np.count_nonzero(m, 0)",
        "np.concatenate([x, index > 0], 1)",
    ),
    "np.concatenate([x[:2] + 1, x[2:] + 2], out=x)",
    *("wide[0][index]", "x[:, index[0]]", "x[index, index.T]", "wide.take(index[0], 1)"),
    *("x[index[0]] = wide", "x[index, index] = 2", "np.add.at(x, (index, index), 1)"),
]


def names(side):
    index = np.arange(side * side).reshape(side, side) % 3
    arrays = {"x": np.zeros(index.shape, "f4"), "wide": index + 0.5, "index": index}
    return {"np": np, "m": index != 1, **arrays}


def raise_at(step, error):
    """A tracer that acts as a signal handler would before one of the patch's bytecodes."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if event == "call":
            # Hypothesis has a callback for the garbage collector, which would swallow the error.
            frame.f_trace_opcodes = "hypothesis" not in frame.f_code.co_filename
        elif event == "exception" and argument[0] is GeneratorExit:
            # Python handles no signal in the bytecodes that close a generator expression.
            frame.f_trace_opcodes = False
        elif event == "opcode" and frame.f_code.co_filename != "<string>" and next(steps) == step:
            raise error
        return trace

    return trace, steps


@pytest.mark.parametrize("error", [ValueError, TypeError, FloatingPointError, KeyboardInterrupt])
@pytest.mark.parametrize("line", LINES)
def test_an_interruption_arrives_and_leaves_nothing_half_done(line, error):
    code, done, state, tracer = (
        compile(line, "<string>", "exec"),
        names(4),
        np.geterr(),
        sys.gettrace(),
    )
    exec(code, done)
    with eagerly_patched():
        # Python 3.15 leaves bytecodes out of the first trace.
        for step in itertools.chain([0], itertools.count(len(error.__name__), 29)):
            own, (trace, steps), caught = names(4), raise_at(step, error), None
            sys.settrace(trace)
            try:
                exec(code, own)
            except error as arrived:
                caught = arrived
            finally:
                sys.settrace(tracer)
            assert np.geterr() == state
            assert not own["x"].any() or np.array_equal(own["x"], done["x"])
            if next(steps) <= step:
                break
            assert caught is not None
        before = taken()
        exec(code, names(4))
    assert step > 29
    assert taken() != before


@pytest.mark.parametrize("error", [ValueError, TypeError, IndexError, MemoryError])
@pytest.mark.parametrize(
    "line", ["x[m]", "x[:, m[0]]", "x.compress(m[0], 1)", "np.where(m, column, 0)"]
)
def test_a_hook_that_raises_runs_once(line, error):
    calls = []

    def fail(*_, **__):
        calls.append(None)
        raise error("from the hook")

    own, checked = names(4), type("Checked", (np.ndarray,), {})
    own |= {"x": own["x"].view(checked), "column": type("Column", (), {"__array__": fail})()}
    checked.__array_finalize__ = fail
    with eagerly_patched(), pytest.raises(error, match="from the hook"):
        exec(line, own)
    assert len(calls) == 1


@pytest.mark.parametrize("size", [4, 1 << 19])
@pytest.mark.parametrize("line", ["x[m] = v", "np.copyto(x, v, where=m)"])
def test_integers_wrap_as_in_numpy(line, size):
    x, before = np.zeros(size, "i1"), taken()
    with eagerly_patched():
        exec(line, {"np": np, "x": x, "m": x == 0, "v": np.full(size, 300)})
    assert taken() != before
    assert (x == 44).all()


@pytest.mark.parametrize("line", LINES)
def test_the_peak_of_memory_is_numpys(line):
    def peak(context):
        own = names(1024)
        with context():
            tracemalloc.start()
            try:
                exec(line, own)
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    px.set_num_threads(1)
    try:
        assert peak(eagerly_patched) <= peak(contextlib.nullcontext) + 2**20 / 8 + 2**20
    finally:
        px.set_num_threads(None)


def on_a_small_stack():
    done = []

    def work():
        for side, line in itertools.product([4, 600], LINES):
            exec(codes[line], names(side))
            done.append(line)

    codes = {line: compile(line, "<string>", "exec") for line in LINES}
    try:
        threading.stack_size(32 << 10)
    except ValueError:
        threading.stack_size(128 << 10)
    with eagerly_patched():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    return len(done)


@pytest.mark.skipif(UNDER_ASAN, reason="ASan's frames are larger")
def test_a_small_stack_is_enough():
    assert returned(on_a_small_stack) == 2 * len(LINES)


def test_torchs_compiler_does_not_look_inside():
    torch = pytest.importorskip("torch")
    own, seen = names(4), []
    inner = torch.compiler.disable(
        lambda x, m: (np.where(m, x, 0), x[m], m.nonzero()), recursive=False
    )

    def step(tensor):
        torch._dynamo.graph_break()
        inner(own["x"], own["m"])
        return tensor + 1

    before = sum(taken().values())
    hook = torch._dynamo.convert_frame.register_bytecode_hook(lambda code, _: seen.append(code))
    with hook, eagerly_patched(), warnings.catch_warnings(action="error"):
        assert torch.compile(step, backend="eager")(torch.zeros(1)).item() == 1
    assert sum(taken().values()) >= before + 3
    assert {code.co_filename for code in seen} == {__file__}
