id: gensec_semantic_encoder
label: Semantic Encoder
category: '[GenSeC]/Point Cloud Codec'
flags: [python]

parameters:
- id: model
  label: Model
  dtype: string
  default: default
- id: device
  label: Device
  dtype: enum
  default: auto
  options: [auto, cpu, cuda]
  hide: part

inputs:
- domain: message
  id: cloud

outputs:
- domain: message
  id: feature

templates:
  imports: from gensec.blocks.semantic_encoder import SemanticEncoder
  make: SemanticEncoder(${model}, '${device}')

documentation: |
  Extracts a point cloud's semantic feature. Patches from keypoint-led farthest point sampling (KP-FPS) pass
  through a PointNet and a transformer, and are pooled into cells.

  Ports:
  - cloud (in): clouds from a Cloud Source, a Cloud Listener or a Keypoint Detector.
  - feature (out): each feature, for the JSCC Encoder.

  Model is the name of bundled weights, or the path of a weights file. All codec blocks of a link need the
  same model.

file_format: 1
