#include "support/bytes.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace aneroid {
namespace {

constexpr uint64_t kPieceSize = 5 << 20;

/// Enough pieces for several batches, each filled with its own letter.
Content letters(std::string_view text) {
  Content content;
  for (const char letter : text) {
    content.append(kPieceSize, [letter] {
      require(letter != '!', "a damaged weight");
      return Bytes(std::string(kPieceSize, letter));
    });
  }
  return content;
}

TEST(Content, HandsOverPiecesInOrder) {
  for (const std::string_view text : {"", "a", "abcd", "abcdefghijklmnopq"}) {
    std::string seen;
    letters(text).for_each_piece([&](const Bytes& piece) { seen += piece.view().back(); });
    EXPECT_EQ(seen, text);
  }
}

TEST(Content, PassesOnAnErrorFromAnyThread) {
  EXPECT_THROW(letters("abcdefghi!k").for_each_piece([](const Bytes&) {}), Error);
  EXPECT_THROW(letters("abcdefghijk").for_each_piece([](const Bytes&) { fail("a full disk"); }),
               Error);
}

}  // namespace
}  // namespace aneroid
