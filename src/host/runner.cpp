#include "host/runner.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "formats/photo.h"
#include "host/photos.h"
#include "support/text.h"

namespace aneroid {
namespace {

SessionOptions session_options(const Model& model, const RunOptions& options) {
  SessionOptions session{
      .numerics = options.numerics, .threads = options.threads, .reviser = options.reviser};
  if (models_engine(options.numerics)) {
    session.quirks = options.quirks ? *options.quirks : quirks_for(model, options.target);
  }
  if (options.observer) {
    std::unordered_map<const Op*, const Function*> homes;
    for (const FunctionSite& site : function_sites(model)) {
      const Function& function = function_at(model, site);
      for_each_op(function.body, [&](const Op& op) { homes[&op] = &function; });
    }
    session.observer = [homes = std::move(homes), observer = options.observer](
                           const Op& op, ValueId id, const Tensor& value) {
      const Function* function = homes.at(&op);
      observer({function, &op, id, (*function)[id].name, value});
    };
  }
  return session;
}

/// Reports an input as the function receives it, which for integers may be wrapped.
void observe_input(const std::function<void(const Observation&)>& observer,
                   const Function* function, const std::string& name, const Tensor& value) {
  if (function == nullptr) {
    return observer({nullptr, nullptr, {}, name, value});
  }
  for (const ValueId id : function->inputs) {
    if (const Value& input = (*function)[id]; input.name == name) {
      observer({function, nullptr, id, name,
                is_integer(input.type.dtype) ? value.as(input.type.dtype) : value});
    }
  }
}

std::vector<Path> photos_in(const Path& folder) {
  std::vector<Path> photos;
  std::error_code failure;
  for (std::filesystem::recursive_directory_iterator entry(folder, failure), end;
       !failure && entry != end; entry.increment(failure)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (has_photo_extension(entry->path())) {
      photos.push_back(entry->path());
    }
  }
  require(!failure, "{}: {}", folder.string(), failure.message());
  require(!photos.empty(), "{}: it is a folder, and holds no PNG or JPEG photo", folder.string());
  std::ranges::sort(photos);
  return photos;
}

/// A folder of photos from a phone would fill the memory, so each is decoded again when it is used.
Tensor photo_in(const Bytes& file) {
  return Tensor::deferred(DType::U8, parse_photo(file).shape(),
                          [file] { return parse_photo(file).bytes(); });
}

Arrays arrays_in(const Path& file) {
  if (!has_photo_extension(file)) {
    return read_arrays(file);
  }
  return {{"photo", with_context(file.string(), [&] { return photo_in(map_file(file)); })}};
}

std::string_view kind_of(DType dtype) {
  if (dtype == DType::Bool) {
    return "booleans";
  }
  return is_float(dtype) ? "floats" : "integers";
}

bool takes_bytes(const Runner::Input& input) {
  return input.color != Feature::Color::None && input.color != Feature::Color::GrayHalf;
}

/// Whether it holds fractions that are not pixels: negative ones, or none above 1.
bool is_scaled(const Tensor& array) {
  if (!is_float(array.dtype()) || array.count() == 0) {
    return false;
  }
  const std::vector<double> values = array.to_reals();
  const auto [least, most] = std::ranges::minmax(values);
  return least < 0 ||
         (most <= 1 && std::ranges::any_of(values, [](double x) { return x != std::floor(x); }));
}

Tensor as_taken(const StepData& step, const Tensor& array, const Runner::Input& input) {
  if (!is_photo(array) || input.type.rank() != 4) {
    require(!takes_bytes(input) || !is_scaled(array),
            "{}: `{}` is an image, and takes a photo or its pixels from 0 to 255; these values "
            "look scaled or normalised, which the model does itself",
            step.origin, input.name);
    return array;
  }
  require(input.color != Feature::Color::None,
          "{}: it is a photo, but `{}` takes an array, and nothing says how its pixels are scaled; "
          "pass the array, or compile with --image",
          step.origin, input.name);
  return pixels_of(array, input.type.shape, input.color == Feature::Color::Bgr);
}

std::vector<KeyedPort> keyed(const std::vector<Runner::Input>& inputs) {
  std::vector<KeyedPort> ports;
  ports.reserve(inputs.size());
  for (const Runner::Input& input : inputs) {
    ports.push_back({input.name, input.is_required});
  }
  return ports;
}

std::string listing(const std::vector<Runner::Input>& ports) {
  int number = 0;
  const std::string all = join(ports, ", ", [&](const Runner::Input& port) {
    const std::string position = fmt::format("input_{}", number++);
    return fmt::format("{}{} ({})", position,
                       port.name.empty() || port.name == position ? "" : " or " + port.name,
                       to_string(port.type));
  });
  return ports.empty() ? "none" : all;
}

}  // namespace

Quirks quirks_for(const Model& model, const TargetNames& target) {
  const TargetOptions options = options_for(target);
  auto placed = std::make_shared<std::unordered_set<const Op*>>();
  for (const FunctionForecast& function : forecast_model(model, options).functions) {
    for (const OpForecast& op : function.forecast.ops) {
      placed->insert(op.unit == Unit::Ane ? op.op : nullptr);
    }
  }
  return {std::string(options.chip->name),
          [placed](const Op& op) { return placed->contains(&op); }};
}

std::string name_of_value(const Model& model, const Method& method, int index) {
  if (const auto& extra = method.values[index].tensor.extra; extra && extra->name) {
    return *extra->name;
  }
  for (const Instruction& call : method.instructions) {
    if (call.kind != Instruction::Kind::Delegate || !method.delegates[call.target].is_core_ml()) {
      continue;
    }
    const size_t at = std::ranges::find(call.arguments, index) - call.arguments.begin();
    if (at < call.arguments.size()) {
      const auto& [inputs, outputs] =
          model.host->payloads[method.delegates[call.target].program].binding(method.name);
      if (at < inputs.size()) {
        return inputs[at];
      }
      return at - inputs.size() < outputs.size() ? outputs[at - inputs.size()] : "";
    }
  }
  return "";
}

void require_program(const Model& model) {
  require(!model.is_core_ai(),
          "{}: only Apple's runtime reads a .aimodel, so Aneroid can only `run` or `verify` it",
          model.path);
  if (model.host || !model.programs.at(0).functions.empty() || !function_sites(model).empty()) {
    return;
  }
  const Program& program = model.programs[0];
  const std::string stages = join(program.stages, ", ", [](const Program& s) { return s.kind; });
  const bool is_network = contains(program.kind + stages, "neuralNetwork");
  fail("{}: it is a Core ML {}{}, not an ML Program. {}", model.path, program.kind,
       stages.empty() ? "" : " of " + stages,
       is_network ? "Convert the source model again with coremltools' convert_to=\"mlprogram\"."
                  : "Aneroid works on ML Programs, which coremltools makes of PyTorch and "
                    "TensorFlow models.");
}

Steps read_steps(const std::vector<Path>& files) {
  Steps steps;
  for (const Path& named : files) {
    std::error_code ignored;
    for (const Path& file :
         std::filesystem::is_directory(named, ignored) ? photos_in(named) : std::vector{named}) {
      steps.push_back({.origin = file.string(), .arrays = arrays_in(file), .file = file});
    }
  }
  return steps;
}

Runner::Runner(const Model& model, const RunOptions& options)
    : model_(model), observer_(options.observer) {
  if (model.is_core_ai()) {
    with_context(model.path, [&] { open_core_ai(options); });
    return;
  }
  require_program(model);
  model.files.require_unchanged();
  with_context(model.path, [&] {
    require(model.missing_weights().empty(), "{}", model.missing_weights());
    return model.host ? open_method(options, session_options(model, options))
                      : open_program(options, session_options(model, options));
  });
}

void Runner::open_method(const RunOptions& options, SessionOptions session) {
  const Method& method = model_.host->method(options.method);
  for (const int index : method.inputs) {
    const HostValue& value = method.values[index];
    const Type number = {value.kind == HostValue::Kind::Double
                             ? DType::F64
                             : (value.kind == HostValue::Kind::Bool ? DType::Bool : DType::I64)};
    inputs_.push_back({name_of_value(model_, method, index),
                       value.is_tensor() ? value.tensor.type() : number, value.is_tensor()});
  }
  for (const int index : method.user_outputs()) {
    if (const HostValue::Kind kind = method.values[index].kind;
        kind != HostValue::Kind::None && kind != HostValue::Kind::String) {
      output_names_.push_back(name_of_value(model_, method, index));
    }
  }
  ExecutorOptions executor{std::move(session), options.filler, nullptr, options.stand_in,
                           options.core_ml};
  if (observer_) {
    executor.observer = [observer = observer_](const Function* function, const std::string& name,
                                               const Tensor& value) {
      observe_input(observer, function, name, value);
    };
  }
  executor_ = std::make_unique<Executor>(model_, method, std::move(executor));
}

void Runner::open_program(const RunOptions& options, const SessionOptions& session) {
  const Program& program = model_.programs.at(0);
  predictor_ = std::make_unique<Predictor>(program, options.method, session);
  function_ = program.is_ml_program() ? &program.function(options.method) : nullptr;
  for (const Feature& feature : predictor_->signature().inputs) {
    Type type{feature.dtype, feature.shape};
    if (feature.kind == Feature::Kind::Image) {
      type = {
          DType::F32,
          {1,
           feature.color == Feature::Color::Rgb || feature.color == Feature::Color::Bgr ? 3 : 1}};
      std::ranges::copy(feature.shape, std::back_inserter(type.shape));
    }
    inputs_.push_back({feature.name, type, !feature.is_optional, feature.color});
  }
  for (const Feature& feature : predictor_->signature().outputs) {
    if (feature.kind != Feature::Kind::String) {
      output_names_.push_back(feature.name);
    }
  }
}

void Runner::open_core_ai(const RunOptions& options) {
  require(options.numerics == Numerics::Declared,
          "Apple's runtime runs it, so its numerics cannot be chosen");
  core_ai_ = std::make_unique<CoreAi>();
  const CoreAi::Ports ports = core_ai_->open(model_.path, options.method);
  for (const auto& [name, type] : ports.inputs) {
    inputs_.push_back({name, type});
  }
  output_names_ = ports.outputs;
  is_compressed_inside_ = ports.is_compressed;
}

Outputs Runner::run_in_core_ai(const std::vector<std::optional<Tensor>>& inputs) {
  Arrays named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    named.emplace_back(inputs_[i].name, inputs[i].value());
  }
  Outputs outputs;
  std::ranges::transform(core_ai_->run(named).value(), std::back_inserter(outputs),
                         &Arrays::value_type::second);
  return outputs;
}

