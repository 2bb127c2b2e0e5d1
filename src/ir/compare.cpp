#include "ir/compare.h"

#include <algorithm>
#include <tuple>

#include "support/error.h"

namespace aneroid {
namespace {

// Each comparison throws an Error at the first difference, and its callers add where that is.

template <typename T, typename Compare>
void compare_all(std::string_view noun, const std::vector<T>& a, const std::vector<T>& b,
                 Compare compare) {
  require(a.size() == b.size(), "the number of each {}", noun);
  for (size_t i = 0; i < a.size(); ++i) {
    with_context(fmt::format("{} {}", noun, i), [&] { compare(a[i], b[i]); });
  }
}

/// Protobuf keeps these in a map, which has no order.
template <typename T>
std::vector<T> by_name(std::vector<T> items) {
  std::ranges::stable_sort(items, {}, &T::name);
  return items;
}

void compare_attributes(const std::vector<Attribute>& a, const std::vector<Attribute>& b) {
  compare_all("attribute", by_name(a), by_name(b), [](const Attribute& x, const Attribute& y) {
    require(x.name == y.name && *x.value == *y.value, "`{}`", x.name);
  });
}

void compare_signatures(Signature a, Signature b) {
  for (std::vector<Feature>* features :
       {&a.inputs, &a.outputs, &a.states, &b.inputs, &b.outputs, &b.states}) {
    std::ranges::for_each(*features, [](Feature& feature) { feature.encoded.clear(); });
  }
  require(a == b, "the description");
}

class FunctionComparison {
 public:
  FunctionComparison(const Function& a, const Function& b) : a_(a), b_(b) {}

  void run() const {
    require(std::tie(a_.name, a_.opset_name, a_.unknown_fields) ==
                std::tie(b_.name, b_.opset_name, b_.unknown_fields),
            "the name, opset or unknown fields");
    compare_signatures(a_.signature, b_.signature);
    compare_attributes(a_.attributes, b_.attributes);
    values("input", a_.inputs, b_.inputs, true);
    blocks(a_.body, b_.body);
  }

 private:
  void values(std::string_view noun, const std::vector<ValueId>& a, const std::vector<ValueId>& b,
              bool is_definition) const {
    compare_all(noun, a, b, [&](ValueId first, ValueId second) {
      const Value& x = a_[first];
      const Value& y = b_[second];
      require(x.name == y.name && x.type == y.type && !x.literal == !y.literal, "`{}`", x.name);
      require(!x.literal || (!is_definition && !x.name.empty()) || *x.literal == *y.literal,
              "the value of `{}`", x.name);
    });
  }

  void blocks(const Block& a, const Block& b) const {
    values("input", a.inputs, b.inputs, true);
    compare_all("op", a.ops, b.ops, [&](const Op& x, const Op& y) { ops(x, y); });
    values("output", a.outputs, b.outputs, false);
    compare_attributes(a.attributes, b.attributes);
    require(a.unknown_fields == b.unknown_fields, "unknown fields");
  }

  void ops(const Op& a, const Op& b) const {
    require(a.type == b.type && a.unknown_fields == b.unknown_fields, "the type or unknown fields");
    compare_all("argument", by_name(a.inputs), by_name(b.inputs),
                [&](const Argument& x, const Argument& y) {
                  require(x.name == y.name, "`{}`", x.name);
                  values(x.name, x.values, y.values, false);
                });
    values("output", a.outputs, b.outputs, true);
    compare_attributes(a.attributes, b.attributes);
    compare_all("block", a.blocks, b.blocks, [&](const Block& x, const Block& y) { blocks(x, y); });
  }

  const Function& a_;
  const Function& b_;
};

void compare_programs(const Program& a, const Program& b) {
  const auto header = [](const Program& p) {
    return std::tie(p.kind, p.specification_version, p.default_function, p.stage_name, p.metadata);
  };
  require(header(a) == header(b), "the kind, version or metadata");
  compare_signatures(a.signature, b.signature);
  compare_attributes(a.attributes, b.attributes);
  compare_all("function", by_name(a.functions), by_name(b.functions),
              [](const Function& x, const Function& y) { FunctionComparison(x, y).run(); });
  compare_all("stage", a.stages, b.stages, compare_programs);
}

void compare_values(const HostValue& a, const HostValue& b) {
  const auto fields = [](const HostValue& v) {
    const HostTensor& t = v.tensor;
    // As bytes, so that a NaN equals itself.
    const std::string_view reals(reinterpret_cast<const char*>(v.reals.data()),
                                 v.reals.size() * sizeof(double));
    return std::tuple(v.kind, v.integer, reals, v.text, v.items, t.scalar_type, t.shape,
                      t.dim_order, t.dynamism, t.place, t.extra, t.storage_offset, t.layout,
                      t.requires_grad, t.data.value_or(Bytes()).view());
  };
  require(fields(a) == fields(b), "{}", describe(a));
}

void compare_methods(const Method& a, const Method& b) {
  const auto fields = [](const Method& m) {
    return std::tie(m.name, m.inputs, m.outputs, m.instructions, m.arena_sizes, m.arena_devices,
                    m.containers);
  };
  require(fields(a) == fields(b), "the name, arguments, instructions or arenas");
  compare_all("value", a.values, b.values, compare_values);
  compare_all("delegate", a.delegates, b.delegates, [](const Delegate& x, const Delegate& y) {
    const auto all = [](const Delegate& d) {
      return std::tuple(d.backend, d.compile_specs, d.program, d.function, d.data.view());
    };
    require(all(x) == all(y), "{}", x.backend);
  });
}

void compare_hosts(const Host& a, const Host& b) {
  require(a.version == b.version, "the version");
  compare_all("method", a.methods, b.methods, compare_methods);
  compare_all("payload", a.payloads, b.payloads, [](const Payload& x, const Payload& y) {
    require(x.bindings == y.bindings, "the names of its arguments");
  });
  compare_all("named data", a.named_data, b.named_data, [](const auto& x, const auto& y) {
    require(x.first == y.first && x.second.view() == y.second.view(), "`{}`", x.first);
  });
}

}  // namespace

std::string first_difference(const Model& a, const Model& b) {
  try {
    compare_all("program", a.programs, b.programs, compare_programs);
    require(a.host.has_value() == b.host.has_value(), "only one has a host");
    if (a.host) {
      compare_hosts(*a.host, *b.host);
    }
  } catch (const Error& difference) {
    return difference.what();
  }
  return "";
}

}  // namespace aneroid
