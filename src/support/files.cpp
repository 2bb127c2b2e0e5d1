#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <system_error>

#include "support/error.h"
#include "support/text.h"

namespace aneroid {
namespace {

namespace fs = std::filesystem;

// A package holds a handful of files, a few folders deep. These also end a loop of links.
constexpr int kMaxFolderDepth = 16;
constexpr int kMaxFolderEntries = 10'000;

[[noreturn]] void fail_with_errno() {
  fail("{}", lower_case(std::generic_category().message(errno)));
}

class Descriptor {
 public:
  Descriptor(const Path& path, int flags) : fd_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (fd_ < 0) {
      fail_with_errno();
    }
  }
  ~Descriptor() { ::close(fd_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return fd_; }

 private:
  int fd_;
};

void map_entries(const Path& folder, const std::string& prefix, int depth, int& seen,
                 FileTree& tree) {
  require(depth <= kMaxFolderDepth, "its folders nest more than {} deep", kMaxFolderDepth);
  const size_t before = tree.size();
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    require(++seen <= kMaxFolderEntries, "it holds more than {} files", kMaxFolderEntries);
    const std::string name = prefix + it->path().filename().string();
    std::error_code ignored;
    if (is_litter(name)) {
      continue;
    }
    if (it->is_directory(ignored)) {
      map_entries(it->path(), name + "/", depth + 1, seen, tree);
    } else if (it->is_regular_file(ignored)) {
      tree[name] = with_context(name, [&] { return map_file(it->path()); });
    }
  }
  require(!error, "{}{}", prefix.empty() ? "" : prefix + ": ", lower_case(error.message()));
  if (tree.size() == before && !prefix.empty()) {
    tree[prefix] = {};
  }
}

void write_all(int fd, std::string_view rest) {
  while (!rest.empty()) {
    // macOS refuses a write of 2 GiB or more.
    const ssize_t written = ::write(fd, rest.data(), std::min<size_t>(rest.size(), 1U << 30));
    if (written < 0 && errno != EINTR) {
      fail_with_errno();
    }
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void flush(int fd) {
  if (::fsync(fd) != 0 && errno != EINVAL) {
    fail_with_errno();
  }
}

/// Flushes as it goes, on another thread, so that the disk works while later pieces are made.
void write_new_file(const Path& path, const Content& content) {
  constexpr size_t kFlushBytes = size_t{32} << 20;
  const Descriptor file(path, O_WRONLY | O_CREAT | O_EXCL);
  std::future<void> flushing = std::async(std::launch::deferred, [] {});
  size_t unflushed = 0;
  content.for_each_piece([&](const Bytes& piece) {
    write_all(file.get(), piece.view());
    unflushed += piece.size();
    if (unflushed >= kFlushBytes &&
        flushing.wait_for(std::chrono::seconds(0)) != std::future_status::timeout) {
      flushing.get();
      flushing = std::async(std::launch::async, flush, file.get());
      unflushed = 0;
    }
  });
  flushing.get();
  flush(file.get());
}

void rename_over(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    fail_with_errno();
  }
}

bool exchange(const Path& a, const Path& b) {
#ifdef __APPLE__
  return ::renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

/// Puts the folder `from` at `to`, and whatever was there beside `from`.
void replace_folder(const Path& from, const Path& to) {
  if (!fs::exists(to)) {
    rename_over(from, to);
  } else if (!exchange(from, to)) {  // Not every file system can swap.
    const Path old = from.parent_path() / "old";
    rename_over(to, old);
    if (::rename(from.c_str(), to.c_str()) != 0) {
      const int cause = errno;
      rename_over(old, to);
      errno = cause;
      fail_with_errno();
    }
  }
}

/// Calls `write` with a path in a scratch folder beside `target`, from where a rename is atomic.
template <typename Write>
void stage_beside(const Path& target, const Write& write) {
  with_context(target.string() + ": cannot write", [&] {
    try {
      const TemporaryFolder staging(target.parent_path() / ".aneroid");
      write(staging.path() / "new");
    } catch (const fs::filesystem_error& error) {
      fail("{}", lower_case(error.code().message()));
    }
  });
}

}  // namespace

Bytes map_file(const Path& path) {
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) {
    fail_with_errno();
  }
  require(!S_ISDIR(status.st_mode), "it is a folder, not a file");
  require(S_ISREG(status.st_mode), "it is a pipe or a device, not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) {
    return {};
  }
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) {
    fail_with_errno();
  }
  const std::shared_ptr<void> mapping(data, [size](void* start) { ::munmap(start, size); });
  return {mapping, data, size};
}

