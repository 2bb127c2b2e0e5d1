#pragma once

#include <string>
#include <utility>
#include <vector>

#include "support/files.h"

namespace aneroid {

/// An archive's entries, in its own order.
using ZipEntries = std::vector<std::pair<std::string, Bytes>>;

bool looks_like_zip(const Bytes& file);

/// Reads an archive. Stored entries are views into `file`, and are not checked against their
/// checksums, which would read every weight; compressed ones are inflated and checked.
ZipEntries read_zip(const Bytes& file);

/// The entries as a folder, without macOS's litter and without the top folders that all share.
FileTree unwrap_folder(const ZipEntries& entries);

/// An archive of stored entries with fixed dates, so that equal entries give equal bytes.
Content write_zip(const std::vector<std::pair<std::string, Content>>& entries);

}  // namespace aneroid
