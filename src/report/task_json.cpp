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

JsonRecord agreement_record(const Agreement& agreement) {
  return {{"step", agreement.step},
          {"output", agreement.output},
          {"agrees", agreement.holds()},
          {"error", error_record(agreement.error)},
          {"mismatch", text_or_null(agreement.mismatch)}};
}

JsonRecord treatment_record(const Treatment& treatment) {
  return {{"rule", treatment.repair->rule},
          {"grade", name_of(treatment.repair->grade)},
          {"program", treatment.function},
          {"applied", treatment.is_applied},
          {"outcome", treatment.outcome}};
}

JsonRecord gate_record(const GateResult& gate) {
  return {{"method", gate.method},      {"agrees", gate.passes()},
          {"steps", gate.steps},        {"generated_inputs", gate.has_generated_inputs},
          {"in_fp32", gate.is_in_fp32}, {"not_run", text_or_null(gate.stood_in_for)},
          {"changes", gate.changes},    {"outputs", json_array(gate.outputs, agreement_record)}};
}

JsonRecord method_record(const CompileReport::MethodReport& method) {
  const auto wide_record = [](const auto& op) {
    return JsonRecord{{"name", op.first}, {"source", source_record(op.second)}};
  };
  return {{"name", method.name},
          {"outputs", json_array(method.outputs, agreement_record)},
          {"quantized_weights", method.quantized_weights},
          {"quantization_error", error_record(method.quantization_error)},
          {"fp32_ops", json_array(method.wide_ops, wide_record)}};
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

std::string to_json(const FixReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"output", report.output},
                    {"written", report.is_written()},
                    {"tolerance", report.tolerance},
                    {"repairs", json_array(report.treatments, treatment_record)},
                    {"runs", json_array(report.gates, gate_record)},
                    {"kernels", report.new_kernels},
                    {"interface", report.new_interface},
                    {"before", check_record(report.before)},
                    {"after", check_record(report.after)}});
}

std::string to_json(const CompileReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"output", report.output},
                    {"written", report.is_written()},
                    {"tolerance", report.tolerance},
                    {"methods", json_array(report.methods, method_record)},
                    {"repairs", json_array(report.treatments, treatment_record)},
                    {"kernels", report.kernels},
                    {"interface", report.interface},
                    {"after", check_record(report.check)}});
}

std::string to_json(const VerifyReport& report) {
  return json_text({{"schema", kReportSchema},
                    {"model", report.path},
                    {"reference", text_or_null(report.reference)},
                    {"agrees", report.agrees()},
                    {"tolerance", report.tolerance},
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
