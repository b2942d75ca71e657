// Refuses a build without exceptions. Each header with a `try` block includes this, directly or
// not.
#pragma once

#ifndef __cpp_exceptions
#error "tickloop reports errors by C++ exceptions. Compile this file without -fno-exceptions."
// The build has failed. These keep each `try` block from adding an error of its own.
#pragma GCC system_header
#define try if (true)
#define catch(...) if (false)
#endif
