"""Finds the blocks of a flowgraph, so that they can be stopped together and exchange flow control credits.

GNU Radio does not tell a block which flowgraph it is in. Here a flowgraph is a set of gr-gensec blocks that are
connected through message ports.
"""

from weakref import WeakSet

from gensec.blocks.roles import SupervisedBlock, WindowOwner

_REGISTERED_BLOCKS: WeakSet[SupervisedBlock] = WeakSet()


def register_block(block: SupervisedBlock) -> None:
    """Make a block known to the functions of this module, for as long as it exists."""
    _REGISTERED_BLOCKS.add(block)


def _get_endpoint_aliases(block: SupervisedBlock) -> set[str]:
    """Return the aliases of a block and of all blocks that it sends messages to."""
    aliases = {block.alias()}
    for port in block.output_ports:
        aliases.update(block.list_subscribers(port))
    return aliases


def find_connected_blocks(block: SupervisedBlock) -> set[SupervisedBlock]:
    """Return `block` and all registered blocks that are connected to it by messages, directly or indirectly."""
    unvisited = {candidate: _get_endpoint_aliases(candidate) for candidate in list(_REGISTERED_BLOCKS)}
    connected_blocks = {block}
    connected_aliases = unvisited.pop(block)
    while True:
        neighbors = [candidate for candidate, aliases in unvisited.items() if aliases & connected_aliases]
        if not neighbors:
            return connected_blocks
        for neighbor in neighbors:
            connected_blocks.add(neighbor)
            connected_aliases |= unvisited.pop(neighbor)


def halt_flowgraph(block: SupervisedBlock) -> None:
    """Stop all blocks in the flowgraph of `block` at once, including those that a radio would keep running."""
    for connected_block in find_connected_blocks(block):
        connected_block.is_halted = True
        connected_block.finish()


def find_unconnected_window_owner(flow_control_id: int) -> SupervisedBlock | None:
    """Return the block that owns a credit window, or None if there is none or its `progress` input is connected."""
    blocks = list(_REGISTERED_BLOCKS)
    connected_aliases: set[str] = set()
    for block in blocks:
        if "progress" in block.output_ports:
            connected_aliases.update(block.list_subscribers("progress"))
    for block in blocks:
        if isinstance(block, WindowOwner) and block.window.flow_control_id == flow_control_id:
            return None if block.alias() in connected_aliases else block
    return None


def finish_external_sources(sink: SupervisedBlock) -> None:
    """Finish the blocks that feed the flowgraph of `sink` from outside, which would otherwise keep it running."""
    for block in find_connected_blocks(sink):
        if block.ends_with_sink:
            block.finish()
