#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/bytes.h"

namespace aneroid {

/// A 128-bit hash of `text`, spelled as a UUID.
std::string uuid_of(std::string_view text);

/// A hash of contents that is taken while they are written, so that costly pieces, such as weights
/// that are quantised on the way, are made only once. Equal bytes have an equal hash only
/// when they come in the same pieces.
class ContentHash {
 public:
  /// Adds `content` to what is hashed, and returns what to write in its place.
  Content add(const Content& content);

  /// Makes the pieces that have not yet been written.
  std::string uuid() const;

 private:
  class Piece;

  std::vector<std::shared_ptr<Piece>> pieces_;
};

}  // namespace aneroid
