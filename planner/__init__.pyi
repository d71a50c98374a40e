# The public API: `import planner` gives exactly these names.

from . import ops as ops
from .compiler import compile as compile
from .errors import BindingError as BindingError
from .errors import BudgetError as BudgetError
from .errors import BusyError as BusyError
from .errors import GraphError as GraphError
from .errors import InputError as InputError
from .errors import LimitError as LimitError
from .errors import MissingToolError as MissingToolError
from .errors import OperandCountError as OperandCountError
from .errors import OperandTypeError as OperandTypeError
from .errors import PlannerError as PlannerError
from .errors import StateError as StateError
from .errors import StorageError as StorageError
from .errors import UnsupportedError as UnsupportedError
from .errors import VerificationError as VerificationError
from .exporter import Export as Export
from .exporter import export as export
from .graphs import Builder as Builder
from .graphs import DType as DType
from .graphs import Graph as Graph
from .graphs import Quantisation as Quantisation
from .graphs import Tensor as Tensor
from .graphs import TensorType as TensorType
from .graphs import bounded_dim as bounded_dim
from .graphs import format_graph as format_graph
from .graphs import parse_graph as parse_graph
from .plan import Plan as Plan
from .plan import load as load
from .runtime.runtime import Runtime as Runtime
from .solver import Buffer as Buffer
from .solver import CapacityError as CapacityError
from .solver import Gap as Gap
from .solver import Solution as Solution
from .solver import solve as solve

__version__: str
