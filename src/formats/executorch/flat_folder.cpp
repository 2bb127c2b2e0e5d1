#include "formats/executorch/flat_folder.h"

#include "formats/json.h"
#include "formats/limits.h"
#include "support/text.h"

namespace aneroid::executorch {
namespace {

enum NodeKind : uint8_t { kFile = 0, kFolder = 1 };

/// ExecuTorch's delegate gives up at this size too.
constexpr size_t kMaxIndexSize = size_t{10} << 20;
constexpr size_t kMaxNameSize = 255;

bool is_plain_name(const std::string& name) {
  return is_safe_relative_path(name) && !contains(name, "/") && name.size() <= kMaxNameSize;
}

/// The index has no stored length, so its end is where its braces balance.
std::string read_index(std::string_view bytes) {
  const size_t last = bytes.find_last_not_of('\0');
  require(last != std::string_view::npos && bytes[last] == '{',
          "it does not end in an index of files");
  std::string index;
  int depth = 0;
  bool in_string = false;
  bool escaped = false;
  for (size_t i = last + 1; i-- > 0 && index.size() < kMaxIndexSize;) {
    const char c = bytes[i];
    index += c;
    if (in_string) {
      in_string = escaped || c != '"';
      escaped = !escaped && c == '\\';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{') {
      ++depth;
    } else if (c == '}' && --depth == 0) {
      return index;
    }
  }
  fail("its index of files is damaged");
}

class Unflattener {
 public:
  Unflattener(const Bytes& bytes, const Json& nodes)
      : bytes_(bytes), nodes_(nodes), seen_(nodes.size()) {}

  FileTree read() && {
    require(nodes_.is_array() && !nodes_.empty(), "it lists no files");
    require(std::ssize(nodes_) <= kMaxEntries, "it has more than {} entries", kMaxEntries);
    add_children(nodes_.back(), "", 0);
    return std::move(files_);
  }

 private:
  void add_children(const Json& folder, const std::string& path, int depth) {
    require(depth < kMaxNesting, "folders nest more than {} deep", kMaxNesting);
    const Json& children = member(folder, "children");
    if (children.empty() && !path.empty()) {
      files_[path] = {};
    }
    for (const auto& child : children.items()) {
      const std::string& name = child.key();
      require(is_plain_name(name), "`{}` is not a plain file name", name);
      const auto index = child.value().get<size_t>();
      require(index < seen_.size() && !seen_[index], "the entry `{}` is missing or listed twice",
              name);
      seen_[index] = true;
      add(nodes_[index], path + name, depth);
    }
  }

  void add(const Json& node, const std::string& path, int depth) {
    if (node.at("kind") == kFolder) {
      add_children(node, path + "/", depth + 1);
      return;
    }
    const auto offset = node.at("dataRegion").at("offset").get<uint64_t>();
    const auto size = node.at("dataRegion").at("size").get<uint64_t>();
    require(bytes_.holds(offset, size), "{} reaches past the payload's end", path);
    files_[path] = bytes_.slice(offset, size);
  }

  const Bytes& bytes_;
  const Json& nodes_;
  std::vector<bool> seen_;
  FileTree files_;
};

class Flattener {
 public:
  explicit Flattener(const ContentTree& files) : files_(files), next_(files.begin()) {
    uint64_t total = 0;
    for (const auto& file : files) {
      total += file.second.size();
    }
    // Above 1 GiB the delegate maps the files in place, which needs them on Apple's 16 KiB pages.
    alignment_ = total > (uint64_t{1} << 30) ? 16384 : 64;
  }

  Content write() && {
    add_folder("", "root");
    const std::string index = dump_json({{"nodes", nodes_}});
    content_.append(Bytes(std::string(index.rbegin(), index.rend())));
    return std::move(content_);
  }

 private:
  size_t add_node(const std::string& name, NodeKind kind, uint64_t offset, Json children) {
    nodes_.push_back({{"name", name},
                      {"kind", kind},
                      {"dataRegion",
                       {{"offset", kind == kFile ? offset : 0},
                        {"size", kind == kFile ? content_.size() - offset : 0}}},
                      {"children", std::move(children)}});
    return nodes_.size() - 1;
  }

  /// The paths are sorted, so those under `path` come next, one after another.
  size_t add_folder(const std::string& path, const std::string& name) {
    Json children = Json::object();
    std::vector<std::pair<std::string, const Content*>> own_files;
    while (next_ != files_.end() && next_->first.starts_with(path)) {
      const std::string rest = next_->first.substr(path.size());
      const std::string child = rest.substr(0, rest.find('/'));
      if (rest.empty()) {
        ++next_;
      } else if (child != rest) {
        children[child] = add_folder(path + child + "/", child);
      } else {
        own_files.emplace_back(child, &(next_++)->second);
      }
    }
    for (const auto& [child, file] : own_files) {
      children[child] = add_file(child, *file);
    }
    return add_node(name, kFolder, 0, std::move(children));
  }

  size_t add_file(const std::string& name, const Content& file) {
    content_.pad_to(alignment_);
    const uint64_t offset = content_.size();
    content_.append(file);
    return add_node(name, kFile, offset, Json::object());
  }

  const ContentTree& files_;
  ContentTree::const_iterator next_;
  uint64_t alignment_;
  Json nodes_ = Json::array();
  Content content_;
};

}  // namespace

FileTree unflatten_folder(const Bytes& bytes) {
  const std::string index = read_index(bytes.view());
  return reading_json("its index of files", [&] {
    const Json json = parse_json(index);
    return Unflattener(bytes, json.at("nodes")).read();
  });
}

std::string flattened_name(const Bytes& bytes) {
  return reading_json("its index of files", [&] {
    const Json nodes = parse_json(read_index(bytes.view())).at("nodes");
    const Json& name = member(nodes.at(nodes.size() - 1), "name");
    return name.is_string() && is_plain_name(name.get<std::string>()) ? name.get<std::string>()
                                                                      : "";
  });
}

Content flatten_folder(const ContentTree& files) {
  return Flattener(files).write();
}

}  // namespace aneroid::executorch
