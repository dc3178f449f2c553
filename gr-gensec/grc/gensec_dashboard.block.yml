id: gensec_dashboard
label: Dashboard
category: '[GenSeC]/Sources and Sinks'
flags: [python]

parameters:
- id: gui_hint
  label: GUI Hint
  dtype: gui_hint
  hide: part

inputs:
- domain: message
  id: frames

outputs:
- domain: message
  id: progress
  optional: true
  hide: true

templates:
  imports: |
    from gensec.blocks.base import fail_on_block_errors
    from gensec.blocks.process_tuning import tune_process
    from gensec.blocks.dashboard import Dashboard
  make: |-
    Dashboard()
    fail_on_block_errors()
    tune_process()
    ${ gui_hint() % 'self.{}.widget'.format(id) }

documentation: |
  Displays a link in a Qt GUI: the clouds in 3D, an SNR meter, the spectrum, the rate, the frame rate, the
  latency and the losses. It never blocks the link, and writes no files.

  Ports:
  - frames (in): the transmitter's sent port, the receiver's decoded objects, or both.

  It can be used together with a Cloud Sink, or instead of one.

file_format: 1
