"""One tree as indented text."""

from gpuforest.export.description import Description, ShownNode


def tree_text(description: Description, max_depth: int | None) -> str:
    """Return a heading, then a line for each branch."""
    nodes = description.nodes(max_depth)
    root = next(nodes)
    heading = f"tree {description.number}"
    lines = [heading + (_ending(description, root) if root.is_end else f"  [{root.size_text()}]")]
    for node in nodes:
        assert node.condition
        line = f"{'|   ' * (node.depth - 1)}|-- {node.condition.column} {node.condition.test()}"
        lines.append(line + _ending(description, node) if node.is_end else line)
    return "\n".join([*lines, ""])


def _ending(description: Description, node: ShownNode) -> str:
    outcomes = ", ".join([outcome.text for outcome in description.outcomes(node)])
    return f" -> {outcomes}  [{node.size_text()}]"
