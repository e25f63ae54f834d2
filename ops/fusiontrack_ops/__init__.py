"""Multi-scale deformable attention."""

from fusiontrack_ops.reference import ms_deform_attn_reference

ms_deform_attn = ms_deform_attn_reference

__all__ = ["ms_deform_attn", "ms_deform_attn_reference"]
