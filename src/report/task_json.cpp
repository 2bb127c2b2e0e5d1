#include <cmath>

#include "report/json_writer.h"
#include "report/task_reports.h"

namespace aneroid {
namespace {

/// JSON has no infinity.
JsonRecord error_record(std::optional<double> error) {
  return error && std::isfinite(*error) ? JsonRecord(*error) : JsonRecord();
}

JsonRecord text_or_null(const std::string& text) {
  return text.empty() ? JsonRecord() : JsonRecord(text);
}

JsonRecord measures_record(const Measures& measures) {
  const std::optional<Choices>& choices = measures.choices;
  return {{"signal_to_noise_db", error_record(measures.signal_to_noise_db())},
          {"cosine", error_record(measures.cosine)},
          {"worst", error_record(measures.worst)},
          {"kl", choices ? error_record(choices->kl) : JsonRecord()},
          {"rows", choices ? JsonRecord(choices->rows) : JsonRecord()},
          {"changed_top_choices", choices ? JsonRecord(choices->changed) : JsonRecord()},
          {"jumps", measures.jumps},
          {"near_ties", measures.ties}};
}

JsonRecord agreement_record(const Agreement& agreement) {
  const Verdict verdict = verdict_of({agreement});
  return {{"step", agreement.step},
          {"output", agreement.output},
          {"verdict", name_of(verdict)},
          {"agrees", verdict == Verdict::Agrees},
          {"error", error_record(agreement.error)},
          {"measures", measures_record(agreement.measures)},
          {"moved_picks", agreement.overruled.moved},
          {"swapped_picks", agreement.overruled.swapped},
          {"mismatch", text_or_null(agreement.mismatch)},
          {"not_judged", text_or_null(agreement.unjudged)}};
}

JsonRecord repair_record(const RepairAttempt& attempt) {
  return {{"rule", attempt.rule},
          {"grade", name_of(attempt.repair->grade)},
          {"program", attempt.function},
          {"applied", attempt.is_applied},
          {"outcome", attempt.outcome}};
}

JsonRecord run_record(const RepairCheck& run) {
  return {{"method", run.method},
          {"verdict", name_of(run.verdict())},
          {"agrees", run.verdict() == Verdict::Agrees},
          {"steps", run.steps},
          {"generated_inputs", run.has_generated_inputs},
          {"in_fp32", run.is_in_fp32},
          {"not_run", text_or_null(run.stood_in_for)},
          {"changes", run.changes},
          {"outputs", json_array(run.outputs, agreement_record)}};
}

JsonRecord core_ai_record(const std::optional<CoreAiRun>& run) {
  return !run ? JsonRecord()
              : JsonRecord{{"verdict", name_of(verdict_of(run->outputs))},
                           {"steps", run->steps},
                           {"all_steps", run->all_steps},
                           {"needed_wide_sums", run->needed_wide_sums},
                           {"outputs", json_array(run->outputs, agreement_record)}};
}

JsonRecord compiled_method_record(const CompiledMethod& method) {
  const auto wide_record = [](const auto& op) {
    return JsonRecord{{"name", op.first}, {"source", source_record(op.second)}};
  };
  return {{"name", method.name},
          {"verdict", name_of(verdict_of(method.outputs))},
          {"not_run", text_or_null(method.not_run)},
          {"generated_inputs", method.has_generated_inputs},
          {"judged_by_pytorch", method.is_judged_by_pytorch},
          {"rescaled_ops", method.rescaled_ops},
          {"spelled_activations", method.spelled_activations},
          {"outputs", json_array(method.outputs, agreement_record)},
          {"core_ai", core_ai_record(method.core_ai)},
          {"quantized_weights", method.quantized_weights},
          {"quantization_error", error_record(method.quantization_error)},
          {"unused_inputs", method.unused_inputs},
          {"channels_last_inputs", method.channels_last_inputs},
          {"size_conditions", method.size_conditions},
          {"all_fp32", method.is_all_wide},
          {"fp32_ops", json_array(method.wide_ops, wide_record)}};
}

JsonRecord speedup_record(const Speedup& speedup) {
  return {{"done", speedup.done}, {"before_ms", speedup.before_ms}, {"after_ms", speedup.after_ms}};
}

JsonRecord loss_record(const HeldOutLoss& loss) {
  return {{"method", loss.method},
          {"calibration_steps", loss.calibration_steps},
          {"held_out_steps", loss.steps},
          {"measures", loss.measures ? measures_record(*loss.measures) : JsonRecord()}};
}

JsonRecord compression_record(const std::optional<CompressionReport>& report) {
  return report ? JsonRecord{{"bytes", report->bytes},
                             {"parameters", report->parameters},
                             {"bits", error_record(report->bits())},
                             {"losses", json_array(report->losses, loss_record)},
                             {"layers", json_array(report->layers, layer_record)}}
                : JsonRecord();
}

JsonRecord place_record(const std::optional<Cause::Place>& place) {
  return place ? JsonRecord{{"what", place->what},
                            {"name", place->name},
                            {"op", text_or_null(place->op)},
                            {"source", source_record(place->source)}}
               : JsonRecord();
}

JsonRecord cause_record(const Cause& cause) {
  return {{"kind", name_of(cause.kind)},
          {"step", cause.step},
          {"reference", place_record(cause.in_reference)},
          {"model", place_record(cause.in_model)},
          {"error", error_record(cause.error)}};
}

}  // namespace

JsonRecord layer_record(const CompressedLayer& layer) {
  return {{"name", layer.name},
          {"scheme", layer.scheme},
          {"elements", layer.elements},
          {"bytes", layer.bytes},
          {"channel_scales", layer.is_scaled},
          {"rotated", layer.is_rotated},
          {"damage_share", error_record(layer.damage_share)}};
}

std::string to_json(const FixReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"output", report.output},
                    {"written", report.is_written()},
                    {"verdict", name_of(report.verdict())},
                    {"tolerance", json_or_null(report.tolerance)},
                    {"repairs", json_array(report.repairs, repair_record)},
                    {"runs", json_array(report.runs, run_record)},
                    {"compression", compression_record(report.compression)},
                    {"kernels", report.new_kernels},
                    {"interface", report.new_interface},
                    {"before", check_record(report.before)},
                    {"after", check_record(report.after)}});
}

