id: gensec_diffusion_decoder
label: Diffusion Decoder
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
- id: sampler
  label: Sampler
  dtype: enum
  default: auto
  options: [auto, rectified, ddim, ddpm]
  option_labels: [Model default, Rectified, DDIM, DDPM]
  hide: part
- id: points
  label: Points
  dtype: int
  default: '1024'
  hide: part
- id: steps
  label: Steps
  dtype: int
  default: '0'
  hide: part
- id: seed
  label: Seed
  dtype: int
  default: '0'
  hide: part
- id: surface
  label: Surface Model
  dtype: string
  default: auto
  hide: part

inputs:
- domain: message
  id: feature

outputs:
- domain: message
  id: cloud

asserts:
- ${ 1 <= points <= 262144 }
- ${ steps >= 0 }
- ${ seed >= 0 }

templates:
  imports: from gensec.blocks.diffusion_decoder import DiffusionDecoder
  make: DiffusionDecoder(${model}, '${device}', sampler='${sampler}', steps=${steps}, points=${points}, seed=${seed}, surface=${surface})

documentation: |
  Generates a point cloud from a received semantic feature.

  Ports:
  - feature (in): features from the JSCC Decoder.
  - cloud (out): the generated points, for the Cloud Sink or the Dashboard.

  Steps 0 selects the model's default number of sampling steps.

  With more than 1,024 Points, the cloud is upsampled to a surface. Surface Model is auto, off (which fits
  local planes), or the path of a weights file.

file_format: 1