std::vector<std::optional<Tensor>> Runner::bind(const StepData& step) const {
  std::vector<std::optional<Tensor>> values(inputs_.size());
  const std::vector<size_t> matches = match_keys(step, keyed(inputs_), "input");
  for (size_t i = 0; i < matches.size(); ++i) {
    const std::string& key = step.arrays[i].first;
    const size_t at = matches[i];
    if (at == inputs_.size() || values[at]) {
      fail("{}: `{}` is {} of {}, which takes {}", step.origin, key,
           at == inputs_.size() ? "not an input" : "given twice as an input", model_.path,
           listing(inputs_));
    }
    const Tensor array = as_taken(step, step.arrays[i].second, inputs_[at]);
    // Core ML has only floats and int32, so it is for its predictor to judge what converts.
    const DType wanted = inputs_[at].type.dtype;
    const bool converts = predictor_ || (core_ai_ && array.dtype() == DType::Bool);
    require(converts || kind_of(array.dtype()) == kind_of(wanted),
            "{}: `{}` holds {}, but {} takes {} there", step.origin, key, kind_of(array.dtype()),
            model_.path, name_of(wanted));
    require(predictor_ || !is_integer(wanted) || array.dtype() == wanted ||
                array.as(wanted).to_ints() == array.to_ints(),
            "{}: `{}` has values that do not fit in {}", step.origin, key, name_of(wanted));
    values[at] = array;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i] && inputs_[i].is_required) {
      fail("{}: input_{} is missing; {} takes {}", step.origin, i, model_.path, listing(inputs_));
    }
  }
  return values;
}

