// Refuses a build without exceptions. Each header with a `try` block includes this, directly or
// not.
#pragma once

#ifndef __cpp_exceptions
#error "tickloop reports errors by C++ exceptions. Compile this file without -fno-exceptions."
// The build has already failed. These macros keep each `try` block from adding another error.
#pragma GCC system_header
#define try if (true)
#define catch(...) if (false)
#endif
