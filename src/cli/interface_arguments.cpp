#include "cli/interface_arguments.h"

#include <CLI/CLI.hpp>
#include <span>

#include "support/error.h"
#include "support/text.h"
#include "tasks/labels.h"

namespace aneroid::cli {
namespace {

std::map<std::string, std::string> pairs_in(const std::vector<std::string>& arguments,
                                            std::string_view usage) {
  std::map<std::string, std::string> pairs;
  for (const std::string& argument : arguments) {
    const size_t sign = argument.find('=');
    require(sign != std::string::npos && sign > 0, "write {}, not `{}`", usage, argument);
    pairs[argument.substr(0, sign)] = argument.substr(sign + 1);
  }
  return pairs;
}

/// From "0.5" or "1/255".
double number_in(std::string_view text) {
  const size_t bar = text.find('/');
  if (bar != std::string_view::npos) {
    return number_in(text.substr(0, bar)) / number_in(text.substr(bar + 1));
  }
  double number = 0;
  require(CLI::detail::lexical_cast(std::string(text), number), "--image: `{}` is not a number",
          text);
  return number;
}

/// From the parts of "x:bgr:scale=1/255:bias=0,0,1" after the name.
ImagePort image_in(std::span<const std::string_view> parts) {
  ImagePort image;
  const std::map<std::string_view, std::vector<double>*> lists = {{"scale", &image.scale},
                                                                  {"bias", &image.bias},
                                                                  {"mean", &image.mean},
                                                                  {"std", &image.deviation}};
  for (const std::string_view part : parts) {
    const size_t sign = part.find('=');
    if (sign == std::string_view::npos) {
      image.color = lower_case(part);
      continue;
    }
    const auto list = lists.find(part.substr(0, sign));
    require(list != lists.end(), "--image takes scale, bias, mean and std, not `{}`",
            part.substr(0, sign));
    for (const std::string_view number : split(part.substr(sign + 1), ',')) {
      list->second->push_back(number_in(number));
    }
  }
  return image;
}

}  // namespace

AppInterface InterfaceArguments::parsed() const {
  AppInterface interface{.names = pairs_in(names, "--rename OLD=NEW"),
                         .is_half = boundary == "fp16",
                         .descriptions = pairs_in(descriptions, "--describe NAME=TEXT"),
                         .metadata = pairs_in(metadata, "--metadata KEY=VALUE")};
  for (const std::string& argument : images) {
    const std::vector<std::string_view> parts = split(argument, ':');
    require(!parts.empty() && !contains(parts[0], "="),
            "--image starts with a name, as in x:scale=1/255, not `{}`", argument);
    interface.images[std::string(parts[0])] = image_in(std::span(parts).subspan(1));
  }
  if (!labels.empty()) {
    interface.labels = read_labels(labels);
  }
  return interface;
}

}  // namespace aneroid::cli
