"""The schemes that a learned codec is compared with: mostly source coders behind an LDPC code."""
