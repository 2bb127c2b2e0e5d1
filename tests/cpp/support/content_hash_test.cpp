#include "support/content_hash.h"

#include <gtest/gtest.h>

namespace aneroid {
namespace {

Content counting(const std::string& text, int& times_made) {
  Content content(std::string("header"));
  content.append(text.size(), [text, &times_made] {
    ++times_made;
    return Bytes(text);
  });
  return content;
}

std::string unwritten_uuid(const std::string& text) {
  int times_made = 0;
  ContentHash hash;
  hash.add(counting(text, times_made));
  return hash.uuid();
}

TEST(ContentHash, DoesNotMakeAWrittenPieceAgain) {
  int times_made = 0;
  ContentHash hash;
  EXPECT_EQ(hash.add(counting("weights", times_made)).flatten().view(), "headerweights");
  EXPECT_EQ(hash.uuid(), unwritten_uuid("weights"));
  EXPECT_EQ(times_made, 1);
}

TEST(ContentHash, ChangesWithOneByte) {
  EXPECT_NE(unwritten_uuid("weights"), unwritten_uuid("weighty"));
}

}  // namespace
}  // namespace aneroid
