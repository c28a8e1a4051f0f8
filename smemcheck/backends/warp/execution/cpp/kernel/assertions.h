// For a module in debug mode, whose own assertions count.
#pragma once

#undef assert
#define assert(condition) ((condition) ? (void)0 : smemcheck::trap("a failed assertion"))
