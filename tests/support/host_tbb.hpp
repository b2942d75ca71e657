// A host application's own use of oneTBB. Built without ThreadSanitizer, as the pool's use is.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <tickloop/worker_pool.hpp>

namespace host {

std::shared_ptr<void> limit_parallelism(std::size_t threads);

/// How many threads a `parallel_for` may have.
std::size_t allowed_width();

/// Runs a `parallel_for` in an arena of the host's, whose bodies wait a while for `wanted` of them
/// to run at once. Gives how many did.
std::size_t parallel_for_width(std::size_t wanted);

/// The sum of 0 to `count - 1`, by `parallel_reduce`.
long parallel_sum(long count);

/// Runs a `parallel_for` in the caller's arena, and says whether two bodies ran at once.
bool nested_for_is_parallel();

/// Runs `function` inside the host's own arena, and then takes part in its work for a while.
void wait_inside_own_arena(const std::function<void()>& function);

bool inside_arena();
/// Whether the caller has a slot of its arena that is not the first, which is reserved.
bool on_a_worker();

/// The host's own arena is told from others by its width.
tickloop::WorkerPool pool_in_own_arena();
bool inside_own_arena();
/// Gives `function` a pool in an arena whose slots are all held by a `parallel_for` meanwhile.
void while_an_arena_is_full(const std::function<void(const tickloop::WorkerPool&)>& function);

}  // namespace host
