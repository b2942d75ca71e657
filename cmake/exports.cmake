# Writes the linker's list of what the shared libraries export. tests/install/exports checks it.

# All of namespace tickloop is exported, but of tickloop::detail only these two lists.

# What the inline code of the public headers calls.
set(for_headers
  AnyChannel AnyGenerator AnyRemoteChannel Arena Combination ForeignFrame Frame GeneratorFrame Guest GuestOperation Heap Locals Owner
  PromiseState RemoteCall Task assertion_failed code_of copy_with current_context current_locals
  destroy_dying_owners frame_time heap_bypassed idle_deadline interrupt limit_wait loop_owner
  make_remote_promise misuse parts_of post_owned run_cores run_seeds
  settle_after_checkpoint settle_remotely spawn_process start_call start_child start_scope thrown_in_handler top_owner
  wrong_thread)

# What one of our libraries calls in another. Its version is that of the release, so libraries of two
# releases refuse to load together.
set(between_libraries
  Alarm AnyWaitQueue DeadlineSignal Inbox IoCore LoopResource Losses Operation PendingWait PoolJob
  PoolThread QueuedWait ReadQueue StopListener StreamCore Watcher WriteSignalsBlocked
  after_checkpoint clear_timer clock_is_simulated cpu_quota creators_signal_mask describe_ending
  enqueue exiting_from_a_callback finish_writes_if_exiting futex_wait futex_wake has_second_cpu
  hold_reply io_is_ready is_cancellation loop_time lower_case note_passage open_again own_inbox pin_module process_id
  process_is_exiting read_some refuse_wait refuse_write replay report_line report_shortage
  run_as_io_at run_in_task running_job sharing_of short_function_name start_thread start_timer tear_down_for_io text_of
  unheard_losses watch_for_exit woke_a_thread write_some)

# Functions, constant member functions, type information, and the thunks of multiple inheritance.
function(mangled_patterns result)
  set(patterns "")
  foreach(name IN LISTS ARGN)
    foreach(kind _ZN _ZNK _ZT[ISV]N _ZThn*_N _ZThn*_NK)
      string(APPEND patterns "    ${kind}8tickloop${name}*;\n")
    endforeach()
  endforeach()
  set(${result} "${patterns}" PARENT_SCOPE)
endfunction()

foreach(list for_headers between_libraries)
  set(names "")
  foreach(name IN LISTS ${list})
    string(LENGTH ${name} length)
    list(APPEND names 6detail${length}${name})
  endforeach()
  mangled_patterns(${list} ${names})
endforeach()
# A mangled name begins with its length, so these match every name but "6detail".
mangled_patterns(public [1-57-9] 6[A-Za-ce-z])

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/exports.map @ONLY CONTENT [[
TICKLOOP {
  global:
@public@@for_headers@
  local: *;
};
TICKLOOP_PRIVATE_@PROJECT_VERSION@ {
  global:
@between_libraries@};
]])
