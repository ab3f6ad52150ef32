#include "xla/marker.h"

extern "C" const char* mosaic_marker() { return "original " XLA_MARKER; }
