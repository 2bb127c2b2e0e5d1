#include <algorithm>

#include "report/check_report.h"
#include "report/compression_report.h"
#include "report/task_reports.h"
#include "report/verdict_text.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr std::string_view kWholeFile = "The file takes";
constexpr std::string_view kRequantized = "The requantised weights take";

std::string describe(const RepairAttempt& attempt, bool names_function) {
  const std::string place =
      names_function && !attempt.function.empty() ? " in " + attempt.function : "";
  return fmt::format("{}{} ({}): {}", attempt.rule, place, name_of(attempt.repair->grade),
                     attempt.outcome);
}

void print_repairs(const std::vector<RepairAttempt>& repairs, const CheckReport& model,
                   Terminal& out) {
  for (const bool is_applied : {true, false}) {
    if (std::ranges::count(repairs, is_applied, &RepairAttempt::is_applied) > 0) {
      out.line(is_applied ? "Repairs" : "Not repaired", Tint::Bold);
    }
    for (const RepairAttempt& attempt : repairs) {
      if (attempt.is_applied == is_applied) {
        print_item(describe(attempt, model.programs.size() > 1), out);
      }
    }
  }
}

void print_run(const RepairCheck& run, const Tolerance& tolerance, Terminal& out) {
  const std::string inputs = fmt::format("{} of {} inputs", counted(run.steps, "step"),
                                         run.has_generated_inputs ? "generated" : "your");
  const std::string_view other = run.changes.empty() || run.is_in_fp32
                                     ? "the original"
                                     : "the original, apart from the changes below,";
  if (!run.passes()) {
    print_item(fmt::format("`{}` does not pass over {}:", run.method, inputs), out);
  } else if (verdict_of(run.outputs) == Verdict::Agrees || !run.changes.empty()) {
    print_item(
        fmt::format("`{}` agrees with {} {}{}, over {}.", run.method, other,
                    within(run.outputs, tolerance), run.is_in_fp32 ? " in fp32" : "", inputs),
        out);
  } else {
    print_item(fmt::format("`{}` was run beside the original over {}.", run.method, inputs), out);
  }
  print_outputs(run.outputs, out);
  print_list(run.changes, out);
  if (!run.stood_in_for.empty()) {
    print_item(fmt::format("Not judged in full: Aneroid cannot run {}, so it made up their results "
                           "and compared what they are given.",
                           run.stood_in_for),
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
  if (notes > 0 && report.has_forecast()) {
    out.paragraph(fmt::format("`aneroid check {}` also shows {}.", shell_quoted(path),
                              counted(notes, "note")));
  }
}

void print_for_app(const std::vector<std::string>& interface, std::string_view heading,
                   const std::vector<std::string>& kernels, Terminal& out) {
  if (!interface.empty()) {
    out.line(heading, Tint::Bold);
    std::ranges::for_each(interface, [&](const std::string& line) { print_item(line, out); });
  }
  if (!kernels.empty()) {
    out.paragraph(fmt::format("The app must link ExecuTorch's portable kernel{} {}.",
                              kernels.size() > 1 ? "s" : "", join(kernels)));
  }
}

void print_needs(const CheckReport& report, Terminal& out) {
  const Requirements& needs = report.needs;
  std::string text = fmt::format("It needs {} or {}", os_name(needs.os, chip_named("a14")),
                                 os_name(needs.os, chip_named("m1")));
  text += needs.executorch.empty() ? "" : ", and ExecuTorch " + needs.executorch;
  text += ", or later.";
  for (const Finding& finding : report.findings) {
    if (finding.rule->id == "needs-sdk") {
      text += " " + finding.message;
      break;
    }
  }
  if (needs.shares_arenas) {
    text +=
        " Its methods share buffers, so construct ExecuTorch's Module with share_memory_arenas.";
  }
  out.paragraph(text);
}

std::string verdict_sentence(const CompiledMethod& method, const Tolerance& tolerance) {
  const std::string_view other = method.is_judged_by_pytorch ? "PyTorch" : "its source";
  const std::string inputs = method.has_generated_inputs ? "generated" : method.whose_inputs;
  const Verdict verdict = verdict_of(method.outputs);
  if (method.outputs.empty()) {
    return fmt::format("Not judged: `{}` was not run{}.", method.name,
                       method.not_run.empty() ? "" : ": " + method.not_run);
  }
  if (verdict == Verdict::Agrees) {
    return fmt::format("`{}` agrees with {} {}, run on this machine on {} inputs.", method.name,
                       other, within(method.outputs, tolerance), inputs);
  }
  return verdict == Verdict::NotJudged
             ? fmt::format("`{}` was run beside {} on {} inputs.", method.name, other, inputs)
             : fmt::format("`{}` does not agree with {} on {} inputs.", method.name, other, inputs);
}

std::string core_ai_sentence(const CoreAiRun& run, const Tolerance& tolerance) {
  const std::string steps =
      run.steps == run.all_steps
          ? "the same inputs"
          : fmt::format("the first {} of those {} steps", run.steps, run.all_steps);
  if (run.steps == 0) {
    return "Apple's Core AI runtime loads it, but finished no step on this machine's CPU in the "
           "time allowed. `aneroid verify` waits for it.";
  }
  const Verdict verdict = verdict_of(run.outputs);
  const std::string outcome =
      verdict == Verdict::Agrees
          ? "agrees " + within(run.outputs, tolerance)
          : (verdict == Verdict::Disagrees ? "does not agree" : "was not judged");
  return fmt::format(
      "In Apple's Core AI runtime, on this machine's CPU, {} {} on {}.",
      run.needed_wide_sums
          ? "the file itself does not agree, since that runtime sums attention's products in fp16. "
            "A copy that sums them in fp32, as a stand-in for the Neural Engine's wide sums,"
          : "it",
      outcome, steps);
}

void add_compression(PageOptions& page, const std::optional<CompressionReport>& report,
                     std::string_view subject) {
  if (report) {
    std::ranges::copy(compression_summary(*report, subject), std::back_inserter(page.remarks));
    page.layers = report->layers;
  }
}

void print_verdict(const CompiledMethod& method, const Tolerance& tolerance, Terminal& out) {
  print_item(verdict_sentence(method, tolerance), out);
  print_outputs(method.outputs, out);
  if (method.core_ai) {
    print_item(core_ai_sentence(*method.core_ai, tolerance), out);
    if (!all_hold(method.core_ai->outputs)) {
      print_outputs(method.core_ai->outputs, out);
    }
  }
  if (method.has_generated_inputs && all_hold(method.outputs)) {
    print_item(
        "Not judged: what real inputs do to it. They may overflow fp16, or need more of it. Pass "
        "some with --inputs.",
        out);
  }
}

void print_choices(const CompiledMethod& method, Terminal& out) {
  if (method.rescaled_ops > 0) {
    print_item(fmt::format("Rescaled {} to keep values in fp16's range.",
                           counted(method.rescaled_ops, "op")),
               out);
  }
  if (method.spelled_activations > 0) {
    print_item(fmt::format("Wrote {} with tanh, since the Neural Engine's own tables are forecast "
                           "to be too coarse.",
                           counted(method.spelled_activations, "activation")),
               out);
  }
  if (method.quantized_weights > 0) {
    const std::string error =
        method.quantization_error
            ? fmt::format(", which alone moves an output by up to {} of its largest value",
                          percent(*method.quantization_error))
            : "";
    print_item(fmt::format("Quantised {}{}.", counted(method.quantized_weights, "weight"), error),
               out);
  }
  if (method.is_all_wide) {
    print_item(
        "Kept it all in fp32. fp16 changed its results, and would not have brought it onto the "
        "Neural Engine.",
        out);
  }
  if (!method.wide_ops.empty()) {
    print_item(fmt::format(
                   "Kept {} in fp32, starting with {}.", counted(std::ssize(method.wide_ops), "op"),
                   with_line("`" + method.wide_ops[0].first + "`", method.wide_ops[0].second)),
               out);
  }
}

void print_speedups(const CompileReport& report, Terminal& out) {
  const auto uses_engine = [](const ProgramReport& program) {
    return program.forecast.ms_on(Unit::Ane) > 0;
  };
  if (report.check.has_forecast() && std::ranges::none_of(report.check.programs, uses_engine)) {
    print_item("None of it is forecast to run on the Neural Engine. `aneroid check` says why.",
               out);
    return;
  }
  for (const Speedup& speedup : report.speedups) {
    print_item(fmt::format("For the Neural Engine, it {}. That is forecast to save {} of the time.",
                           speedup.done, percent(1 - speedup.after_ms / speedup.before_ms)),
               out);
  }
}

std::string_view advice_for(const CompileReport& report) {
  const auto holds_in_own_runtime = [](const CompiledMethod& method) {
    return all_hold(method.outputs);
  };
  if (std::ranges::all_of(report.methods, holds_in_own_runtime)) {
    return "Only Apple's runtime disagrees. Try --precision fp32, or give a --tolerance that "
           "accepts this.";
  }
  if (std::ranges::any_of(report.methods, &CompiledMethod::is_overcompressed)) {
    return "Its weights lose too much. Try more bits, or give a --tolerance that accepts this.";
  }
  const auto is_wrong_in_fp32 = [](const CompiledMethod& method) {
    return method.has_generated_inputs && !all_hold(method.outputs);
  };
  return std::ranges::any_of(report.methods, is_wrong_in_fp32)
             ? "It is wrong in fp32 too. If the model never meets such inputs, pass real ones with "
               "--inputs."
             : (report.is_half ? "Try --precision fp32, or give a --tolerance that accepts this."
                               : "`aneroid verify` can find the op, in a file that was compiled "
                                 "with --no-run.");
}

void print_compiled_method(const CompiledMethod& method, const Tolerance& tolerance,
                           Terminal& out) {
  print_verdict(method, tolerance, out);
  for (const std::string& name : method.unused_inputs) {
    print_item(
        fmt::format("It never reads `{}`. If that is a surprise, export again with a separate "
                    "example tensor for each input.",
                    name),
        out);
  }
  for (const std::string& condition : method.size_conditions) {
    print_item(fmt::format("It was traced only for sizes with `{}`. The app must keep to those, or "
                           "--shapes can list them.",
                           condition),
               out);
  }
  for (const std::string& name : method.channels_last_inputs) {
    print_item(
        fmt::format("`{}` must lie in memory with its channels last, as its example did.", name),
        out);
  }
  print_choices(method, out);
}

}  // namespace

std::string to_text(const FixReport& report, bool colour) {
  Terminal out(colour);
  const int64_t repairs = std::ranges::count(report.repairs, true, &RepairAttempt::is_applied);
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
  print_repairs(report.repairs, report.before, out);
  print_compression(report.compression, kRequantized, out);
  if (!report.runs.empty()) {
    out.line("Run on this machine", Tint::Bold);
    std::ranges::for_each(report.runs,
                          [&](const RepairCheck& run) { print_run(run, report.tolerance, out); });
    out.line(fmt::format("Forecast for the {}", report.before.chip->title), Tint::Bold);
    print_item(fmt::format("before: {} a call, {}", format_ms(report.before.slowest_call.ms),
                           count_findings(report.before)),
               out);
    print_item(fmt::format("after:  {} a call, {}", format_ms(report.after.slowest_call.ms),
                           count_findings(report.after)),
               out);
  }
  if (report.runs.empty()) {
    out.paragraph(
        "Not judged: nothing was run. `aneroid verify` compares a model with its source.");
  }
  if (report.is_written()) {
    print_for_app(report.new_interface, "The app must now call", report.new_kernels, out);
    print_findings_left(report.after, report.output, out);
  }
  return out.text();
}

std::string to_html(const FixReport& report) {
  PageOptions page{.labels = {"Before", "After"}, .shown = 1};
  if (!report.is_written()) {
    page.remarks.push_back(
        fmt::format("Failed: the repaired model did not pass its check, so {} was not written.",
                    report.output));
  }
  for (const RepairCheck& run : report.runs) {
    if (run.verdict() == Verdict::NotJudged) {
      page.remarks.push_back(fmt::format("Not judged in full: `{}`.", run.method));
    }
  }
  for (const RepairAttempt& attempt : report.repairs) {
    page.remarks.push_back(fmt::format("{} {}.", attempt.is_applied ? "Repaired" : "Did not repair",
                                       describe(attempt, report.before.programs.size() > 1)));
  }
  add_compression(page, report.compression, kRequantized);
  return to_html(std::vector{report.before, report.after}, page);
}

std::string to_html(const CompileReport& report) {
  PageOptions page;
  if (!report.is_written()) {
    page.remarks.push_back(
        fmt::format("Failed: {} was not written. {}", report.output, advice_for(report)));
  }
  for (const CompiledMethod& method : report.methods) {
    page.remarks.push_back(verdict_sentence(method, report.tolerance));
    if (method.core_ai) {
      page.remarks.push_back(core_ai_sentence(*method.core_ai, report.tolerance));
    }
  }
  add_compression(page, report.compression, kWholeFile);
  CheckReport named = report.check;
  named.path = report.output;
  return to_html(std::vector{named}, page);
}

std::string to_text(const CompileReport& report, bool colour) {
  Terminal out(colour);
  if (report.is_written()) {
    out.add("Wrote ", Tint::Green)
        .paragraph(report.check.has_forecast()
                       ? fmt::format("{}. Forecast for the {}: {} a call.", report.output,
                                     report.check.chip->title,
                                     format_ms(report.check.slowest_call.ms))
                       : report.output + ". Placement and time are not forecast for Core AI.");
  } else {
    out.add("Failed: ", Tint::Red)
        .paragraph(fmt::format("{} was not written. {}", report.output, advice_for(report)));
  }
  std::ranges::for_each(report.methods, [&](const auto& method) {
    print_compiled_method(method, report.tolerance, out);
  });
  print_compression(report.compression, kWholeFile, out);
  if (report.is_written()) {
    print_speedups(report, out);
    print_repairs(report.repairs, report.check, out);
    // It is PyTorch's own but for a package, and a language model's runs to pages.
    const bool is_package = report.check.format != "pte";
    print_for_app(is_package ? report.interface : std::vector<std::string>(), "An app calls",
                  report.kernels, out);
    print_needs(report.check, out);
    print_findings_left(report.check, report.output, out);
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
