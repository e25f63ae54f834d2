"""Multi-scale deformable attention: Numba on the CPU, Triton on CUDA."""

from fusiontrack_ops.op import ms_deform_attn
from fusiontrack_ops.reference import ms_deform_attn_reference

__all__ = ["ms_deform_attn", "ms_deform_attn_reference"]