Steps Runner::by_position(Steps steps) const {
  for (StepData& step : steps) {
    const std::vector<std::optional<Tensor>> values = bind(step);
    step.arrays.clear();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] && inputs_[i].is_required) {
        step.arrays.emplace_back(fmt::format("input_{}", step.arrays.size()), *values[i]);
      }
    }
    step.positional = step.arrays.size();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] && !inputs_[i].is_required && !inputs_[i].name.empty()) {
        step.arrays.emplace_back(inputs_[i].name, *values[i]);
      }
    }
  }
  return steps;
}

Outputs Runner::in_output_order(const StepData& step) const {
  require(step.arrays.size() == output_names_.size(), "{}: it has {}, but {} gives {}", step.origin,
          counted(std::ssize(step.arrays), "array"), model_.path,
          counted(std::ssize(output_names_), "output"));
  std::vector<std::optional<Tensor>> found(output_names_.size() + 1);
  const std::vector<size_t> matches = match_outputs(step, output_names_);
  for (size_t i = 0; i < matches.size(); ++i) {
    found[matches[i]] = step.arrays[i].second;
  }
  Outputs outputs;
  for (const std::string& name : output_names_) {
    require(found[outputs.size()].has_value(), "{}: it has no array `output_{}`{}", step.origin,
            outputs.size(), name.empty() ? "" : " or `" + name + "`");
    outputs.push_back(*found[outputs.size()]);
  }
  return outputs;
}

