"""The token design of the point codec, which keeps one token for each point group up to the channel code.

The object's points are sorted into `token_count` groups of `points_per_group` points, each a box of space. A feature
has the shape (batch, token_count, 3 * points_per_group + width): each group's coordinates, followed by its token.
"""
