// libFuzzer targets for every parser, chosen by ANEROID_FUZZ_TARGET. scripts/fuzz runs them all.
// An Error is the right answer to bad input; anything else that stops the process is a finding.
#include <cstdlib>
#include <map>

#include "formats/coreml/mil_text.h"
#include "formats/coreml/proto.h"
#include "formats/executorch/payload.h"
#include "formats/executorch/ptd.h"
#include "formats/executorch/pte.h"
#include "formats/npz.h"
#include "formats/torch/archive.h"
#include "formats/zip.h"
#include "lower/exported.h"
#include "ops/verifier.h"

namespace aneroid {
namespace {

void verify_all(const Program& program) {
  for (const Function& function : program.functions) {
    verify(function);
  }
}

void fuzz_pte(const Bytes& file) {
  Model model = executorch::read_pte(file);
  for (const FunctionSite& site : function_sites(model)) {
    verify(edit_function(model, site));
  }
  executorch::read_pte(executorch::write_pte(model).flatten());
}

void fuzz_proto(const Bytes& file) {
  // The file stands in for its own weights, which exercises the reader of blobs too.
  const Program program = coreml::read_proto(file, [&](const std::string&) {
    return file.size() % 2 == 0 ? std::optional(file) : std::nullopt;
  });
  verify_all(program);
  coreml::print_mil(program);
  coreml::write_proto(program);
}

void fuzz_mil(const Bytes& file) {
  const Program program = coreml::parse_mil(file.view());
  verify_all(program);
  coreml::print_mil(program);
}

void fuzz_payload(const Bytes& file) {
  if (!executorch::read_reference(file)) {
    verify_all(executorch::read_payload(file).second);
  }
}

void fuzz_pt2(const Bytes& file) {
  // A bare graph is also taken, since mutations seldom keep an archive whole.
  lower::lower_program(looks_like_zip(file) ? torch::read_archive(unwrap_folder(read_zip(file)))
                                            : torch::read_program(file.view(), {}));
}

using Target = void (*)(const Bytes&);

Target chosen_target() {
  const std::map<std::string, Target> targets = {
      {"pte", fuzz_pte},
      {"proto", fuzz_proto},
      {"mil", fuzz_mil},
      {"payload", fuzz_payload},
      {"pt2", fuzz_pt2},
      {"ptd", [](const Bytes& file) { executorch::read_ptd(file); }},
      {"npz", [](const Bytes& file) { write_npz(parse_arrays(file)); }},
  };
  const char* name = std::getenv("ANEROID_FUZZ_TARGET");
  return targets.at(name != nullptr ? name : "pte");
}

}  // namespace
}  // namespace aneroid

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const aneroid::Target target = aneroid::chosen_target();
  try {
    target(aneroid::Bytes::borrow(data, size));
  } catch (const aneroid::Error&) {
    return 0;
  }
  return 0;
}
