// A `File` on a descriptor. Loop thread only.
#pragma once

#include <memory>

#include "files/file_job.hpp"
#include "pool/io_core.hpp"

namespace tickloop::detail {

File make_real_file(std::shared_ptr<IoCore> io, OpenFile opened, OpenOptions options,
                    std::shared_ptr<Turnstile> paths_order, Site site);

/// For what is known to be a pipe or a terminal.
Stream stream_of(IoCore& io, OpenFile opened, Site site);

}  // namespace tickloop::detail
