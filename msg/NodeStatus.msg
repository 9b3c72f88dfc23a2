# One node's status: the typed form of its entry on /diagnostics. Published at 1 Hz and on change, and latched.

uint8 LEVEL_OK=0
uint8 LEVEL_WARN=1
uint8 LEVEL_ERROR=2

std_msgs/Header header
string node   # its name, without the namespace
uint8 level
string state  # specific to the node
string code   # the error code; empty without an error
string text   # state, error and timed-out inputs, for display

InputStatus[] inputs
string[] replay_topics  # the resolved input topics that a bag needs to replay this node
