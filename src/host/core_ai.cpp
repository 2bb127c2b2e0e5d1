#include "host/core_ai.h"

#include <algorithm>

#include "formats/json.h"
#include "support/python.h"

namespace aneroid {

CoreAi::CoreAi() : worker_(python_command("core_ai"), folder_.path() / "log") {
  ask(dump_json({{"do", "start"}, {"folder", folder_.path().string()}}));
}

std::optional<std::string> CoreAi::ask(const std::string& request, double seconds) {
  std::optional<std::string> answer =
      with_context("Core AI", [&] { return worker_.ask(request, seconds); });
  if (const Json reply = parse_json(answer.value_or("{}")); reply.contains("error")) {
    fail("{}", reply["error"].get<std::string>());
  }
  return answer;
}

void CoreAi::write(const Path& package, const std::vector<KeptBuffer>& buffers, Sums sums,
                   const Path& asset) {
  Json listed = Json::array();
  Arrays initial;
  for (const KeptBuffer& buffer : buffers) {
    listed.push_back({{"name", buffer.name},
                      {"function", buffer.function},
                      {"input", buffer.input},
                      {"output", buffer.output}});
    const bool is_zero =
        buffer.initial.bytes().view().find_first_not_of('\0') == std::string_view::npos;
    if (!is_zero && std::ranges::count(initial, buffer.name, &Arrays::value_type::first) == 0) {
      initial.emplace_back(buffer.name, buffer.initial);
    }
  }
  // As files, since a request has to fit in one write.
  write_file(folder_.path() / "buffers.json", Content(dump_json(listed)));
  write_file(folder_.path() / "initial.npz", write_npz(initial));
  ask(dump_json({{"do", "write"},
                 {"has_wide_sums", sums == Sums::Wide},
                 {"package", std::filesystem::absolute(package).string()},
                 {"folder", folder_.path().string()},
                 {"asset", std::filesystem::absolute(asset).string()}}));
}

CoreAi::Ports CoreAi::open(const Path& asset, const std::string& function) {
  const Json request = {
      {"do", "open"}, {"asset", std::filesystem::absolute(asset).string()}, {"function", function}};
  const Json reply = parse_json(ask(dump_json(request)).value());
  Ports ports{.outputs = reply["outputs"], .is_compressed = reply["compressed"]};
  for (const Json& input : reply["inputs"]) {
    const std::optional<DType> dtype = dtype_named(input["dtype"].get<std::string>());
    require(dtype.has_value(), "its input {} is of {}, which Aneroid cannot pass",
            dump_json(input["name"]), dump_json(input["dtype"]));
    ports.inputs.emplace_back(input["name"], Type{*dtype, input["shape"].get<Shape>()});
  }
  return ports;
}

std::optional<Arrays> CoreAi::run(const Arrays& inputs, double seconds) {
  write_file(folder_.path() / "inputs.npz", write_npz(inputs));
  if (!ask(dump_json({{"do", "run"}, {"folder", folder_.path().string()}}), seconds)) {
    return std::nullopt;
  }
  Arrays outputs = read_arrays(folder_.path() / "outputs.npz");
  // The next step writes that file again.
  for (auto& [name, array] : outputs) {
    array = array.clone();
  }
  return outputs;
}

}  // namespace aneroid
