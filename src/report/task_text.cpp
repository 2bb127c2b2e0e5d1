#include <algorithm>
#include <cmath>

#include "report/check_report.h"
#include "report/task_reports.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// The longest list that is spelt out; the JSON has the rest.
constexpr size_t kMostListed = 8;

void item(std::string_view text, Terminal& out) {
  out.add("  ").paragraph(text, 4);
}

std::string percent(double share) {
  return std::isfinite(share) ? fmt::format("{:.2g}%", 100 * share) : "unbounded";
}

std::string with_line(const std::string& text, const std::optional<SourceLine>& source) {
  return source ? fmt::format("{} ({}:{})", text, source->file, source->line) : text;
}

void print_list(const std::vector<std::string>& lines, Terminal& out) {
  for (size_t i = 0; i < std::min(lines.size(), kMostListed); ++i) {
    item(lines[i], out);
  }
  if (lines.size() > kMostListed) {
    item(fmt::format("and {} more", lines.size() - kMostListed), out);
  }
}

void print_mismatches(const Agreements& agreements, Terminal& out) {
  std::vector<std::string> lines;
  for (const Agreement& agreement : agreements) {
    if (!agreement.holds()) {
      const std::string step =
          agreements.back().step > 0 ? fmt::format("step {}: ", agreement.step) : "";
      const std::string error = std::isfinite(agreement.error)
                                    ? fmt::format(" (error {})", percent(agreement.error))
                                    : "";
      lines.push_back(
          fmt::format("{}output_{} {}{}", step, agreement.output, agreement.mismatch, error));
    }
  }
  print_list(lines, out);
}

std::string within(const Agreements& agreements, double tolerance) {
  const double error = largest_error(agreements);
  return error == 0 ? "exactly"
                    : fmt::format("to {} of the largest value ({} allowed)", percent(error),
                                  percent(tolerance));
}

std::string describe(const Treatment& treatment, bool names_function) {
  const std::string place =
      names_function && !treatment.function.empty() ? " in " + treatment.function : "";
  return fmt::format("{}{} ({}): {}", treatment.repair->rule, place,
                     name_of(treatment.repair->grade), treatment.outcome);
}

void print_treatments(const std::vector<Treatment>& treatments, const CheckReport& model,
                      Terminal& out) {
  for (const bool is_applied : {true, false}) {
    if (std::ranges::count(treatments, is_applied, &Treatment::is_applied) > 0) {
      out.line(is_applied ? "Repairs" : "Not repaired", Tint::Bold);
    }
    for (const Treatment& treatment : treatments) {
      if (treatment.is_applied == is_applied) {
        item(describe(treatment, model.programs.size() > 1), out);
      }
    }
  }
}

void print_gate(const GateResult& gate, double tolerance, Terminal& out) {
  const std::string inputs = fmt::format("{} of {} inputs", counted(gate.steps, "step"),
                                         gate.has_generated_inputs ? "generated" : "your");
  const std::string_view other = gate.changes.empty() || gate.is_in_fp32
                                     ? "the original"
                                     : "the original, apart from the changes below,";
  if (gate.passes()) {
    item(fmt::format("`{}` agrees with {} {}{}, over {}.", gate.method, other,
                     within(gate.outputs, tolerance), gate.is_in_fp32 ? " in fp32" : "", inputs),
         out);
  } else {
    item(fmt::format("`{}` does not agree with the original over {}:", gate.method, inputs), out);
    print_mismatches(gate.outputs, out);
  }
  print_list(gate.changes, out);
  if (!gate.stood_in_for.empty()) {
    item(fmt::format(
             "Aneroid cannot run {}, so it made up their results and compared what they are given.",
             gate.stood_in_for),
         out);
  }
}

void print_findings_left(const CheckReport& report, const std::string& path, Terminal& out) {
  const int notes = report.count(Severity::Note);
  if (std::ssize(report.findings) > notes) {
    out.line("Still to be dealt with", Tint::Bold);
  }
  for (const Finding& finding : report.findings) {
    if (finding.severity != Severity::Note) {
      print_finding(finding, report.programs.size() > 1, out);
    }
  }
  if (notes > 0) {
    out.paragraph(fmt::format("`aneroid check {}` also shows {}.", shell_quoted(path),
                              counted(notes, "note")));
  }
}

void print_for_app(const std::vector<std::string>& interface, std::string_view heading,
                   const std::vector<std::string>& kernels, Terminal& out) {
  if (!interface.empty()) {
    out.line(heading, Tint::Bold);
    std::ranges::for_each(interface, [&](const std::string& line) { item(line, out); });
  }
  if (!kernels.empty()) {
    out.paragraph(fmt::format("The app must link ExecuTorch's portable kernel{} {}.",
                              kernels.size() > 1 ? "s" : "", join(kernels)));
  }
}

void print_method(const CompileReport::MethodReport& method, double tolerance, Terminal& out) {
  if (method.outputs.empty()) {
    item(fmt::format("`{}` was not run. With --inputs, it is checked, and what would overflow "
                     "stays in fp32.",
                     method.name),
         out);
  } else if (all_hold(method.outputs)) {
    item(fmt::format("`{}` agrees with its source {}, run on this machine.", method.name,
                     within(method.outputs, tolerance)),
         out);
  } else {
    item(fmt::format("`{}` does not agree with its source:", method.name), out);
    print_mismatches(method.outputs, out);
  }
  if (method.quantized_weights > 0) {
    const std::string error =
        method.quantization_error
            ? fmt::format(", which itself moves outputs by {}", percent(*method.quantization_error))
            : "";
    item(fmt::format("Quantised {}{}.", counted(method.quantized_weights, "weight"), error), out);
  }
  if (!method.wide_ops.empty()) {
    item(fmt::format("Kept {} in fp32, starting with {}.",
                     counted(std::ssize(method.wide_ops), "op"),
                     with_line("`" + method.wide_ops[0].first + "`", method.wide_ops[0].second)),
         out);
  }
}

