// Each task with its reports, so that both are under the sanitizers. The Python tests judge them.
#include <gmock/gmock.h>

#include "compiler/assemble.h"
#include "compiler/block.h"
#include "report/check_report.h"
#include "report/explain.h"
#include "report/inspect_report.h"
#include "report/task_reports.h"
#include "tasks/open.h"

namespace aneroid {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Path demo(std::string_view file) {
  return Path(ANEROID_SOURCE_DIR) / "examples/demo" / file;
}

class Tasks : public testing::Test {
 protected:
  TemporaryFolder folder;
};

TEST_F(Tasks, CheckReportsInEveryFormat) {
  const Model model = open_model(demo("model.pte"));
  const std::vector reports = {check(model), check(model, {.target = {.device = "m1"}})};
  ASSERT_FALSE(reports[0].passes());
  const std::string rule(reports[0].findings.at(0).rule->id);
  for (const std::string& text : {to_text(reports[0]), to_text(reports), to_json(reports),
                                  to_sarif(reports), to_html(reports), explain(rule)}) {
    EXPECT_THAT(text, HasSubstr(rule));
  }
  EXPECT_THAT(to_text(inspect(model)), HasSubstr("forward"));
  EXPECT_THAT(to_json(inspect(model)), HasSubstr("forward"));
}

TEST_F(Tasks, FixMakesTheDemoAgreeWithPyTorch) {
  const Model model = open_model(demo("model.pte"));
  const VerifyOptions recorded{read_steps({demo("inputs_step0.npz")}),
                               read_steps({demo("expected_step0.npz")})};
  EXPECT_FALSE(verify(model, recorded).agrees());

  const Path output = folder.path() / "fixed.pte";
  const FixReport report = fix(model, output, {.inputs = recorded.inputs});
  for (const std::string& text : {to_text(report), to_json(report), to_html(report)}) {
    EXPECT_THAT(text, HasSubstr(std::string(report.repairs.at(0).rule)));
  }
  const VerifyReport verdict = verify(open_model(output), recorded);
  EXPECT_TRUE(verdict.agrees()) << to_text(verdict);
}

TEST_F(Tasks, CompileWritesBothKindsWithTheirModules) {
  for (const char* name : {"block.pte", "block.mlpackage"}) {
    const Path output = folder.path() / name;
    const CompileReport report = compile({block_source()}, output, {.weights = "int8"});
    EXPECT_THAT(to_text(report), HasSubstr("Wrote"));
    EXPECT_THAT(to_json(report), HasSubstr("forward"));
    EXPECT_THAT(to_json(check(open_model(output))),
                AllOf(HasSubstr("mlp.1"), HasSubstr("block.py")));
  }
}

TEST_F(Tasks, VerifyTracesAMismatchToItsLine) {
  const Source source = block_source();
  const Path output = folder.path() / "block.pte";
  compile({source}, output);
  const Model reference = compiler::source_model(source.program, source.path);
  const VerifyReport report = verify(
      open_model(output), {.inputs = source.inputs, .reference = &reference, .tolerance = 1e-5});
  EXPECT_THAT(to_json(report), HasSubstr("rounding"));
  EXPECT_THAT(to_text(report), HasSubstr("block.py:7"));
}

}  // namespace
}  // namespace aneroid
