id: gensec_keypoint_detector
label: Keypoint Detector
category: '[GenSeC]/Point Cloud Codec'
flags: [python]

parameters:
- id: store
  label: Keypoint Store
  dtype: file_open
  default: ''
- id: views
  label: Views
  dtype: int
  default: '10'
- id: photos
  label: Posed Photos
  dtype: file_open
  default: ''
  hide: part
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
  id: cloud

asserts:
- ${ len(store) > 0 }
- ${ 1 <= views <= 64 }

templates:
  imports: from gensec.blocks.keypoint_detector import KeypointDetector
  make: KeypointDetector(${store}, ${views}, ${photos}, '${device}')

documentation: |
  Detects a cloud's semantic keypoints. It selects the most similar class in the Keypoint Store, and locates
  that class's keypoints with DINOv2 features of rendered views, or of the photos in a transforms.json. The
  images are not transmitted.

  Ports:
  - cloud (in): clouds from a Cloud Source or a Cloud Listener.
  - cloud (out): the same clouds with their keypoints, for the Semantic Encoder.

  The command gensec keypoints build creates a store.

file_format: 1
