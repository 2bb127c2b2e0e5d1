#include "tasks/run.h"

#include <algorithm>
#include <list>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "support/text.h"
#include "tasks/interface.h"
#include "tasks/open.h"

namespace aneroid {
namespace {

Quirks quirks_for(const Model& model, const TargetNames& target) {
  const DiagnoseOptions options = options_for(target);
  auto placed = std::make_shared<std::unordered_set<const Op*>>();
  for (const FunctionForecast& function : diagnose(model, options).functions) {
    for (const OpForecast& op : function.forecast.ops) {
      placed->insert(op.unit == Unit::Ane ? op.op : nullptr);
    }
  }
  return {std::string(options.chip->name),
          [placed](const Op& op) { return placed->contains(&op); }};
}

SessionOptions session_options(const Model& model, const RunOptions& options) {
  SessionOptions session{.numerics = options.numerics, .threads = options.threads};
  if (options.numerics == Numerics::Ane) {
    session.quirks = quirks_for(model, options.target);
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

std::string_view kind_of(DType dtype) {
  if (dtype == DType::Bool) {
    return "booleans";
  }
  return is_float(dtype) ? "floats" : "integers";
}

/// The input that an array's key stands for. Positions may leave out the inputs that are not
/// required.
size_t position_of(const std::string& key, const std::vector<Runner::Port>& ports, size_t given) {
  const auto named = std::ranges::find(ports, key, &Runner::Port::name);
  const bool counts_all =
      std::cmp_not_equal(given, std::ranges::count(ports, true, &Runner::Port::is_required));
  for (size_t i = 0, number = 0; i < ports.size() && named == ports.end(); ++i) {
    if (counts_all || ports[i].is_required) {
      if (key == fmt::format("input_{}", number) || key == fmt::format("arr_{}", number)) {
        return i;
      }
      ++number;
    }
  }
  return named - ports.begin();
}

std::string listing(const std::vector<Runner::Port>& ports) {
  int number = 0;
  const std::string all = join(ports, ", ", [&](const Runner::Port& port) {
    const std::string position = fmt::format("input_{}", number++);
    return fmt::format("{}{} ({})", position,
                       port.name.empty() || port.name == position ? "" : " or " + port.name,
                       to_string(port.type));
  });
  return ports.empty() ? "none" : all;
}

}  // namespace

Steps read_steps(const std::vector<Path>& files) {
  Steps steps;
  for (const Path& file : files) {
    steps.push_back({file.string(), read_arrays(file)});
  }
  return steps;
}

Runner::Runner(const Model& model, const RunOptions& options)
    : model_(model), observer_(options.observer) {
  require_program(model);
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
  ExecutorOptions executor{std::move(session), options.filler, nullptr, options.stand_in};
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
    inputs_.push_back({feature.name, type, !feature.is_optional});
  }
  for (const Feature& feature : predictor_->signature().outputs) {
    if (feature.kind != Feature::Kind::String) {
      output_names_.push_back(feature.name);
    }
  }
}

std::vector<std::optional<Tensor>> Runner::bind(const StepData& step) const {
  std::vector<std::optional<Tensor>> values(inputs_.size());
  for (const auto& [key, array] : step.arrays) {
    const size_t at = position_of(key, inputs_, step.arrays.size());
    if (at == inputs_.size() || values[at]) {
      fail("{}: `{}` is {} of {}, which takes {}", step.origin, key,
           at == inputs_.size() ? "not an input" : "given twice as an input", model_.path,
           listing(inputs_));
    }
    // Core ML has only floats and int32, so it is for its predictor to judge what converts.
    const DType wanted = inputs_[at].type.dtype;
    require(predictor_ || kind_of(array.dtype()) == kind_of(wanted),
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
      } else if (values[i] && !inputs_[i].name.empty()) {
        step.arrays.emplace_back(inputs_[i].name, *values[i]);
      }
    }
  }
  return steps;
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
  const std::vector<std::optional<Tensor>> inputs = bind(step);
  try {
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

void write_outputs(const std::vector<Outputs>& steps, const std::vector<Path>& files) {
  ANEROID_ASSERT(steps.size() == files.size());
  std::list<TemporaryFolder> staging;
  for (size_t i = 0; i < files.size(); ++i) {
    Arrays arrays;
    for (const Tensor& output : steps[i]) {
      arrays.emplace_back(fmt::format("output_{}", arrays.size()), output);
    }
    with_context(files[i].string() + ": cannot write", [&] {
      std::error_code ignored;
      require(!std::filesystem::is_directory(files[i], ignored), "it is a folder");
      write_file(staging.emplace_back(files[i].parent_path() / ".aneroid").path() / "step",
                 write_npz(arrays));
    });
  }
  auto file = files.begin();
  for (const TemporaryFolder& folder : staging) {
    move_into_place(folder.path() / "step", *file++);
  }
}

}  // namespace aneroid
