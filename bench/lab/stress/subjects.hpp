// The lab's own queues.
#pragma once

#include <tickloop/lab.hpp>
#include <vector>

namespace tickloop::lab {

/// tickloop, and then its peers.
std::vector<Subject> built_in_subjects();

/// A ring and a futex, for one producer: the least that a consumer which sleeps can do.
Subject floor_subject();

}  // namespace tickloop::lab
