#include "ops/traits.h"

#include <gtest/gtest.h>

#include "ops/registry.h"

namespace aneroid {
namespace {

TEST(Traits, ImplyEachOther) {
  for (const OpDef& def : all_ops()) {
    const auto has = [&](Traits traits) { return has_trait(def.name, traits); };
    EXPECT_TRUE(!has(kReshapes | kRearranges | kSlices | kGathers | kJoins) || has(kMovesData))
        << def.name;
    EXPECT_TRUE(!has(kRounds | kCasts) || has(kElementwise)) << def.name;
    EXPECT_TRUE(!has(kLayer) || has(kContracts)) << def.name;
    EXPECT_EQ(has(kReduces), def.name.starts_with("reduce_") || def.name.ends_with("_pool"))
        << def.name;
  }
  EXPECT_FALSE(has_trait("an_op_of_next_year", ~Traits{0}));
}

TEST(Traits, NameOneDecoderForEachCompression) {
  for (const OpDef& def : all_ops()) {
    const Op op{.type = std::string(def.name)};
    ASSERT_EQ(op.is_decoder(), compression_of(&op) != Compression::None) << def.name;
    EXPECT_TRUE(!op.is_decoder() || decoder_for(compression_of(&op)) == def.name) << def.name;
  }
}

}  // namespace
}  // namespace aneroid
