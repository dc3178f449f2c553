id: gensec_symbol_source
label: Symbol Source
category: '[GenSeC]/Sockets'
flags: [python]

parameters:
- id: address
  label: Address
  dtype: string
  default: '"5556"'

inputs:
- domain: message
  id: progress
  optional: true
  hide: true

outputs:
- domain: message
  id: symbols

templates:
  imports: from gensec.blocks.symbol_source import SymbolSource
  make: SymbolSource(${address})

documentation: |
  Reads the frames of a Symbol Sink. The Cloud Sink paces this block.

  Ports:
  - symbols (out): the received symbols, for a decoder.

  Address is PORT on the loopback interface, or HOST:PORT.

file_format: 1
