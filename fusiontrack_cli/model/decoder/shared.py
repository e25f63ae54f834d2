"""TGFormer's decoder, which is MeMOTR's: one set of weights and one self-attention for both kinds of query."""

import torch
from torch import Tensor

from fusiontrack_cli.model.association.association import Matcher
from fusiontrack_cli.model.decoder.joint import JointDecoder
from fusiontrack_cli.model.decoder.proposals import ObjectQueries
from fusiontrack_cli.model.queries import Observation, TrackOutputs, TrackQueries


class SharedDecoder(JointDecoder):
    """The first layer detects everything, alone. In the others the detect queries see the tracks, and look only for
    what is not yet tracked. So the detection branch's objects are provisional, and the track branch's final.
    """

    detecting_layers = 1

    def track_branch(self, observation: Observation, tracks: TrackQueries, match: Matcher) -> TrackOutputs:
        objects, count = observation.objects, observation.objects.valid.shape[1]
        assert observation.features is not None, "`adopt` refuses given detections"
        together = ObjectQueries(
            queries=torch.cat([objects.queries[:, :, -1], tracks.queries.flatten(1, 2)], 1),
            anchors=torch.cat([objects.xyxy, tracks.each_slot(tracks.anchors)], 1),
            logits=None,
            valid=torch.cat([objects.valid, tracks.each_slot(tracks.valid)], 1),
        )
        decoded, layers = self._decode(observation.features, together, self._layers()[1:], None)

        def detecting(tensor: Tensor) -> Tensor:
            return tensor[:, :count]

        def tracking(tensor: Tensor) -> Tensor:
            return tracks.grouped(tensor[:, count:])

        return TrackOutputs(
            queries=tracking(decoded.queries),
            predictions=[layer.map(tracking) for layer in layers],
            affinities=[],
            matches=None,
            newborn=decoded.map(detecting),
            newborn_predictions=[layer.map(detecting) for layer in layers],
        )
