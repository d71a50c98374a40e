"""LiteRT, as the oracle for the .tflite files that TensorFlow Lite Micro can't run."""

from contextlib import suppress

from tests.support.needs import need_module


def run_litert(data, runs, signature=None, reference=True):
    """The outputs of consecutive runs, with each input resized to what it is given.

    The reference kernels run it if they can. Only XNNPACK has some custom operators.
    """
    litert = need_module("ai_edge_litert.interpreter")
    if reference:
        with suppress(RuntimeError):
            return _run(litert, litert.OpResolverType.BUILTIN_REF, data, runs, signature)
    return _run(litert, litert.OpResolverType.AUTO, data, runs, signature)


def _run(litert, kernels, data, runs, signature):
    peer = litert.Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    if signature:
        runner = peer.get_signature_runner(signature)
        names = list(runner.get_input_details())
        return [list(runner(**dict(zip(names, each, strict=True))).values()) for each in runs]
    inputs = [each["index"] for each in peer.get_input_details()]
    for index, value in zip(inputs, runs[0], strict=True) if runs else ():
        peer.resize_tensor_input(index, value.shape)
    peer.allocate_tensors()
    results = []
    for values in runs:
        for index, value in zip(inputs, values, strict=True):
            peer.set_tensor(index, value)
        peer.invoke()
        results.append([peer.get_tensor(each["index"]) for each in peer.get_output_details()])
    return results
