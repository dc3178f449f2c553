"""Few-shot 3D keypoint detection after B2-3D: image features of a few labeled shapes are matched on a new shape.

docs/guides/keypoints.md describes the method.
"""
