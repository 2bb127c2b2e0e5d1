#include <gmock/gmock.h>

#include <random>

#include "ane/sketch.h"
#include "formats/coreml/package.h"
#include "formats/coreml/wire.h"
#include "formats/executorch/pte.h"
#include "formats/npz.h"
#include "formats/read.h"
#include "formats/zip.h"
#include "ir/compare.h"
#include "support/error.h"

namespace aneroid {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Bytes demo_file() {
  return map_file(ANEROID_SOURCE_DIR "/examples/demo/model.pte");
}

Model through_package(const Model& model) {
  FileTree files;
  for (const auto& [path, content] : coreml::write_package(model.programs[0])) {
    files[path] = content.flatten();
  }
  return {.programs = {coreml::read_package(files)}};
}

Tensor random_bits(DType dtype, std::mt19937& random) {
  Shape shape(random() % 4);
  std::ranges::generate(shape, [&] { return 1 + random() % 7; });
  std::vector<int64_t> values(element_count(shape));
  std::ranges::generate(values, [&] { return static_cast<int64_t>(random() % 300) - 100; });
  return Tensor::from_ints(dtype, shape, values);
}

TEST(RoundTrip, KeepsConstantsOfEveryDtype) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::Bool, DType::F16, DType::F32, DType::BF16, DType::I4, DType::I8,
                            DType::I16, DType::I32, DType::U1, DType::U2, DType::U3, DType::U4,
                            DType::U6, DType::U8, DType::U16, DType::U32}) {
    for (int trial = 0; trial < 8; ++trial) {
      Model model =
          sketch("fp16[2] x", "fp16 c = const()[val = fp16(1)]; fp16[2] y = relu(x = x);");
      Function& function = model.programs[0].functions[0];
      const LiteralPtr literal = make_literal(random_bits(dtype, random));
      function[function.body.ops[0].outputs[0]] = {"c", literal->type, literal};
      EXPECT_EQ(first_difference(model, through_package(model)), "") << to_string(literal->type);
    }
  }
}

TEST(RoundTrip, WritesADefaultInTheKindOfItsArray) {
  // The fields are Core ML's intDefaultValue, floatDefaultValue and doubleDefaultValue.
  for (const auto& [dtype, field] :
       {std::pair{DType::I32, 41}, {DType::F16, 51}, {DType::F32, 51}, {DType::F64, 61}}) {
    Model model = sketch("fp16[2] x", "fp16[2] y = relu(x = x);");
    model.programs[0].functions[0].signature.inputs = {{.name = "x", .dtype = dtype, .shape = {2}}};
    model.programs[0].functions[0].signature.inputs[0].default_value = 3;
    const Feature read = through_package(model).programs[0].functions[0].signature.inputs[0];
    EXPECT_EQ(read.default_value, 3);
    int last = 0;
    for (coreml::Fields array(coreml::bytes_field(coreml::bytes_field(read.encoded, 3), 5));
         array.next();) {
      last = array.number();
    }
    EXPECT_EQ(last, field);
  }
}

TEST(RoundTrip, KeepsAnUnknownOpAndUnknownFields) {
  Model model = sketch("fp16[2] x", "fp16[2] y = from_the_future(x = x, how: 'so');");
  model.programs[0].functions[0].body.ops[0].unknown_fields = "\xf8\x06\x07";
  model.programs[0].metadata["who"] = "someone";
  EXPECT_EQ(first_difference(model, through_package(model)), "");
  Model other = model;
  other.programs[0].functions[0].body.ops[0].unknown_fields.clear();
  EXPECT_THAT(first_difference(other, through_package(model)), HasSubstr("op 0"));
}

TEST(RoundTrip, ARewrittenPayloadGetsANewIdentifier) {
  const Model model = parse_model(demo_file());
  Model edited = model;
  edit_function(edited, {});
  const Model again = parse_model(executorch::write_pte(edited).flatten());
  EXPECT_EQ(first_difference(model, again), "");
  EXPECT_NE(again.host->payloads[0].identifier, model.host->payloads[0].identifier);
}

TEST(RoundTrip, KeepsArrays) {
  std::mt19937 random(2);
  Arrays arrays;
  for (const DType dtype :
       {DType::Bool, DType::F16, DType::F32, DType::F64, DType::I8, DType::I64, DType::U16}) {
    arrays.emplace_back(name_of(dtype), random_bits(dtype, random));
  }
  EXPECT_TRUE(parse_arrays(write_npz(arrays).flatten()) == arrays);
}

TEST(Damage, GivesAModelOrAnError) {
  const std::string whole(demo_file().view());
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string damaged = whole;
    // The structure lies at the two ends, and the weights between them.
    const size_t offset = random() % 4000;
    damaged[trial % 2 == 0 ? offset : damaged.size() - 1 - offset] ^=
        static_cast<char>(1 + random() % 255);
    try {
      parse_model(Bytes(damaged));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 20);
}

TEST(Damage, NamesInAnArchiveStayInside) {
  const Bytes archive =
      write_zip({{"../Manifest.json", Content("{}")}, {"a", Content("b")}}).flatten();
  EXPECT_THAT([&] { parse_model(archive); }, ThrowsMessage<Error>(HasSubstr("outside")));
}

TEST(Limits, DeepNestingIsRefused) {
  std::string type;
  for (int depth = 0; depth < 5000; ++depth) {
    type += "list<";
  }
  EXPECT_THAT([&] { sketch(type, ""); }, ThrowsMessage<Error>(HasSubstr("nest")));
}

}  // namespace
}  // namespace aneroid
