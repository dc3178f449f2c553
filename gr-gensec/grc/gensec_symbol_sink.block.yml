id: gensec_symbol_sink
label: Symbol Sink
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5556"'

inputs:
- domain: message
  id: symbols

outputs:
- domain: message
  id: frames
  optional: true

templates:
  imports: from gensec.blocks.symbol_sink import SymbolSink
  make: SymbolSink(${address})

documentation: |
  Forwards received symbols through a ZeroMQ PUSH socket to a decoder in another process or on another host.

  Ports:
  - symbols (in): received symbols from a Burst Receiver.
  - frames (out): a record of each forwarded or dropped frame, for a Cloud Sink.

  Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
