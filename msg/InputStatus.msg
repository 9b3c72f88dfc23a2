# The statistics of one input topic of a node.

string topic
float64 rate    # Hz, over the last second
float64 age     # s, of the last message; NaN before the first
uint64 dropped  # messages lost or rejected since the start
bool timed_out  # the topic is required, and has had no message for 2 s
