#include <array>

#include "report/task_reports.h"
#include "report/verdict_text.h"
#include "support/text.h"

namespace aneroid {
namespace {

std::string describe(const Cause::Place& place) {
  return with_line(
      fmt::format("the {} `{}`{}", place.what, place.name, place.op.empty() ? "" : ", " + place.op),
      place.source);
}

void print_cause(const Cause& cause, const VerifyReport& report, Terminal& out) {
  constexpr std::array kExplanations = {
      "a converter bug: it is wrong in fp32 too. `aneroid compile` converts the PyTorch program "
      "afresh.",
      "overflow in fp16: a value is too large for it. Try `aneroid fix` or `aneroid compile` with "
      "these --inputs.",
      "fp16's rounding, of values or of weights: it is otherwise right, and nothing overflows.",
      "quantisation, as far as can be seen: it is wrong in fp32 too, and has compressed weights.",
      "a reported quirk of the Neural Engine, such as its limit of 32768 or its tables: it is "
      "right without those. This is a forecast.",
  };
  const std::string step = report.steps > 1 ? fmt::format(" at step {}", cause.step) : "";
  if (cause.in_reference) {
    out.paragraph(fmt::format("The first to diverge{} is {}, of {}.", step,
                              describe(*cause.in_reference), report.reference));
  }
  if (cause.in_model) {
    const std::string error =
        cause.error ? fmt::format(", with an error that is {}", percent(*cause.error)) : "";
    out.paragraph(fmt::format("In the model, the first to go wrong{} is {}{}.", step,
                              describe(*cause.in_model), error));
  }
  out.add("Cause: ", Tint::Bold).paragraph(kExplanations.at(static_cast<size_t>(cause.kind)));
  if (report.reference.empty() && !cause.in_model) {
    out.paragraph("To find the op, pass the PyTorch program with --against.");
  } else if (report.reference.empty() && cause.kind == Cause::Kind::Rounding) {
    out.paragraph(
        "If it ranks or compares scores, near ties may be all that differs. To allow for those, "
        "pass the PyTorch program with --against.");
  }
}

std::string quoted_names(const std::vector<std::string>& names) {
  return join(names, ", ", [](const std::string& name) { return "`" + name + "`"; });
}

void print_answer(const VerifyReport& report, Terminal& out) {
  const std::string steps = fmt::format("{}{}", counted(report.steps, "step"),
                                        report.has_generated_inputs ? " of generated inputs" : "");
  const std::string subject =
      report.methods.empty() ? report.path
                             : fmt::format("{} ({})", report.path,
                                           report.agrees() ? quoted_names(report.methods)
                                                           : quoted_names({report.methods.back()}));
  if (report.agrees()) {
    out.add("Agrees: ", Tint::Green)
        .paragraph(
            fmt::format("{} matches {} {}, over {} on this machine{}.", subject,
                        report.compared_with, within(report.outputs, report.tolerance), steps,
                        report.is_run_by_apple ? ", in Apple's Core AI runtime for the CPU" : ""));
  } else if (report.verdict() == Verdict::NotJudged) {
    out.add("Not judged: ", Tint::Yellow)
        .paragraph(fmt::format("comparing {} with {} over {} proves too little{}.", subject,
                               report.compared_with, steps,
                               report.unjudged.empty() ? "" : ", since " + report.unjudged));
  } else {
    out.add("Mismatch: ", Tint::Red)
        .paragraph(report.fault.empty() ? fmt::format("{} differs from {} over {}.", subject,
                                                      report.compared_with, steps)
                                        : report.fault + ".");
  }
}

}  // namespace

std::string to_text(const VerifyReport& report, bool colour) {
  Terminal out(colour);
  print_answer(report, out);
  print_outputs(report.outputs, out);
  if (report.is_compressed) {
    out.paragraph("It is compressed, so it was held to what compression may cost.");
  }
  if (report.is_run_by_apple && report.verdict() == Verdict::Disagrees) {
    out.paragraph(
        "Apple's Core AI runtime for the CPU ran it. That sums attention's products in fp16, so "
        "long ones may be off here alone. `aneroid compile` tests for that.");
  }
  if (report.cause) {
    print_cause(*report.cause, report, out);
  }
  if (!report.left_out.empty()) {
    out.add("Not judged: ", Tint::Yellow)
        .paragraph(fmt::format("{}. --method picks another method that both have.",
                               quoted_names(report.left_out)));
  }
  return out.text();
}

}  // namespace aneroid