Outputs Runner::predict(const std::vector<std::optional<Tensor>>& inputs) {
  NamedValues named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      named.emplace(inputs_[i].name, *inputs[i]);
    }
    if (inputs[i] && observer_) {
      observe_input(observer_, function_, inputs_[i].name, *inputs[i]);
    }
  }
  const NamedValues results = predictor_->predict(named);
  Outputs outputs;
  for (const std::string& name : output_names_) {
    const Datum& result = results.at(name);
    require(!std::holds_alternative<TensorList>(result), "the output `{}` is a list", name);
    outputs.push_back((std::holds_alternative<Tensor>(result) ? std::get<Tensor>(result)
                                                              : std::get<Dictionary>(result).values)
                          .clone());
  }
  return outputs;
}

Outputs Runner::run(const StepData& step) {
  model_.files.require_unchanged();
  Outputs outputs;
  try {
    outputs = compute(step);
  } catch (const Error&) {
    model_.files.require_unchanged();  // Which would be the real cause.
    throw;
  }
  model_.files.require_unchanged();
  return outputs;
}

Outputs Runner::compute(const StepData& step) {
  const std::vector<std::optional<Tensor>> inputs = bind(step);
  try {
    if (core_ai_) {
      return run_in_core_ai(inputs);
    }
    return executor_ ? executor_->run(inputs) : predict(inputs);
  } catch (const ModelFault& fault) {
    throw ModelFault(fmt::format("{}: {}", model_.path, fault.what()));
  } catch (const Error& error) {
    fail("{}, on {}: {}", model_.path, step.origin, error.what());
  }
}

std::vector<Outputs> run(const Model& model, const Steps& steps, const RunOptions& options) {
  Runner runner(model, options);
  std::vector<Outputs> outputs;
  for (const StepData& step : steps) {
    outputs.push_back(runner.run(step));
  }
  return outputs;
}

}  // namespace aneroid
