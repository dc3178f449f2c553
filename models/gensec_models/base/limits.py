"""Operating ranges, defaults and input limits that the point-cloud codecs, the blocks and the commands share."""

OBJECT_POINT_COUNT = 1024
"""Number of points that the point codec's encoder takes and its decoder returns."""

DATASET_POINT_COUNT = 2 * OBJECT_POINT_COUNT
"""Default number of points that a training dataset stores for each object."""

POINT_CODEC_RATES = (32, 64, 128, 256, 384, 512, 640, 768, 896, 1024)
"""Supported rates, in real symbols per object."""

POINT_CODEC_MIN_SNR_DB = -15.0
"""Lower end of the SNR range that every point codec model covers."""
POINT_CODEC_MAX_SNR_DB = 20.0
"""Upper end of the SNR range that every point codec model covers."""

POINT_CODEC_TRAINING_SNRS_DB = (-15.0, -10.0, -5.0, 0.0, 5.0, 10.0, 15.0, 20.0)
"""That range in 5 dB steps, for training and evaluation at discrete SNRs."""

DEFAULT_BURST_MAX_WAIT_S = 0.2
"""Longest time that an object from a live source waits for further objects to fill its burst."""

DEFAULT_TARGET_CHAMFER_DISTANCE = 2.5e-3
"""Chamfer distance that automatic rate control aims for."""

MAX_KEYPOINTS = 32
"""Maximum number of keypoints per object."""

MAX_OUTPUT_POINTS = 262_144
"""Maximum number of points that the point codec's decoder generates for one object."""

MAX_REFINEMENT_STEPS = 1000
"""Maximum number of steps of the point codec's `refine` option."""

DENSE_CODEC_THRESHOLD_POINTS = 8192
"""A file with more points than this uses the dense codec, unless the user selects a codec."""

MAX_DENSE_POINTS = 30_000_000
"""Maximum number of points in a scan for the dense codec."""

DENSE_CODEC_RATES = range(256, 1_000_001)
"""Supported rates of the dense codec and of other codecs with a free choice of rate, in real symbols."""

MAX_COUNT_OPTION = 1_000_000
"""Upper limit of any count that a user sets for one run, such as repeats, frames or steps."""
