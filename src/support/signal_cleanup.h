#pragma once

#include <filesystem>
#include <mutex>

// SIGINT, SIGTERM and SIGHUP end a process without running its destructors. While there are folders
// to remove, each of them that would do so is caught, and raised again once the folders are gone. A
// signal that the program handles or ignores is left to it.

namespace aneroid {

/// While this is held, such a signal waits, so that a step of several system calls is not split.
[[nodiscard]] std::unique_lock<std::recursive_mutex> defer_signals();

/// Has `folder` removed if a signal ends the process before `forget_on_signal` is called for it.
void remove_on_signal(const std::filesystem::path& folder);
void forget_on_signal(const std::filesystem::path& folder);

}  // namespace aneroid