std::string describe(const Cause::Place& place) {
  return with_line(
      fmt::format("the {} `{}`{}", place.what, place.name, place.op.empty() ? "" : ", " + place.op),
      place.source);
}

void print_cause(const Cause& cause, const VerifyReport& report, Terminal& out) {
  constexpr std::array kExplanations = {
      "a converter bug: it is wrong in fp32 too. `aneroid compile` converts the PyTorch program "
      "afresh.",
      "overflow in fp16: it is right in fp32. Try `aneroid fix` or `aneroid compile` with these "
      "--inputs.",
      "fp16's rounding: it is right in fp32, and nothing overflows.",
      "quantisation: the first layer to differ has compressed weights.",
      "a reported quirk of the Neural Engine: it is right without those. This is a forecast.",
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
  }
}

}  // namespace

std::string to_text(const FixReport& report, bool colour) {
  Terminal out(colour);
  const int64_t repairs = std::ranges::count(report.treatments, true, &Treatment::is_applied);
  if (report.is_written()) {
    out.add("Wrote ", Tint::Green)
        .paragraph(fmt::format("{} with {}.", report.output,
                               repairs == 0 ? "nothing repaired" : counted(repairs, "repair")));
  } else {
    out.add("Failed: ", Tint::Red)
        .paragraph(fmt::format("the repaired model did not pass its check, so {} was not written. "
                               "--only picks repairs.",
                               report.output));
  }
  print_treatments(report.treatments, report.before, out);
  if (!report.gates.empty()) {
    out.line("Run on this machine", Tint::Bold);
    std::ranges::for_each(report.gates,
                          [&](const GateResult& gate) { print_gate(gate, report.tolerance, out); });
    out.line(fmt::format("Forecast for the {}", report.before.chip->title), Tint::Bold);
    item(fmt::format("before: {} a call, {}", format_ms(report.before.slowest_call.ms),
                     count_findings(report.before)),
         out);
    item(fmt::format("after:  {} a call, {}", format_ms(report.after.slowest_call.ms),
                     count_findings(report.after)),
         out);
  }
  if (report.is_written()) {
    print_for_app(report.new_interface, "The app must now call", report.new_kernels, out);
    print_findings_left(report.after, report.output, out);
  }
  return out.text();
}

std::string to_html(const FixReport& report) {
  PageOptions page{.labels = {"Before", "After"}, .shown = 1};
  for (const Treatment& treatment : report.treatments) {
    page.remarks.push_back(fmt::format("{} {}.",
                                       treatment.is_applied ? "Repaired" : "Did not repair",
                                       describe(treatment, report.before.programs.size() > 1)));
  }
  return to_html(std::vector{report.before, report.after}, page);
}

std::string to_text(const CompileReport& report, bool colour) {
  Terminal out(colour);
  if (report.is_written()) {
    out.add("Wrote ", Tint::Green)
        .paragraph(fmt::format("{}. Forecast for the {}: {} a call.", report.output,
                               report.check.chip->title, format_ms(report.check.slowest_call.ms)));
  } else {
    out.add("Failed: ", Tint::Red)
        .paragraph(fmt::format("{} was not written. Try --precision fp32, or a wider --tolerance.",
                               report.output));
  }
  std::ranges::for_each(report.methods,
                        [&](const auto& method) { print_method(method, report.tolerance, out); });
  if (report.is_written()) {
    print_treatments(report.treatments, report.check, out);
    // It is PyTorch's own but for a package, and a language model's runs to pages.
    const bool is_package = report.check.format == "mlpackage";
    print_for_app(is_package ? report.interface : std::vector<std::string>(), "An app calls",
                  report.kernels, out);
    print_findings_left(report.check, report.output, out);
  }
  return out.text();
}

std::string to_text(const VerifyReport& report, bool colour) {
  Terminal out(colour);
  const std::string other = report.reference.empty() ? "the expected outputs" : report.reference;
  const std::string steps = fmt::format("{}{}", counted(report.steps, "step"),
                                        report.has_generated_inputs ? " of generated inputs" : "");
  if (report.agrees()) {
    out.add("Agrees: ", Tint::Green)
        .paragraph(fmt::format("{} matches {} {}, over {} on this machine.", report.path, other,
                               within(report.outputs, report.tolerance), steps));
    return out.text();
  }
  out.add("Mismatch: ", Tint::Red)
      .paragraph(report.fault.empty()
                     ? fmt::format("{} differs from {} over {}.", report.path, other, steps)
                     : report.fault + ".");
  print_mismatches(report.outputs, out);
  if (report.cause) {
    print_cause(*report.cause, report, out);
  }
  return out.text();
}

std::string to_text(const ReduceReport& report, bool colour) {
  Terminal out(colour);
  out.add(report.was_interrupted ? "Interrupted; kept " : "Wrote ",
          report.was_interrupted ? Tint::Yellow : Tint::Green)
      .paragraph(fmt::format("{}, with {} of {}, after {} {}. The command still {} on it.",
                             report.output, report.ops_after, counted(report.ops_before, "op"),
                             report.tries, report.tries == 1 ? "try" : "tries", report.failure));
  out.paragraph(report.has_random_weights
                    ? "Its weights are random."
                    : "It holds the model's own weights for those ops. --random-weights replaces "
                      "them if it fails without them too.");
  return out.text();
}

}  // namespace aneroid
