"""The shared cases on tensors, and each way in which torch can run one."""

import io
import warnings

import cases
import numpy as np
import torch

import pxops as px


def tensor(array):
    """The same values under the same strides."""
    memory, offset = cases.storage(array)
    dtype = getattr(torch, array.dtype.name)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype)
    strides = [stride // array.itemsize for stride in array.strides]
    whole = torch.from_numpy(memory).view(dtype)
    return whole.as_strided(array.shape, strides, offset // array.itemsize)


def array(result):
    if result.dtype is torch.bfloat16:
        return result.view(torch.int16).numpy().view(cases.BFLOAT16[0])
    return result.numpy()


def arrays_of(case):
    found = []
    cases.mapped(found.append, (case.args, case.kwargs))
    return found


def _filled(value, tensors):
    if isinstance(value, (list, tuple)):
        return type(value)([_filled(item, tensors) for item in value])
    return next(tensors) if value is ... else value


class Model(torch.nn.Module):
    """A function that gives a tuple of tensors, with a Mask as its truth values."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        result = self.function(*tensors)
        found = [a for a in (result if isinstance(result, tuple) else [result]) if a is not None]
        return tuple([_as_tensor(a) for a in found])


def _as_tensor(result):
    if not isinstance(result, (torch.Tensor, np.ndarray)):
        return _as_tensor(px.where(result, 1, 0)) > 0
    return result if isinstance(result, torch.Tensor) else torch.from_numpy(result)


def lifted(case):
    """A case as a function of its arrays, and those as tensors."""
    function, names = case.function, list(case.kwargs)
    template = cases.mapped(lambda _: ..., (case.args, list(case.kwargs.values())))

    def call(*tensors):
        args, values = _filled(template, iter(tensors))
        return function(*args, **{name: values[at] for at, name in enumerate(names)})

    return call, tuple(tensor(own.copy()) for own in arrays_of(case))


def eager(function, tensors):
    return Model(function)(*tensors)


def vmap(function, tensors):
    batched = torch.func.vmap(Model(function))(*[torch.stack([a, a]) for a in tensors])
    return tuple(result[1] for result in batched)


def export(function, tensors):
    return torch.export.export(Model(function), tensors, strict=False).module()(*tensors)


def compiled(function, tensors, backend="eager"):
    torch.compiler.reset()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        try:
            return torch.compile(Model(function), backend=backend, fullgraph=True)(*tensors)
        except torch._dynamo.exc.Unsupported as error:
            # Torch 2.7 drops the words of an error that it meets, and says them only after a break.
            if torch.__version__ < "2.8" and "Observed exception" in str(error):
                with warnings.catch_warnings(action="ignore"):
                    torch.compile(Model(function), backend=backend)(*tensors)
            raise


def onnx_model(function, tensors, is_dynamo, dynamic):
    """What onnxruntime computes. `dynamic` has the axes of each tensor that may change."""
    import onnxruntime

    model, names = Model(function).eval(), [f"input{at}" for at in range(len(tensors))]
    options = {"input_names": names, "dynamo": is_dynamo}
    if is_dynamo:
        shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in dynamic]
        program = torch.onnx.export(
            model, tensors, dynamic_shapes=(tuple(shapes),), verbose=False, **options
        )
        data = program.model_proto.SerializeToString()
    else:
        axes = {n: {a: f"{n}_{a}" for a in own} for n, own in zip(names, dynamic, strict=True)}
        torch.onnx.export(model, tensors, file := io.BytesIO(), dynamic_axes=axes, **options)
        data = file.getvalue()
    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])

    def run(*given):
        feed = {own.name: given[names.index(own.name)].numpy() for own in session.get_inputs()}
        return tuple(torch.from_numpy(np.asarray(own)) for own in session.run(None, feed))

    return run
