from svmkit._qp.variables import Variables
from svmkit._typing import Indices

def choose_working_set(variables: Variables, size: int, previous: Indices) -> Indices: ...
