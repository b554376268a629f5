"""CuPy and torch behind one interface, so that each test runs with both."""

from contextlib import contextmanager

import adapted
import cases
import numpy as np
import pytest


class CuPy:
    name, layouts, out_layouts = "cupy", cases.LAYOUTS, cases.OUT_LAYOUTS

    def __init__(self):
        self.xp = pytest.importorskip("cupy")
        if not self.xp.cuda.is_available():
            pytest.skip("no GPU")
        self.array_type = self.xp.ndarray

    def send(self, array):
        """A copy with the same strides and alignment."""
        if not array.size:
            return self.xp.empty(array.shape, array.dtype)
        memory, offset = cases.storage(array)
        start = self.xp.asarray(memory).data + offset
        return self.xp.ndarray(array.shape, array.dtype, start, array.strides)

    def fetch(self, array):
        """CuPy's own copies need aligned elements, so this moves bytes."""
        assert isinstance(array, self.array_type)
        shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
        if not array.size:
            return np.empty(array.shape, array.dtype)
        data = self.xp.ndarray(shape, np.uint8, array.data, strides).get()
        return data.reshape(-1).view(array.dtype).reshape(array.shape)

    def strides(self, array):
        return array.strides

    def allocated(self):
        return self.xp.get_default_memory_pool().used_bytes()

    def new_stream(self):
        return self.xp.cuda.Stream(non_blocking=True)

    def on(self, stream):
        return stream

    def synchronize(self):
        self.xp.cuda.Device().synchronize()

    @contextmanager
    def capture(self):
        """Yields a function that replays the graph once the block has ended."""
        self.synchronize()
        stream, graphs = self.new_stream(), []
        # The graph's scratch must not be handed out again, so it has a pool of its own.
        pool = self.xp.cuda.MemoryPool()
        with stream, self.xp.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            try:
                yield lambda pool=pool: graphs[0].launch()
            finally:
                graphs.append(stream.end_capture())


class Torch:
    name, layouts = "torch", cases.COMMON_LAYOUTS
    out_layouts = tuple(layout for layout in layouts if layout != "broadcast")

    def __init__(self):
        self.xp = pytest.importorskip("torch")
        if not self.xp.cuda.is_available():
            pytest.skip("no GPU")
        self.array_type = self.xp.Tensor

    def send(self, array):
        dtype, width = getattr(self.xp, array.dtype.name), array.itemsize
        if not array.size:
            return self.xp.empty(array.shape, dtype=dtype, device="cuda")
        memory, offset = cases.storage(array)
        flat = self.xp.from_numpy(memory).cuda().view(dtype)
        return flat.as_strided(array.shape, [s // width for s in array.strides], offset // width)

    def fetch(self, array):
        assert array.is_cuda
        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        if not array.numel():
            return np.empty(array.shape, dtype)
        flat = self.xp.empty(array.numel(), dtype=array.dtype)
        flat.view(array.shape).copy_(array.detach())
        return flat.view(self.xp.uint8).numpy().view(dtype).reshape(array.shape)

    def strides(self, array):
        return tuple(step * array.element_size() for step in array.stride())

    def allocated(self):
        return self.xp.cuda.memory_allocated()

    def new_stream(self):
        return self.xp.cuda.Stream()

    def on(self, stream):
        return self.xp.cuda.stream(stream)

    def synchronize(self):
        self.xp.cuda.synchronize()

    @contextmanager
    def capture(self):
        graph = self.xp.cuda.CUDAGraph()
        with self.xp.cuda.graph(graph):
            yield graph.replay


def check(gpu, case, **options):
    """The second call on the same layouts may follow a plan, so both are checked."""
    __tracebackhide__ = True
    for _ in range(2):
        adapted.check(case.run(gpu.send, **options), case, gpu.fetch, gpu.name == "torch")
