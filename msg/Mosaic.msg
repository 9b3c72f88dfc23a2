# The mosaic of the current or the latest area scan. Latched.

string STATE_BUILDING="building"
string STATE_SAVED="saved"
string STATE_FAILED="failed"  # nothing was saved

std_msgs/Header header  # the time of this update
string state
uint32 scan_count  # that of pivot_controller's state during the scan

string procedure  # the name of its directory in the procedure store
uint32 number
string path       # of the saved OME-TIFF on the mosaicker's computer; empty until then

uint32 frame_count
uint32 placed_count  # frames with a position in the mosaic
float64 pixel_size   # m; NaN if unknown, or until the mosaic is saved
float64 area         # m^2 that the mosaic covers; NaN if unknown

string code  # the error code of the cause of a failure, or of a warning; empty without one
string message
