// With WRONG defined, this must give one short error that names the mistake.
#include <string>
#include <tickloop/runtime.hpp>

void recover(const tickloop::Promise<int>& number) {
#ifdef WRONG
  number.catch_error([] { return std::string("none"); });
#else
  number.catch_error([] { return 0; });
#endif
}
