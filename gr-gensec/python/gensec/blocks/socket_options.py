"""Options of the ZeroMQ sockets on which blocks only send."""

MAX_HANDSHAKE_BYTES = 256
"""The size limit for incoming messages, which are only the peer's handshake and subscriptions."""
LINGER_MS = 1000
"""How long a closed socket keeps trying to deliver its queued messages."""
