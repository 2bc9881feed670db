"""Makes the forests known to libraries that recognise a model by its class.

Each adapter runs once its library is imported, before gpuforest or after. None imports a library
that the user has not.
"""

from importlib import import_module

from wrapt import register_post_import_hook

register_post_import_hook(lambda _: import_module("gpuforest.interop.shap_explainer"), "shap")
register_post_import_hook(lambda _: import_module("gpuforest.interop.onnx_converter"), "skl2onnx")