FileTree map_folder(const Path& folder) {
  FileTree tree;
  int seen = 0;
  map_entries(folder, "", 0, seen, tree);
  return tree;
}

bool is_litter(std::string_view name) {
  return std::ranges::any_of(split(name, '/'), [](std::string_view part) {
    return part == ".DS_Store" || part == "__MACOSX" || part.starts_with("._");
  });
}

bool is_safe_relative_path(std::string_view path) {
  const std::vector<std::string_view> parts = split(path, '/');
  return !parts.empty() && !path.starts_with('/') && path.find('\0') == std::string_view::npos &&
         std::ranges::none_of(parts, [](auto part) { return part == ".." || part == "."; });
}

FileTree subtree(const FileTree& tree, std::string_view prefix) {
  FileTree inside;
  for (auto it = tree.upper_bound(std::string(prefix));
       it != tree.end() && it->first.starts_with(prefix); ++it) {
    inside[it->first.substr(prefix.size())] = it->second;
  }
  return inside;
}

void write_file(const Path& path, const Content& content) {
  stage_beside(path, [&](const Path& staged) {
    require(!fs::exists(path) || fs::is_regular_file(path),
            "something that is not a regular file is already there");
    write_new_file(staged, content);
    rename_over(staged, path);
  });
}

void write_folder(const Path& path, const ContentTree& files) {
  const Path target = without_trailing_slash(path);
  stage_beside(target, [&](const Path& staged) {
    require(!fs::exists(target) || fs::is_directory(target), "a file is already there");
    fs::create_directory(staged);
    for (const auto& [name, content] : files) {
      require(is_safe_relative_path(name), "the name `{}` leads outside the folder", name);
      fs::create_directories((staged / name).parent_path());
      if (!name.ends_with('/')) {
        write_new_file(staged / name, content);
      }
    }
    replace_folder(staged, target);
  });
}

void move_into_place(const Path& staged, const Path& path) {
  with_context(path.string() + ": cannot write", [&] {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(staged, ignored);
    require(!fs::exists(path, ignored) ||
                (is_folder ? fs::is_directory(path, ignored) : fs::is_regular_file(path, ignored)),
            "something that is not a {} is already there", is_folder ? "folder" : "regular file");
    return is_folder ? replace_folder(staged, without_trailing_slash(path))
                     : rename_over(staged, path);
  });
}

Path without_trailing_slash(const Path& path) {
  return path.has_filename() || !path.has_relative_path() ? path : path.parent_path();
}

bool overlap(const Path& a, const Path& b) {
  std::error_code error;
  const auto resolved = [&](const Path& path) {
    return without_trailing_slash(fs::weakly_canonical(fs::absolute(path, error), error));
  };
  const Path first = resolved(a);
  const Path second = resolved(b);
  const auto [in_first, in_second] =
      std::mismatch(first.begin(), first.end(), second.begin(), second.end());
  const bool nested = in_first == first.end() || in_second == second.end();
  return (nested && !first.empty() && !second.empty()) || fs::equivalent(a, b, error);
}

TemporaryFolder::TemporaryFolder(const Path& prefix) {
  std::string name = prefix.string() + "-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    require(errno != ENOENT, "there is no folder {}", prefix.parent_path().string());
    fail_with_errno();
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace aneroid
