"""Input and output of frame streams: playback, ZeroMQ sockets, and the formats of socket messages."""
