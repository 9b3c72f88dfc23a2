# A PLUS server, over OpenIGTLink. The igtl_tracker node republishes its transforms on the default topics.
# From a server that sends StylusTipToReference and no StylusToTracker, it republishes the tip on pointer/point.

/**/igtl_tracker:
  ros__parameters:
    host: 127.0.0.1
    port: 18944
    pointer: StylusToTracker
    reference: ReferenceToTracker
