// Declares the objects behind the handles of the I/O library.
#pragma once

#include "tickloop/detail/base/access.hpp"

namespace tickloop::detail {

class Acceptor;
class Arena;
class CoreGroup;
class DatagramCore;
class DatagramTransport;
class FileCore;
class HttpBackend;
class IoCore;
class ListenerCore;
class NetworkModel;
class PathWatchCore;
class ProcessCore;
class SignalsCore;
class StreamCore;
class TlsSettings;
struct Lanes;
struct ReleasedParts;

/// Returns the object behind an `Io`, a `Stream` or a `File`.
template <class Handle>
auto& core_of(const Handle& handle) {
  return Access::core(handle);
}

}  // namespace tickloop::detail
