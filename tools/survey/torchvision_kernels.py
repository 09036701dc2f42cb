"""Judges one right launch of each kernel in torchvision's wheel, from the PTX in its library.

    torchvision_kernels.py STRIDE_AUDIT LIBRARY

The launches are as torchvision makes them, on contiguous tensors, so none should be flagged.
"""

import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DTYPES = {"c10::Half": "float16", "float": "float32", "double": "float64"}
BATCH, CHANNELS, HEIGHT, WIDTH, BOXES, SIDE = 2, 18, 24, 20, 200, 3
IMAGE = f"{CHANNELS},{HEIGHT},{WIDTH}"
SHAPES = {
    "image": [BATCH, CHANNELS, HEIGHT, WIDTH],
    "rois": [BOXES, 5],
    "pooled": [BOXES, CHANNELS, SIDE, SIDE],
    "argmax": [BOXES, CHANNELS, SIDE, SIDE],
    "scores": [BOXES, 2, SIDE, SIDE],
    "mapping": [BOXES, 2, SIDE, SIDE],
    "offset": [BATCH, 18, HEIGHT, WIDTH],
    "offset_grad": [BATCH, 18, HEIGHT, WIDTH],
    "mask": [BATCH, 9, HEIGHT, WIDTH],
    "mask_grad": [BATCH, 9, HEIGHT, WIDTH],
    "columns": [9 * CHANNELS, BATCH * HEIGHT * WIDTH],
    "boxes": [BOXES, 4],
    "overlaps": [BOXES * 4],
    "keep": [BOXES],
    "unions": [BOXES, BOXES],
}
FIXED_DTYPES = {
    "argmax": "int32",
    "mapping": "int32",
    "overlaps": "int64",
    "keep": "bool",
    "unions": "float32",
}


class Launch(NamedTuple):
    kernel: str
    dtype: str
    grid: str
    block: str
    arguments: str


def launches() -> Iterator[Launch]:
    def flat(kernel: str, dtype: str, tensor: str, arguments: str) -> Launch:
        """A launch with a thread for each element of a tensor, whose count comes first."""
        count = math.prod(SHAPES[tensor])
        return Launch(kernel, dtype, str(-(-count // 512)), "512", f"{count},{arguments}")

    sizes = f"0.5,{IMAGE},{SIDE},{SIDE}"
    strides = ",".join(f"pooled.stride({axis})" for axis in range(4))
    span = math.prod(SHAPES["image"])
    pooling = {
        "roi_pool_forward": f"image,{sizes},rois,pooled,argmax",
        "roi_pool_backward": f"pooled,argmax,{BOXES},{sizes},image,rois,{strides},{span}",
        "roi_align_forward": f"image,{sizes},2,1,rois,pooled",
        "roi_align_backward": f"pooled,{sizes},2,1,image,rois,{strides},{span}",
        "ps_roi_pool_forward": f"image,{sizes},rois,2,scores,mapping",
        "ps_roi_pool_backward": f"scores,mapping,{BOXES},{sizes},2,image,rois,{span}",
        "ps_roi_align_forward": f"image,{sizes},2,rois,2,scores,mapping",
        "ps_roi_align_backward": f"scores,mapping,{sizes},2,2,image,rois,{span}",
    }
    window = f"3,3,1,1,1,1,1,1,{BATCH}"  # Its size, padding, step and dilation.
    result = f"1,{HEIGHT},{WIDTH},1"  # One group, the size of the result, and a mask.
    deformable = {
        "im2col": (
            "image",
            f"image,offset,mask,{HEIGHT},{WIDTH},{window},{CHANNELS},{result},columns",
        ),
        "col2im": ("columns", f"columns,offset,mask,{IMAGE},{window},{result},image"),
        "col2im_coord": (
            "offset",
            f"columns,image,offset,mask,{IMAGE},{window},18,{result},offset_grad,mask_grad",
        ),
    }
    for real, dtype in DTYPES.items():
        for name, arguments in pooling.items():
            counted = "scores" if name.startswith("ps_") else "pooled"
            yield flat(f"{name}_kernel_impl<{real}>", dtype, counted, arguments)
        for name, (counted, arguments) in deformable.items():
            for index in ("int", "long"):
                yield flat(f"deformable_{name}_kernel<{real}, {index}>", dtype, counted, arguments)
        yield Launch(f"nms_kernel_impl<{real}>", dtype, "4,4", "64", f"{BOXES},0.5,boxes,overlaps")
        if dtype != "float16":
            arguments = f"{BOXES},{BOXES},rois,rois,unions"
            yield Launch(f"box_iou_rotated_cuda_kernel<{real}>", dtype, "7,13", "32,16", arguments)
    yield Launch("EmptyKernel", "float32", "1", "1", "")
    yield Launch("gather_keep_from_mask", "float32", "1", "4", f"keep,overlaps,{BOXES}")


def layout_file(dtype: str) -> str:
    tensors = [
        {
            "name": name,
            "dtype": FIXED_DTYPES.get(name, dtype),
            "shape": shape,
            "strides": [math.prod(shape[axis + 1 :]) for axis in range(len(shape))],
            "offset": 0,
            "storage": storage,
        }
        for storage, (name, shape) in enumerate(SHAPES.items())
    ]
    return json.dumps({"version": 1, "tensors": tensors})


def main(audit: str, library: str) -> None:
    verdicts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        layouts = Path(folder, "layouts.json")
        for launch in launches():
            layouts.write_text(layout_file(launch.dtype))
            command = [audit, str(layouts), "--json", "--kernel", f"{library}:{launch.kernel}"]
            command += ["--grid", launch.grid, "--block", launch.block]
            done = subprocess.run(
                [*command, "--args", launch.arguments], capture_output=True, text=True, check=False
            )
            if done.returncode not in (0, 1):
                sys.exit(f"{launch.kernel}: {done.stderr}")
            tensors = json.loads(done.stdout)["files"][0]["tensors"]
            own = {each["name"]: each["verdict"] for each in tensors if each.get("verdict")}
            print(launch.kernel, *(f"{name}: {verdict}" for name, verdict in own.items()), sep="  ")
            verdicts.update(own.values())
    print(f"{len(list(launches()))} kernels, {verdicts.total()} tensors:", dict(verdicts))


if __name__ == "__main__":
    main(*sys.argv[1:])
