"""TGFormer's decoder, which is MeMOTR's: one set of weights and one self-attention for both kinds of query."""

import torch
from torch import Tensor

from fusiontrack_cli.model.decoder.joint import DecoderLayer, JointDecoder, Settle
from fusiontrack_cli.model.decoder.proposals import ObjectQueries
from fusiontrack_cli.model.queries import Followed, Observation, TrackQueries


class SharedDecoder(JointDecoder):
    """The first layer detects everything, alone. In the others the detect queries see the tracks, and look only for
    what is not yet tracked. So the objects of `detect` are provisional, and `follow` gives the final ones.
    """

    def _detecting_layers(self) -> list[DecoderLayer]:
        return self._layers()[:1]

    def follow(self, observation: Observation, tracks: TrackQueries, settle: Settle) -> Followed:
        objects, (count, slots) = observation.objects, tracks.queries.shape[1:3]
        assert observation.features is not None, "`adopt` refuses given detections"
        together = ObjectQueries(
            queries=torch.cat([objects.queries[:, :, -1], tracks.queries.flatten(1, 2)], 1),
            anchors=torch.cat([objects.xyxy, tracks.anchors.repeat_interleave(slots, 1)], 1),
            logits=None,
            valid=torch.cat([objects.valid, tracks.valid.repeat_interleave(slots, 1)], 1),
        )
        decoded, layers = self._decode(observation.features, together, self._layers()[1:], None)

        def detecting(tensor: Tensor) -> Tensor:
            return tensor[:, : -count * slots]

        def tracking(tensor: Tensor) -> Tensor:
            return tensor[:, -count * slots :].unflatten(1, (count, slots))

        return Followed(
            queries=tracking(decoded.queries),
            predictions=[layer.map(tracking) for layer in layers],
            affinities=[],
            claims=None,
            newborn=decoded.map(detecting),
            newborn_predictions=[layer.map(detecting) for layer in layers],
        )
