"""The extension of ../torch_extension, on the stable ABIs of PyTorch and Python. In this folder:

python setup.py build_ext --inplace && python ../torch_extension/use.py guarded_stable.abi3.so
"""

from setuptools import setup
from strideguard.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="guarded_stable",
    ext_modules=[
        CUDAExtension(
            "guarded_stable",
            ["operator.cu"],
            define_macros=[("TORCH_TARGET_VERSION", "0x020a000000000000")],  # PyTorch 2.10
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