std::string to_json(const CompileReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"output", report.output},
                    {"written", report.is_written()},
                    {"verdict", name_of(report.verdict())},
                    {"tolerance", json_or_null(report.tolerance)},
                    {"methods", json_array(report.methods, compiled_method_record)},
                    {"repairs", json_array(report.repairs, repair_record)},
                    {"speedups", json_array(report.speedups, speedup_record)},
                    {"compression", compression_record(report.compression)},
                    {"alternative_ms", report.alternative_ms},
                    {"kernels", report.kernels},
                    {"interface", report.interface},
                    {"after", check_record(report.check)}});
}

std::string to_json(const VerifyReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"model", report.path},
                    {"reference", text_or_null(report.reference)},
                    {"compared_with", report.compared_with},
                    {"verdict", name_of(report.verdict())},
                    {"agrees", report.agrees()},
                    {"passes", report.passes()},
                    {"not_judged", text_or_null(report.unjudged)},
                    {"methods", report.methods},
                    {"methods_left_out", report.left_out},
                    {"compressed", report.is_compressed},
                    {"tolerance", json_or_null(report.tolerance)},
                    {"steps", report.steps},
                    {"generated_inputs", report.has_generated_inputs},
                    {"fault", text_or_null(report.fault)},
                    {"cause", report.cause ? cause_record(*report.cause) : JsonRecord()},
                    {"outputs", json_array(report.outputs, agreement_record)}});
}

std::string to_json(const ReduceReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"output", report.output},
                    {"failure", report.failure},
                    {"ops_before", report.ops_before},
                    {"ops_after", report.ops_after},
                    {"tries", report.tries},
                    {"interrupted", report.was_interrupted},
                    {"random_weights", report.has_random_weights}});
}

}  // namespace aneroid
