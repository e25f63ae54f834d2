"""The networks of FusionTrack and TGFormer."""
