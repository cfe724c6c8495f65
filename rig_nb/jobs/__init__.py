"""Many rows through one model, in four stages.

A `Source` has the rows, and a `Task` says what is asked of each and how its answer is read. An `Executor`
gets the answers, in requests that a `Sender` delivers. What became of each row is in the job's `Outcomes`,
from which the verb makes its result.
"""
