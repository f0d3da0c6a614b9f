"""What live cameras give up when the box cannot keep pace. Files take no part in it.

Control runs in one loop, in one direction:

1. A process's `throttle` measures its cameras' lag and detector time, and sends a `LoadReport`.
2. The node's `controller` sets the price of a detection pass (`budget`) and which cameras sleep or
   wait their turn (`shedding`), and answers with an `Allowance`.
3. Each camera's next batch obeys it: the policy heeds the price, and `dropping` picks the packets.
"""
