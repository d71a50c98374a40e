"""What every importer returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ir.dtypes import Array
from ir.graph import Graph


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    attachments: Mapping[str, Array] = field(default_factory=dict)
    """Flat uint8 arrays that an exporter must preserve, such as the source file. Constants that
    are views of one are not stored again in a plan file."""
    path: Path | None = None
    """The file that an export must not replace unasked. A plan file doesn't record it."""
    data_files: tuple[Path, ...] = ()
    """The other files that its weights were read from, which no command may replace either."""
    notes: tuple[str, ...] = ()
    """What the user must know about how it was read, each as whole sentences."""
    operator_types: Mapping[str, str] = field(default_factory=dict)
    """For messages: by tensor, what the file calls the operator that makes it. It isn't saved."""
