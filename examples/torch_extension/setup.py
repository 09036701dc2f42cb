"""A PyTorch extension that launches through strideguard. In this folder:

python setup.py build_ext --inplace && python use.py guarded.*.so
"""

from setuptools import setup
from strideguard.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="guarded",
    ext_modules=[CUDAExtension("guarded", ["operator.cu", "register.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
