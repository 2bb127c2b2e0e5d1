#include "report/check_report.h"
#include "report/json_writer.h"

namespace aneroid {
namespace {

JsonRecord forecast_op_record(const OpReport& op) {
  JsonRecord record = {{"index", op.index},
                       {"type", op.type},
                       {"output", op.output},
                       {"ane_supported", json_or_null(op.forecast.support.runs)},
                       {"unit", name_of(op.forecast.unit)},
                       {"reason", op.forecast.reason},
                       {"ms", op.forecast.ms},
                       {"placement", name_of(op.forecast.placement)},
                       {"evidence", name_of(op.forecast.support.evidence)},
                       {"extrapolated", op.forecast.support.extrapolated},
                       {"output_type", op.output_type},
                       {"inputs", op.inputs},
                       {"weight_bytes", op.forecast.weight_bytes},
                       {"module", op.module},
                       {"source", source_record(op.source)}};
  if (op.recorded) {
    record["recorded"] = {{"ane_supported", json_or_null(op.recorded->ane_supported)},
                          {"unit", name_of(op.recorded->unit)},
                          {"differs", op.differs_from_plan()}};
  }
  return record;
}

JsonRecord segment_record(const Segment& segment) {
  return {{"unit", name_of(segment.unit)},
          {"first", segment.first},
          {"last", segment.last},
          {"ms", segment.ms}};
}

JsonRecord program_record(const ProgramReport& program) {
  const Forecast& forecast = program.forecast;
  return {{"name", program.name},
          {"os", os_name(program.target.os, *program.target.chip)},
          {"or_later", program.target.or_later},
          {"units", name_of(program.target.units)},
          {"ms", forecast.ms},
          {"ms_low", forecast.ms_low},
          {"ms_high", forecast.ms_high},
          {"weight_bytes", forecast.weight_bytes},
          {"input_bytes", forecast.input_bytes},
          {"output_bytes", forecast.output_bytes},
          {"state_bytes", forecast.state_bytes},
          {"caveats", forecast.caveats},
          {"recorded_on", json_or_null(program.recorded_on)},
          {"segments", json_array(forecast.segments, segment_record)},
          {"ops", json_array(program.ops, forecast_op_record)}};
}

JsonRecord method_record(const MethodForecast& method) {
  return {{"name", method.name},
          {"ms", method.ms},
          {"ms_low", method.ms_low},
          {"ms_high", method.ms_high},
          {"core_ml_ms", method.core_ml_ms},
          {"boundary_ms", method.boundary_ms},
          {"host_ms", method.host_ms}};
}

}  // namespace

JsonRecord source_record(const std::optional<SourceLine>& source) {
  return source ? JsonRecord{{"file", source->file}, {"line", source->line}} : JsonRecord();
}

JsonRecord finding_record(const Finding& finding) {
  return {{"rule", finding.rule->id},
          {"severity", name_of(finding.severity)},
          {"effect", name_of(finding.effect)},
          {"evidence", name_of(finding.evidence)},
          {"message", finding.message},
          {"remedy", finding.remedy},
          {"program", finding.site.name},
          {"ops", finding.ops},
          {"source", source_record(finding.source)},
          {"repair", finding.repair ? JsonRecord(name_of(*finding.repair)) : JsonRecord()},
          {"cost_ms", finding.cost_ms},
          {"accepted", finding.is_accepted}};
}

JsonRecord check_record(const CheckReport& report) {
  const auto time = [&](double ms) {
    return report.has_forecast() ? JsonRecord(ms) : JsonRecord();
  };
  return {{"schema", kReportSchema},
          {"model", report.path},
          {"device", report.chip->name},
          {"passes", report.passes()},
          {"ms", time(report.slowest_call.ms)},
          {"ms_low", time(report.slowest_call.ms_low)},
          {"ms_high", time(report.slowest_call.ms_high)},
          {"budget_ms", json_or_null(report.budget_ms)},
          {"needs",
           {{"os", os_name(report.needs.os, *report.chip)},
            {"executorch", report.needs.executorch.empty() ? JsonRecord()
                                                           : JsonRecord(report.needs.executorch)}}},
          {"findings", json_array(report.findings, finding_record)},
          {"unchecked", report.unchecked},
          {"methods", json_array(report.methods, method_record)},
          {"programs", json_array(report.programs, program_record)}};
}

std::string to_json(const CheckReport& report) {
  return json_text(check_record(report));
}

std::string to_json(std::span<const CheckReport> reports) {
  if (reports.size() == 1) {
    return to_json(reports[0]);
  }
  return json_text({{"schema", kReportSchema}, {"reports", json_array(reports, check_record)}});
}

}  // namespace aneroid
