id: gensec_cloud_source
label: Cloud Source
category: '[GenSeC]/Sources and Sinks'
flags: [python]

parameters:
- id: path
  label: File or Directory
  dtype: file_open
  default: ''
- id: repeat
  label: Repeat
  dtype: int
  default: '1'
- id: tiles
  label: Tiles
  dtype: int
  default: '1'
  hide: ${ 'part' if tiles == 1 else 'none' }
- id: window
  label: Max Frames in Flight
  dtype: int
  default: '8'
  hide: part
- id: keep_outliers
  label: Keep Outliers
  dtype: bool
  default: 'False'
  hide: part
- id: columns
  label: Columns
  dtype: string
  default: ''
  hide: part

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: cloud

asserts:
- ${ repeat >= 0 }
- ${ 1 <= tiles <= 256 }
- ${ window >= 1 }

templates:
  imports: from gensec.blocks.cloud_source import CloudSource
  make: CloudSource.from_path(${path}, ${tiles}, ${repeat}, ${window}, ${keep_outliers}, ${columns})

documentation: |
  Reads a point cloud or a mesh, or all those in a directory, and sends 1,024 points of each. If the path is
  empty, it sends the bundled objects.

  Ports:
  - cloud (out): the points of each object or tile, centered and scaled to an RMS radius of 1.

  Repeat 0 repeats the objects indefinitely. Tiles splits each file into that many frames of 1,024 points,
  which the Cloud Sink joins.

  Isolated points and points at 0,0,0 are removed and counted, unless Keep Outliers is set. Columns, such as
  _,x,y,z, gives the layout of an ambiguous table or .bin file.

  The Cloud Sink paces this block, and the flowgraph ends after the last frame.

file_format: 1
