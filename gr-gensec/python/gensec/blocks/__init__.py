"""The GNU Radio blocks, one in each module. docs/reference/blocks.md describes their ports and messages."""
