"""What live cameras give up when the box cannot keep pace. Files take no part in it.

Control runs in one loop, in one direction:

1. A camera's `throttle` measures its lag and its detector time, and sends a `LoadReport`.
2. The node's `controller` sets the price of a detection pass (`budget`) and the order in which
   cameras give up frames (`shedding`), and answers with an `Allowance`.
3. The camera's next batch obeys it: the policy heeds the price, and `dropping` picks the frames.
"""
