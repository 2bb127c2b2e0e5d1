#pragma once

#include <string_view>

#include "support/files.h"

namespace aneroid {

/// The kinds of output. Each may replace only its own kind.
enum class FileKind : uint8_t { Pte, Package, Arrays, Page, Baseline, Plan, Recording, CoreAi };

inline bool is_folder(FileKind kind) {
  return kind == FileKind::Package || kind == FileKind::CoreAi;
}

/// Such as "a .pte" or "a baseline".
std::string_view name_of(FileKind kind);

/// Throws an Error, which leaves naming the file to the caller, if `path` is named as another kind,
/// or if something of another kind is there. An empty file or folder holds nothing to lose.
void require_room_for(FileKind kind, const Path& path);

/// Throws an Error if the package at `old`, if there is one, holds a file that is no part of its
/// model and that the package `replacement` lacks.
void require_nothing_lost(const Path& old, const Path& replacement);

}  // namespace aneroid
