#include "xla/marker.h"

#ifdef NATIVE
#define FEATURES "native"
#else
#define FEATURES "release"
#endif

extern "C" const char* jaxlib_marker() { return "original " XLA_MARKER " " FEATURES; }
